"""Partial matches of a pattern as columns of numbers, and the joins that extend them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask, distinct, expand_ranges
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse, is_backwards
from kgplugin.graph.stored_edges import stored_edges

# A relationship's column holds its statement, SKIPPED, or `guess(link)`.
SKIPPED = -1
STORED = 0  # the way that needs no guess


def guess(number: Ints) -> Ints:
    """A link's number as a relationship, and the other way round."""
    return -2 - number


@dataclass(frozen=True)
class Edges:
    """Sorted by source and then by target."""

    size: int  # the number of entities
    codes: Ints  # source * size + target
    relationship: Ints

    @classmethod
    def of(cls, size: int, sources: Ints, targets: Ints, relationship: Ints) -> "Edges":
        codes = sources.astype(np.int64) * size + targets
        order = np.argsort(codes, kind="stable")
        return cls(size, codes[order], relationship[order])

    def spans(self, sources: Ints, targets: Ints | None = None) -> tuple[Ints, Ints]:
        first = sources * self.size + (0 if targets is None else targets)
        width = self.size if targets is None else 1
        return np.searchsorted(self.codes, first), np.searchsorted(self.codes, first + width)

    def between(self, sources: Ints, targets: Mask) -> "Edges":
        _, edges = expand_ranges(*self.spans(distinct(sources)))
        edges = edges[targets[self.codes[edges] % self.size]]
        return Edges(self.size, self.codes[edges], self.relationship[edges])


@derived
def statements_of(graph: Graph, relations: tuple[int, ...]) -> Edges:
    """As in Cypher, a hop in either direction meets a self-loop once."""
    parts: list[Ints] = [np.empty((3, 0), np.int64)]
    for relation in relations:
        edges = stored_edges(graph, relation)
        twice = (edges.source == edges.target) & (is_backwards(relation) and inverse(relation) in relations)
        parts.append(np.stack([edges.source, edges.target, edges.statement])[:, ~twice])
    return Edges.of(graph.num_entities, *np.concatenate(parts, axis=1))


class Ways:
    """Numbers the sets of guessed links that matches rest on. Each is an earlier way and one link more."""

    def __init__(self) -> None:
        self._earlier, self._link = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self.chance: Floats = np.ones(1)

    def extended(self, ways: Ints, links: Ints, scores: Floats) -> Ints:
        """`scores` has the probability of every link."""
        codes, numbers = np.unique(ways * len(scores) + links, return_inverse=True)
        earlier, links, first = codes // len(scores), codes % len(scores), len(self.chance)
        self._earlier, self._link = np.append(self._earlier, earlier), np.append(self._link, links)
        self.chance = np.append(self.chance, self.chance[earlier] * scores[links])
        return first + numbers

    def links(self, way: int) -> list[int]:
        links = []
        while way != STORED:
            links.append(int(self._link[way]))
            way = self._earlier[way]
        return links


@dataclass(frozen=True)
class Table:
    """A row stands for `count` matches that agree in their way and in the variables that are still needed."""

    columns: dict[str, Ints]
    way: Ints
    count: Ints

    def __len__(self) -> int:
        return len(self.way)

    def select(self, rows: Ints | Mask) -> "Table":
        return Table({name: column[rows] for name, column in self.columns.items()}, self.way[rows], self.count[rows])

    def binding(self, columns: dict[str, Ints]) -> "Table":
        return replace(self, columns=self.columns | columns)

    def keys(self, names: Collection[str]) -> Ints:
        """Equal for rows that agree in these variables."""
        return _keys(len(self), [self.columns[name] for name in names])

    def projected(self, names: Collection[str], merges: bool) -> "Table":
        """With `merges`, the number of matches is of no interest, and neither is a guessed way beside a stored one."""
        kept = replace(self, columns={name: column for name, column in self.columns.items() if name in names})
        if not len(self) or (len(kept.columns) == len(self.columns) and not merges):
            return kept
        values = kept.keys(kept.columns)
        keys = _keys(len(self), [values, self.way])
        order = np.argsort(keys)
        first = starts_of_runs(keys[order])
        rows = order[first]
        if not merges:
            counts = np.add.reduceat(self.count[order], first)
            return replace(kept.select(rows), count=np.minimum(counts, 2**31))
        values, ways = values[rows], self.way[rows]
        has_stored = ways[np.searchsorted(values, values)] == STORED
        return kept.select(rows[(ways == STORED) | ~has_stored])


def stacked(tables: Sequence[Table]) -> Table:
    columns = {name: np.concatenate([table.columns[name] for table in tables]) for name in tables[0].columns}
    return Table(columns, np.concatenate([t.way for t in tables]), np.concatenate([t.count for t in tables]))


def starts_of_runs(values: Ints) -> Ints:
    return np.flatnonzero(np.diff(values, prepend=values[:1] - 1))


def _keys(size: int, columns: Sequence[Ints]) -> Ints:
    """They sort as the rows do."""
    keys = np.zeros(size, np.int64)
    for column in columns if size else ():
        width = int(column.max()) - (least := int(column.min())) + 1
        if (int(keys.max()) + 1) * width >= 2**62:
            keys = np.unique(keys, return_inverse=True)[1]
        keys = keys * width + (column - least)
    return keys
