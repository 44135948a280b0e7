"""Finds the entities in Wikidata's JSON files, and decodes only the parts that a load keeps."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple

from kgloaders.errors import InputError
from kgloaders.json_limits import checked_json, in_chunks, too_many_values
from kgloaders.limits import MAX_DOCUMENT_VALUES, MAX_ENTITY_BYTES, MAX_ENTITY_VALUES, MAX_RECORD_BYTES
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
    references: Raw = Raw(b"[]")  # the same few are cited over and over, so each is decoded once


class Term(Struct, gc=False):
    value: str


class Part(Struct, gc=False):
    """A form or a sense of a lexeme."""

    id: str
    claims: dict[str, list[Claim]] | tuple[()] | None = None
    representations: Raw = Raw()
    glosses: Raw = Raw()
    grammaticalFeatures: list[str] = []


class ApiError(Struct, gc=False):
    code: str
    info: str = ""


class Entity(Part, gc=False):
    """Terms stay undecoded, since most are in languages that are not wanted."""

    id: str = ""
    type: str | None = None
    lastrevid: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    statements: dict[str, list[Claim]] | tuple[()] | None = None  # Commons' name for claims
    labels: Raw = Raw()
    lemmas: Raw = Raw()
    descriptions: Raw = Raw()
    aliases: Raw = Raw()
    language: str | None = None
    lexicalCategory: str | None = None
    forms: list[Part] | dict[str, Raw] = []
    senses: list[Part] | dict[str, Raw] = []
    missing: Raw = Raw()
    # The wrappers of Special:EntityData and of the API
    entities: dict[str, Raw] | list[Raw] | None = None
    error: ApiError | None = None


# Not strict, since a file that went through a data frame may have 11.0 or "11" for 11.
_decode_entity = msgspec.json.Decoder(Entity, strict=False).decode


def decode_entity(record: memoryview | Raw, source: Source, line: int | None) -> Entity:
    if len(record) > MAX_RECORD_BYTES:  # a shorter one cannot pass the limits
        for _ in checked_json(in_chunks(memoryview(record)), source, line, MAX_ENTITY_VALUES):
            pass
    return _decode_entity(record)


decode_references = msgspec.json.Decoder(list[Reference], strict=False).decode


def term_decoder(languages: list[str]) -> Callable[[Raw], list[tuple[str, str]]]:
    """Gives (language, text) from a map of labels, descriptions or aliases. Other languages are skipped unbuilt."""
    terms: Any = Term | list[Term] | None
    fields = {f"language{index}": language for index, language in enumerate(dict.fromkeys(languages))}
    chosen: Any = msgspec.defstruct("Terms", [(field, terms, None) for field in fields], rename=fields)
    decode = msgspec.json.Decoder((dict[str, terms] if "all" in languages else chosen) | tuple[()] | None).decode

    def decode_terms(raw: Raw) -> list[tuple[str, str]]:
        if not (found := decode(raw)):
            return []
        pairs = found.items() if isinstance(found, dict) else zip(fields.values(), astuple(found), strict=True)
        return [
            (language, term.value)
            for language, value in pairs
            if value
            for term in (value if isinstance(value, list) else [value])
        ]

    return decode_terms


_IN_LINES = re.compile(rb"\s*(\[\s*)?\{[^\n]*\}[ \t]*,?[ \t\r]*\n|\s*\[[ \t\r]*\n\{\"")
_ONE_ARRAY = re.compile(rb"\s*\[[ \t]*\{")


def records(source: Source) -> Iterator[tuple[int | None, memoryview | Raw, bool]]:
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
            end = line[-20:]
            if len(line) > len(end) or line.strip(b", \t\r\n") not in (b"", b"[", b"]"):
                size = len(line) - len(end) + len(end.rstrip(b", \t\r\n"))
                yield number, memoryview(line)[:size], not end.endswith(b"\n")


def _whole(source: Source) -> list[Raw]:
    with source.open() as stream:
        text = stream.read(MAX_ENTITY_BYTES)
    if len(text) == MAX_ENTITY_BYTES:
        raise source.too_long(None, MAX_ENTITY_BYTES)
    if text.count(b",") > MAX_DOCUMENT_VALUES:
        raise too_many_values(source, None, MAX_DOCUMENT_VALUES)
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
