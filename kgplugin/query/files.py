"""Query files: one JSON object a line, with a query in BetaE's nested form and its easy and hard answers."""

import random
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
from xopen import xopen

from kgplugin.errors import InputError
from kgplugin.query.shapes import Nested, Query, program_of


class QueryRecord(msgspec.Struct):
    type: str
    query: Nested
    easy: list[int]
    hard: list[int]

    def to_query(self) -> Query:
        return Query(self.type, program_of(self.query), np.array(self.easy, np.int64), np.array(self.hard, np.int64))


class _Shaped(msgspec.Struct):
    type: str


def read_records(path: Path, per_shape: int | None = None, seed: int = 0) -> list[QueryRecord]:
    """All of a file's queries, or a seeded sample of at most `per_shape` of each shape."""
    by_shape: defaultdict[str, list[tuple[int, bytes]]] = defaultdict(list)
    number = 0
    try:
        with xopen(path, "rb", threads=0) as lines:
            for number, line in enumerate(lines, 1):
                if line.strip():
                    by_shape[msgspec.json.decode(line, type=_Shaped).type].append((number, line))
        records = []
        for number, line in _sample(by_shape.values(), per_shape, seed):  # noqa: B007 (the error names `number`)
            records.append(msgspec.json.decode(line, type=QueryRecord))
    except msgspec.DecodeError as error:
        raise InputError(f"{path}, line {number}, is not a query: {error}.") from None
    except (OSError, EOFError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    return records


def _sample(groups: Iterable[list[tuple[int, bytes]]], size: int | None, seed: int) -> Iterable[tuple[int, bytes]]:
    """A smaller sample is the start of a larger one with the same seed."""
    for group in groups:
        if size is not None:
            random.Random(seed).shuffle(group)
        yield from group[:size]
