"""How files are read."""

import re
from typing import Literal

import msgspec

from kgloaders.errors import InputError
from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.names import is_reserved

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t"}
Format = Literal["turtle", "ntriples", "nquads", "trig", "rdfxml", "jsonld", "wikidata", "table", "statements"]


class ReadOptions(msgspec.Struct, rename="camel", kw_only=True, forbid_unknown_fields=True):
    format: Format | None = None  # else from the file's name, then its first bytes
    skip_invalid: bool = False
    encoding: str | None = None  # of text files; else UTF-8, or what an XML file declares
    language: str = "en"  # of `name`
    confidence: str | None = None  # the column or predicate that holds it; "none" for no confidence

    # Tables. A column is given by its header or its position, counted from 1.
    subject: str | None = None
    predicate: str | None = None
    object: str | None = None
    relation: str | None = None  # the type of every row, for a table with no relation column
    qualifiers: list[str] | None = None  # else every other column
    entity_qualifiers: list[str] = []  # qualifier columns whose values are entities
    negated: str | None = None  # the column that negates its row, as COLUMN or COLUMN=VALUE,...; or "none"
    subject_label: str | None = None  # Neo4j's label for each subject, whose key becomes LABEL:ID
    object_label: str | None = None
    shared_ids: bool = False  # an id is the same node at both ends, whatever the columns' names say
    header: bool | None = None
    separator: str | None = None

    # RDF
    base: str | None = None
    context: list[str] = []  # local copies of remote JSON-LD contexts, as FILE or URL=FILE
    reifiers: Literal["auto", "merge", "distinct"] = "auto"
    dump: str | None = None  # files read under one dump name share their blank nodes

    # Filters
    properties: list[str] = []
    classes: list[str] = []
    languages: list[str] = []

    @property
    def end_labels(self) -> dict[str, str]:
        return {end: label for end, label in (("subject", self.subject_label), ("object", self.object_label)) if label}

    def __post_init__(self) -> None:
        for label in self.end_labels.values():
            if is_reserved(label) or re.search("[:\0]", label) or len(label) > MAX_NAME_CHARACTERS:
                raise InputError(
                    f"The label {label[:60]!r} starts with the reserved _kg, holds a colon or is too long."
                )
        if self.separator not in (None, *SEPARATOR_NAMES) and (
            len(self.separator or "") != 1 or self.separator in ('"', "\r", "\n")
        ):
            raise InputError(f"The separator must be one character or `tab`, not {self.separator!r}.")
        for ids, pattern, example in (self.properties, r"P\d+", "P31"), (self.classes, r"Q\d+", "Q5"):
            if wrong := next((id_ for id_ in ids if not re.fullmatch(pattern, id_)), None):
                raise InputError(f"'{wrong}' is not a Wikidata id such as {example}.")
