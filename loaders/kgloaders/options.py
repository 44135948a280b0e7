"""How files are read."""

from typing import Literal

import msgspec

Format = Literal["turtle", "ntriples", "nquads", "trig", "rdfxml", "jsonld", "wikidata", "table", "statements"]


class ReadOptions(msgspec.Struct, rename="camel", frozen=True, kw_only=True, forbid_unknown_fields=True):
    format: Format | None = None  # else from the file's name, then its first bytes
    skip_invalid: bool = False
    language: str = "en"  # of `name`
    confidence: str | None = None  # the column or predicate that holds it; "none" for no confidence

    # Tables. A column is given by its header or its position, counted from 1.
    subject: str | None = None
    predicate: str | None = None
    object: str | None = None
    relation: str | None = None  # the type of every row, for a table with no relation column
    qualifiers: list[str] | None = None  # else every other column
    entity_qualifiers: list[str] = []  # qualifier columns whose values are entities
    header: bool | None = None
    separator: str | None = None
    labels: list[str] = []  # files of (key, label) rows

    # RDF
    base: str | None = None
    reifiers: Literal["auto", "merge", "distinct"] = "auto"
    dump: str | None = None  # files read under one dump name share their blank nodes

    # Filters
    properties: list[str] = []
    classes: list[str] = []
    languages: list[str] = []
