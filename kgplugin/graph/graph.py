"""One immutable graph: statements as columns, with the indexes that are derived from them."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from kgplugin.errors import InputError, unknown
from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.properties.table import Properties
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.relations import directed


@dataclass(frozen=True, eq=False)
class Graph:
    """Statements between entities. One triple may be stated several times, with different qualifiers."""

    keys: pa.Array  # string [entities]; null where an entity has no stable identity
    types: tuple[str, ...]
    head: Ints  # int32 [statements]
    type: Ints  # int32 [statements], into `types`
    tail: Ints  # int32 [statements]
    confidence: Floats | None = None  # float32 [statements]; NaN is unknown, 0 is evidence against
    qualifiers: Qualifiers = field(default_factory=Qualifiers)
    labels: Mapping[str, Ints] = field(default_factory=dict)  # label -> its entities, ascending
    properties: Properties = field(default_factory=Properties)  # of the entities; only those that were asked for

    def __post_init__(self) -> None:
        # Kernels index with these columns unchecked.
        for name, column, bound in (
            ("head", self.head, self.num_entities),
            ("type", self.type, len(self.types)),
            ("tail", self.tail, self.num_entities),
        ):
            if len(column) != len(self.head) or (len(column) and not 0 <= column.min() <= column.max() < bound):
                raise InputError(f"The graph's {name} column must hold {len(self.head)} ids below {bound}.")

    @property
    def num_entities(self) -> int:
        return len(self.keys)

    @property
    def num_relations(self) -> int:
        """Directed relations: two for each type."""
        return 2 * len(self.types)

    @property
    def num_statements(self) -> int:
        return len(self.head)

    @cached_property
    def positive(self) -> Mask:
        """bool [statements]: all but those with zero confidence."""
        return np.ones(self.num_statements, bool) if self.confidence is None else self.confidence != 0

    @cached_property
    def stored(self) -> Adjacency:
        """Every stored triple: what makes an answer known."""
        return Adjacency.build(self.num_entities, len(self.types), self.head, self.type, self.tail)

    @cached_property
    def adjacency(self) -> Adjacency:
        """The triples that models learn from and reason over."""
        return self.stored if self.positive.all() else self.select(np.flatnonzero(self.positive)).stored

    def relation(self, type_: str, backwards: bool = False) -> int:
        """The directed relation of a relationship type."""
        if type_ not in self.types:
            raise unknown("relationship type", type_, self.types)
        return directed(self.types.index(type_), backwards)

    def with_properties(self, properties: Properties) -> "Graph":
        """With these in place of its own. It keeps the indexes that were built already."""
        graph = copy(self)
        object.__setattr__(graph, "properties", properties)
        return graph

    def select(self, statements: Ints) -> "Graph":
        """The given statements, over the same entities and types."""
        return replace(
            self,
            head=self.head[statements],
            type=self.type[statements],
            tail=self.tail[statements],
            confidence=None if self.confidence is None else self.confidence[statements],
            qualifiers=self.qualifiers.select(statements),
        )
