"""Qualifiers as a sparse matrix that shares the graph's statement index."""

from dataclasses import dataclass, field, replace

import numpy as np

from kgplugin.graph.arrays import Ints, expand_ranges

# One statement's or hop's (name, value) pairs, in the graph's numbering.
QualifierSet = tuple[tuple[int, int], ...]


def _no_entries() -> Ints:
    return np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Qualifiers:
    """Entries sorted by statement. A value below the entity count is that entity; the rest index `literals`."""

    statement: Ints = field(default_factory=_no_entries)  # int32 [entries]
    name: Ints = field(default_factory=_no_entries)  # int32 [entries], into `names`
    value: Ints = field(default_factory=_no_entries)  # int32 [entries]
    names: tuple[str, ...] = ()
    literals: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.statement)

    def entries_of(self, statements: Ints) -> tuple[Ints, Ints]:
        """The entries of the given statements, as (position in `statements`, entry)."""
        return expand_ranges(
            np.searchsorted(self.statement, statements), np.searchsorted(self.statement, statements, side="right")
        )

    def select(self, statements: Ints) -> "Qualifiers":
        """The qualifiers of the given statements, renumbered in that order."""
        if not len(self):
            return self
        owner, entries = self.entries_of(statements)
        return replace(self, statement=owner.astype(np.int32), name=self.name[entries], value=self.value[entries])
