"""Nodes' properties as sparse columns that share the graph's entity index."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from kgplugin.graph.arrays import Ints, distinct

LABELS = ":labels"  # stands for a node's labels among the names of its properties


class Kind(StrEnum):
    TEXT = "text"  # an Arrow string array; a boolean is "true" or "false"
    NUMBER = "number"  # float64 [values], finite
    DATE = "date"  # float64 [values], in years: 2001.5 is early in July 2001
    POINT = "point"  # float64 [values, 3]; a point on Earth lies on the unit sphere
    VECTOR = "vector"  # float32 [values, width]


@dataclass(frozen=True, eq=False)
class Column:
    """The values of one kind under one name. The items of a list are values of their own."""

    name: str
    kind: Kind
    entities: Ints  # [values], ascending
    values: Any

    def __len__(self) -> int:
        return len(self.entities)

    @cached_property
    def holders(self) -> Ints:
        """The entities that have a value, ascending."""
        return distinct(self.entities)

    def moved(self, places: Ints) -> "Column":
        """With entity e as `places[e]`, and without those at -1."""
        entities = places[self.entities]
        kept = np.flatnonzero(entities >= 0)
        kept = kept[np.argsort(entities[kept], kind="stable")]
        values = self.values.take(kept) if self.kind == Kind.TEXT else self.values[kept]
        return replace(self, entities=entities[kept], values=values)


@dataclass(frozen=True, eq=False)
class Properties:
    """A name has several columns if nodes hold values of different kinds under it. No column is empty."""

    columns: tuple[Column, ...] = ()

    def __iter__(self) -> Iterator[Column]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def names(self) -> list[str]:
        return sorted({column.name for column in self})

    def find(self, name: str, kind: Kind | None = None) -> Column | None:
        """With no `kind`, the one that has most values."""
        return max((c for c in self if c.name == name and kind in (None, c.kind)), key=len, default=None)

    def select(self, names: Collection[str]) -> "Properties":
        return Properties(tuple(column for column in self if column.name in names))

    def moved(self, places: Ints) -> "Properties":
        """With entity e as `places[e]`, and without those at -1."""
        return Properties(tuple(filter(len, (column.moved(places) for column in self))))
