"""Finds the entities in Wikidata's JSON files, and decodes only the parts that a load keeps."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from kgloaders.errors import InputError
from kgloaders.limits import MAX_ENTITY_BYTES
from kgloaders.source import Source


class Compound(Struct, gc=False, rename={"entity_type": "entity-type", "numeric_id": "numeric-id"}):
    """The fields of every kind of value that is not a string."""

    id: str = ""
    entity_type: str = "item"
    numeric_id: int = 0
    time: str = ""
    precision: int | float | None = None
    calendarmodel: str = ""
    timezone: int = 0
    before: int = 0
    after: int = 0
    amount: str = ""
    unit: str = "1"
    lowerBound: str | None = None
    upperBound: str | None = None
    text: str = ""
    language: str = ""
    latitude: float | None = None
    longitude: float | None = None
    globe: str | None = None


class DataValue(Struct, gc=False):
    value: str | Compound
    type: str


class Snak(Struct, gc=False):
    snaktype: str
    datavalue: DataValue | None = None
    datatype: str | None = None


# Wikibase is written in PHP, which spells an empty map `[]`.
Snaks = dict[str, list[Snak]] | tuple[()]


class Reference(Struct, gc=False):
    snaks: Snaks = ()


class Claim(Struct, gc=False):
    mainsnak: Snak
    id: str | None = None
    rank: str = "normal"
    qualifiers: Snaks = ()
    references: list[Reference] = []


class Term(Struct, gc=False):
    value: str
    language: str = ""


class Entity(Struct, gc=False):
    """Terms stay undecoded, since most are in languages that are not wanted."""

    id: str = ""
    lastrevid: int | None = None
    claims: dict[str, list[Claim]] | tuple[()] | None = None
    statements: dict[str, list[Claim]] | tuple[()] | None = None  # Commons' name for them
    labels: dict[str, Raw] | tuple[()] = ()
    lemmas: dict[str, Raw] | tuple[()] = ()
    representations: dict[str, Raw] | tuple[()] = ()
    glosses: dict[str, Raw] | tuple[()] = ()
    descriptions: dict[str, Raw] | tuple[()] = ()
    aliases: dict[str, Raw] | tuple[()] = ()
    forms: "list[Entity] | dict[str, Any]" = []
    senses: "list[Entity] | dict[str, Any]" = []
    missing: Any = None
    # The wrappers of Special:EntityData and of the API
    entities: dict[str, Raw] | list[Raw] | None = None
    error: dict[str, Any] | None = None


decode_entity = msgspec.json.Decoder(Entity).decode
decode_terms = msgspec.json.Decoder(Term | list[Term]).decode

_IN_LINES = re.compile(rb"\s*(\[\s*)?\{[^\n]*\}[ \t]*,?[ \t\r]*\n|\s*\[[ \t\r]*\n\{\"")
_ONE_ARRAY = re.compile(rb"\s*\[[ \t]*\{")


def records(source: Source) -> Iterator[tuple[int | None, bytes | Raw, bool]]:
    """Each top-level object with its line, and whether the file ends inside that line."""
    head = source.head(2**20)
    if _ONE_ARRAY.match(head) or (b"\n" in head.strip() and not _IN_LINES.match(head)) or head.strip() == b"[]":
        yield from ((None, record, False) for record in _whole(source))
        return
    with source.open() as stream:
        number = 0
        while line := stream.readline(MAX_ENTITY_BYTES):
            number += 1
            if len(line) == MAX_ENTITY_BYTES:
                raise source.too_long(number, MAX_ENTITY_BYTES)
            text = line.rstrip(b", \t\r\n")
            if len(text) > 20 or text.strip() not in (b"", b"[", b"]"):
                yield number, text, not line.endswith(b"\n")


def _whole(source: Source) -> list[Raw]:
    with source.open() as stream:
        text = stream.read(MAX_ENTITY_BYTES)
    if len(text) == MAX_ENTITY_BYTES:
        raise source.too_long(None, MAX_ENTITY_BYTES)
    try:
        return (
            msgspec.json.decode(text, type=list[Raw])
            if text.lstrip()[:1] == b"["
            else [msgspec.json.decode(text, type=Raw)]
        )
    except (msgspec.DecodeError, RecursionError) as error:
        if "truncated" in str(error):
            raise source.cut_short() from None
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = text.count(b"\n", 0, int(at[1])) + 1 if at else 1
        raise InputError(f"{source.name}, line {line}: {error}.") from None
