"""Turns a table's rows into staged nodes and relationships, and rejects the invalid ones."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import pyarrow as pa

from kgloaders.errors import InputError
from kgloaders.limits import MAX_KEY_BYTES, MAX_NAME_CHARACTERS
from kgloaders.names import is_reserved
from kgloaders.property_graph.files import Table
from kgloaders.property_graph.header import EXACT_LABELS, ROW_KEY, Column, Role
from kgloaders.property_graph.options import GraphOptions
from kgloaders.property_graph.plain import inferred_parser
from kgloaders.property_graph.values import (
    Value,
    from_json,
    parser,
    properties_from_json,
    properties_to_json,
    text_of,
)
from kgloaders.report import excerpt
from kgloaders.staging import Buffer
from kgloaders.tables.negation import Negation

# A node is known in its files by `space` and `id`, and in the database by `labels` and the `value` of its property
# `key`. It is `implied` if only a relationship names it.
NODES = """file TEXT, line BIGINT, space TEXT, id TEXT, key TEXT, value TEXT, labels TEXT[], properties TEXT,
    implied BOOLEAN DEFAULT false"""
ROWS_OF_RELATIONSHIPS = "file TEXT, line BIGINT, start_id TEXT, type TEXT, end_id TEXT, properties TEXT"

_GUARD = re.compile(r"^'(?='*[=+@-])")
_CACHED_CELLS = 1024


class _Invalid(Exception):
    pass


@lru_cache(_CACHED_CELLS)
def _checked_name(what: str, name: str) -> str:
    if not name:
        raise _Invalid(f"the {what} is empty")
    if is_reserved(name) or "\0" in name or len(name) > MAX_NAME_CHARACTERS:
        raise _Invalid(
            f"the {what} {excerpt(name)} starts with the reserved _kg, holds a NUL or is longer than "
            f"{MAX_NAME_CHARACTERS:,} characters"
        )
    return name


class Records:
    def __init__(self, table: Table, columns: list[Column], options: GraphOptions, keeps_empty: bool) -> None:
        """`keeps_empty` says that a quoted, empty cell is a value."""
        self._table, self._options, self._keeps_empty = table, options, keeps_empty
        self._by_role: dict[Role, list[Column]] = {}
        for column in columns:
            self._by_role.setdefault(column.role, []).append(column)
        self._exported = "exact" in self._by_role and not table.typed
        stored = [column for column in columns if column.role in ("id", "property") and column.name]
        # An export of a whole database has the plugin's own properties, which would mean nothing here.
        if reserved := [column.name for column in stored if is_reserved(column.name)]:
            table.staging.report.note(f"{table.name}: these reserved columns were left out: {', '.join(reserved)}.")
        stored = [column for column in stored if not is_reserved(column.name)]
        for name, count in Counter(column.name for column in stored).items():
            if count > 1 or "\0" in name or len(name) > MAX_NAME_CHARACTERS:
                raise InputError(
                    f"{table.name}: the column name {excerpt(name)} is repeated, holds a NUL or is too long."
                )
        self._readers = [(column.name, column.position, self._reader(column)) for column in stored]
        self._id_readers = [(column.position, self._reader(column)) for column in self._columns("id")]

    def _columns(self, role: Role) -> list[Column]:
        return self._by_role.get(role, [])

    def _reader(self, column: Column) -> Callable[[str], Value]:
        type_, typed = column.type, self._table.typed
        if column.role == "id":
            type_ = column.options.get("id-type", "long" if self._options.id_type == "integer" else "string").lower()
        if type_ or typed:
            parse = parser(type_ or "string", column.options, self._options.array_delimiter)
        else:
            parse = inferred_parser(self._table, column)

        def read(cell: str) -> Value:
            value = from_json(cell) if typed else cell
            try:
                if type(value) is not str:
                    if type_ and type_ != "string" and type(value) is list:
                        return [parser(type_.removesuffix("[]"), column.options)(text_of(item)) for item in value]
                    return parse(text_of(value)) if type_ and type_ != "string" else value
                if value.strip() or (parse is str and (value or self._keeps_empty or typed)):
                    return parse(_GUARD.sub("", value) if self._exported else value)
                return None
            except ValueError:
                raise _Invalid(f"{excerpt(text_of(value))} in column '{column.name}' is no {type_}") from None

        return read if parse is str else lru_cache(_CACHED_CELLS)(read)

    def _text(self, cells: Sequence[Any], role: Role) -> str:
        text = "".join(self._table.text(cells[c.position]) for c in self._columns(role) if cells[c.position])
        return _GUARD.sub("", text) if self._exported else text

    def _properties(self, cells: Sequence[Any]) -> dict[str, Value]:
        values = ((name, read(cells[at])) for name, at, read in self._readers if cells[at] is not None)
        properties = {name: value for name, value in values if value is not None}
        if exact := self._text(cells, "exact"):
            try:
                properties |= properties_from_json(exact)
            except (ValueError, TypeError, AttributeError, RecursionError, msgspec.DecodeError):
                raise _Invalid(f"{excerpt(exact)} is not as an export writes it") from None
            for name in properties.keys() - {ROW_KEY, EXACT_LABELS}:
                _checked_name("property", name)
        return properties

    def _labels(self, cells: Sequence[Any]) -> Iterator[str]:
        for column in self._columns("label"):
            if cell := cells[column.position]:
                value = from_json(cell) if self._table.typed else _GUARD.sub("", cell) if self._exported else cell
                # Neo4j prints labels as `:A:B`.
                delimiters = column.options.get("delimiter", self._options.array_delimiter)
                delimiters += ":" if text_of(value).startswith(":") and "delimiter" in column.options else ""
                parts = value if type(value) is list else re.split(f"[{re.escape(delimiters)}]", text_of(value))
                yield from filter(None, (text_of(part).strip() for part in parts))

    def _stage(self, into: str, names: str, convert: Callable[[Sequence[Any], str], tuple | None], where: str) -> None:
        staging, sources = self._table.staging, self._table.group.sources
        buffer = Buffer(staging, into, ["file", "line", *names.split()], 10_000)
        for file, line, *cells in staging.rows(f"FROM {self._table.sql_name} WHERE {where}"):
            staging.report.read += 1
            try:
                if row := convert(cells, f"{file}.{line}"):
                    buffer.add((sources[file].name, line, *row))
            except _Invalid as invalid:
                staging.report.reject(sources[file].name, line, str(invalid), "\t".join(cell or "" for cell in cells))
            if not staging.report.read % 10_000:
                self._table.check()
        buffer.flush()

    def stage_nodes(self, labels: list[str], where: str = "true") -> None:
        ids = self._columns("id")
        own_key = ids[0].name if len(ids) == 1 and ids[0].name and not is_reserved(ids[0].name) else None
        # Nodes without ids can be no relationship's end.
        space = ids[0].space if ids else f"_kg {self._table.name}"

        def convert(cells: Sequence[Any], place: str) -> tuple:
            parts = (read(cells[at]) for at, read in self._id_readers if cells[at])
            id_ = _checked_id("id", "".join(text_of(part) for part in parts if part is not None)) if ids else place
            properties = self._properties(cells)
            names = {*labels, *self._labels(cells), *properties.pop(EXACT_LABELS, ())}
            key = own_key or self._text(cells, "key")
            value = text_of(properties[key]) if key in properties else None
            checked = sorted(_checked_name("label", name) for name in names)
            return space, id_, None if value is None else key, value, checked, properties_to_json(properties)

        self._stage("nodes", "space id key value labels properties", convert, where)

    def stage_relationships(self, into: str, default_type: str | None, where: str = "true") -> None:
        denying, unclear = set(), set()
        for column in self._columns("negated"):
            marks = pa.array(self._table.distinct(column.position), pa.string())
            masks = Negation(column.position, column.options.get("mark")).read(marks)
            denying, unclear = (set(marks.filter(mask).to_pylist()) for mask in masks)

        def convert(cells: Sequence[Any], place: str) -> tuple | None:
            if (negated := self._text(cells, "negated")) in unclear:
                raise _Invalid(f"{excerpt(negated)} does not say whether the row is negated; write true or false")
            start, end = (_checked_id(role, self._text(cells, role)) for role in _ENDS)
            type_ = _checked_name("type", self._text(cells, "type") or default_type or "")
            if negated in denying:
                self._table.staging.report.skip("is negated, so it is no relationship")
                return None
            return start, type_, end, properties_to_json(self._properties(cells))

        self._stage(into, "start_id type end_id properties", convert, where)


_ENDS: tuple[Role, Role] = "start", "end"


def _checked_id(role: str, text: str) -> str:
    if not text:
        raise _Invalid(f"the {role} is empty")
    if len(text.encode()) > MAX_KEY_BYTES:
        raise _Invalid(f"the {role} is longer than the limit of {MAX_KEY_BYTES:,} bytes")
    return text
