"""Query files: one JSON object a line, with a query in BetaE's nested form and its easy and hard answers.

Ids stand for the names in `id2ent.tsv` and `id2rel.tsv` beside the file. Relation 2k + 1 is the inverse of 2k.
"""

import random
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from xopen import xopen

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Ints
from kgplugin.graph.relations import is_forwards
from kgplugin.logic.shapes import Nested, Query, program_of

Id = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class QueryRecord(msgspec.Struct):
    type: str
    query: Nested
    easy: list[Id]
    hard: Annotated[list[Id], msgspec.Meta(min_length=1)]

    def __post_init__(self) -> None:
        program_of(self.query)  # refuses a malformed one while its line is known

    def to_query(self) -> Query:
        return Query(self.type, program_of(self.query), np.array(self.easy, np.int64), np.array(self.hard, np.int64))


class QueryFile(msgspec.Struct):
    """A query file with what lies beside it, as a client sends it."""

    records: list[QueryRecord]
    entities: list[str]  # empty where there is no list of names
    relations: list[str]
    held_out: list[tuple[Id, Id, Id]]  # the edges of `valid.txt` and `test.txt`

    @classmethod
    def read(cls, path: Path, per_shape: int, seed: int) -> "QueryFile":
        held_out = [row for part in ("valid", "test") for row in read_edges(path.parent, part).tolist()]
        names = read_names(path.parent, "id2ent"), read_names(path.parent, "id2rel")
        return cls(read_records(path, per_shape, seed), *names, held_out)


class _Shaped(msgspec.Struct):
    type: str


def read_records(path: Path, per_shape: int | None = None, seed: int = 0) -> list[QueryRecord]:
    """All of a file's queries, or a sample of each shape. A smaller sample is the start of a larger one."""
    by_shape = defaultdict(list)
    for number, line in _lines(path):
        by_shape[_decode(_Shaped, path, number, line).type].append((number, line))
    if not by_shape:
        raise InputError(f"{path} holds no queries.")
    for lines in by_shape.values() if per_shape is not None else ():
        random.Random(seed).shuffle(lines)
    return [_decode(QueryRecord, path, *line) for lines in by_shape.values() for line in lines[:per_shape]]


def read_names(folder: Path, stem: str) -> list[str]:
    """The names of `id TAB name` lines, which are in the order of their ids."""
    return [line.partition("\t")[2] for path in _beside(folder, f"{stem}.tsv") for _, line in _lines(path)]


def read_edges(folder: Path, part: str) -> Ints:
    """int32 [edges, 3]: head, directed relation and tail, less the inverses that the file also lists."""
    for path in _beside(folder, f"{part}.txt"):
        try:
            rows = np.loadtxt((line for _, line in _lines(path)), np.int32).reshape(-1, 3)
        except ValueError as error:
            raise InputError(f"{path} must hold three ids a line: {error}") from None
        return rows[is_forwards(rows[:, 1])]
    return np.empty((0, 3), np.int32)


def _beside(folder: Path, name: str) -> list[Path]:
    return [path for path in (folder / name, folder / f"{name}.gz") if path.is_file()][:1]


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with xopen(path, encoding="utf-8-sig", threads=0) as lines:
            yield from ((number, line.rstrip("\n")) for number, line in enumerate(lines, 1) if not line.isspace())
    except (OSError, EOFError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None


def _decode[Decoded](kind: type[Decoded], path: Path, number: int, line: str) -> Decoded:
    try:
        return msgspec.json.decode(line, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path}, line {number}, is not a query: {error}.") from None
