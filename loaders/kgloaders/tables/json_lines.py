"""One JSON object a line, as the rows that text gives."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from kgloaders.errors import InputError
from kgloaders.limits import MAX_NAME_CHARACTERS
from kgloaders.source import Source
from kgloaders.tables.rows import MAX_COLUMNS, MOST_CELLS_AT_ONCE, Rows, too_wide


def _fraction(text: str) -> str:
    """With all of its digits, and with no exponent, which in a cell would make it text."""
    return format(Decimal(text), "f") if re.search(r"[eE][+-]?\d\d?$", text) else text


_decode = msgspec.json.Decoder(dict[str, Any], float_hook=_fraction).decode


def json_rows(source: Source) -> tuple[list[str], Iterator[Rows]]:
    """A key may first appear in the last line, so the file is read twice."""
    names: dict[str, None] = {}
    for line, _, cells in _objects(source):
        names.update(dict.fromkeys(cells or ()))
        if len(names) > MAX_COLUMNS:
            raise too_wide(source, line)
    if len(names) < 2:
        raise InputError(f"{source.name} is not valid JSON lines, or its objects have fewer than two keys.")
    return list(names), _rows(source, list(names))


def _objects(source: Source) -> Iterator[tuple[int, str, dict[str, str] | None]]:
    for first, chunk in source.chunks():
        for line, text in enumerate(chunk.split("\n"), first):
            try:
                yield line, text, dict(islice(_cells(_decode(text), ""), MAX_COLUMNS + 1))
            except (msgspec.DecodeError, RecursionError):
                yield line, text, None


def _cells(item: dict[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """The keys of an inner object are joined to its own by a dot."""
    for key, value in item.items():
        if isinstance(value, dict):
            yield from _cells(value, f"{prefix}{key}."[:MAX_NAME_CHARACTERS])
        elif isinstance(value, str):
            yield prefix + key, value
        else:
            yield prefix + key, "" if value in (None, []) else msgspec.json.encode(value).decode()


def _rows(source: Source, names: list[str]) -> Iterator[Rows]:
    rows: list[list[str]] = []
    lines: list[int] = []
    size = 0
    for line, text, cells in _objects(source):
        # A broken line becomes a row that is too short, and is rejected as one.
        rows.append([text] if cells is None else [cells.get(name, "") for name in names])
        lines.append(line)
        size += len(names) + len(text)
        if size > MOST_CELLS_AT_ONCE:
            yield Rows.of(pa.array(rows, pa.list_(pa.string())), np.array(lines))
            rows, lines, size = [], [], 0
    yield Rows.of(pa.array(rows, pa.list_(pa.string())), np.array(lines, np.int64))
