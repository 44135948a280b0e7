"""Statements as sets of (role, value) members, in a model's numbering.

A subject's role is the directed relation that leaves it, and so is an object's. A qualifier's role is its name.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgplugin.graph.arrays import Ints, expand_ranges
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, inverse
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.stare.settings import StarESettings

BLANK = -1  # the value that a question asks for


def offsets_of(owner: Ints, count: int) -> Ints:
    """int64 [count + 1]: where each owner's run starts, once items are sorted by owner."""
    return np.concatenate([[0], np.bincount(owner, minlength=count).cumsum()])


@dataclass(frozen=True, eq=False)
class Statements:
    """Members are sorted by statement, role and value: subject, object, qualifiers. No stored order survives that."""

    owner: Ints  # int64 [members]
    role: Ints  # int64 [members]
    value: Ints  # int64 [members]

    @classmethod
    def sorted(cls, owner: Ints, role: Ints, value: Ints) -> "Statements":
        """From members in any order. Repeats count once, and statements are renumbered from 0."""
        members = np.stack([owner, role, value]).astype(np.int64)[:, np.lexsort((value, role, owner))]
        owner, role, value = members[:, np.diff(members, prepend=-2).any(0)]
        return cls((np.diff(owner, prepend=-1) > 0).cumsum() - 1, role.copy(), value.copy())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.owner, 0)

    def members_of(self, statements: Ints) -> tuple[Ints, Ints]:
        """As (position in `statements`, member)."""
        return expand_ranges(self.offsets[statements], self.offsets[statements + 1])


@dataclass(frozen=True, eq=False)
class Numbering:
    """For each role and value of a graph, the model's, or -1."""

    roles: Ints  # int64 [relations + qualifier names]
    values: Ints  # int64 [entities + literals]

    @classmethod
    def of(cls, alignment: Alignment, settings: StarESettings) -> "Numbering":
        def joined(first: Ints, second: Ints, shift: int) -> Ints:
            return np.concatenate([first, np.where(second < 0, -1, second + shift)]).astype(np.int64)

        return cls(
            joined(alignment.relations, alignment.qualifier_names, settings.relations),
            joined(alignment.entities, alignment.literals, settings.entities),
        )


def read_statements(graph: Graph, numbering: Numbering, with_qualifiers: bool) -> tuple[Ints, Statements]:
    """The graph's positive statements, less whatever the numbering lacks, after their ascending ids in the graph.

    Without qualifiers, each triple counts once.
    """
    roles, values = numbering.roles, numbering.values
    known = graph.positive & (values[graph.head] >= 0) & (values[graph.tail] >= 0) & (roles[directed(graph.type)] >= 0)
    kept, entries = np.flatnonzero(known), graph.qualifiers
    if not with_qualifiers:
        edges = graph.stored.find(graph.head[kept], directed(graph.type[kept]), graph.tail[kept])
        kept = np.sort(kept[np.unique(edges, return_index=True)[1]])
    forward = directed(graph.type[kept])
    name, value = roles[graph.num_relations + entries.name], values[entries.value]
    used = known[entries.statement] & (name >= 0) & (value >= 0) & with_qualifiers
    return kept, Statements.sorted(
        np.concatenate([kept, kept, entries.statement[used]]),
        np.concatenate([roles[forward], roles[inverse(forward)], name[used]]),
        np.concatenate([values[graph.head[kept]], values[graph.tail[kept]], value[used]]),
    )
