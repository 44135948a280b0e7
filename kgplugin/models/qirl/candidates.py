"""The rules that have been proposed so far, and which of them deserve a place in the model."""

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, find_sorted
from kgplugin.models.qirl.keys import RuleKeys
from kgplugin.models.qirl.search import FoundPaths
from kgplugin.models.qirl.table import FINDERS

FEWEST_EDGES = 2  # that a rule must explain
_MOST_CANDIDATES = 2**21


class CandidatePool:
    """Each explained edge shares one unit of merit among its rules, by how surely their walks lead to its target."""

    def __init__(self, keys: RuleKeys) -> None:
        self._keys = keys
        self._rules: Ints = np.empty(0, np.int64)  # keys, ascending
        self._tallies: Floats = np.empty((0, 2 + len(FINDERS)))  # merit, edges explained, and those by each finder
        self._waiting: list[tuple[Ints, Floats]] = []

    def add_paths(self, found: FoundPaths, finder: str) -> None:
        """`found` lists the paths of each edge together."""
        if not len(found.edges):
            return
        keys = self._keys.pack(found.rules)
        order = np.argsort(keys, kind="stable")
        keys, edges = keys[order], np.cumsum(np.diff(found.edges, prepend=-1) != 0)[order]
        first = np.flatnonzero(np.diff(keys, prepend=-1) | np.diff(edges, prepend=-1))
        strength, edges = np.sqrt(np.add.reduceat(found.masses[order], first)), edges[first]
        self.add(keys[first], strength / np.bincount(edges, strength)[edges], np.ones(len(first)), finder)

    def add(self, keys: Ints, merit: Floats, edges: Floats, finder: str | None = None) -> None:
        by_finder = np.tile([finder == each for each in FINDERS], (len(keys), 1))
        self._waiting.append((keys, np.column_stack([merit, edges, by_finder])))
        if sum(len(keys) for keys, _ in self._waiting) > _MOST_CANDIDATES // 2:
            self._merge()

    def exclude(self, keys: Ints) -> None:
        """These were tried, and are not to be chosen again."""
        self.add(keys, np.full(len(keys), np.inf), np.full(len(keys), -np.inf))

    def best(self, per_head: int, kept: Ints) -> Ints:
        """The keys of each head's best rules, ascending. Those in `kept` come first unless they are excluded."""
        self._merge()
        merit, edges = self._tallies.T[:2]
        eligible = np.flatnonzero(edges >= FEWEST_EDGES)
        keys = self._rules[eligible]
        heads = self._keys.heads(keys)
        order = np.lexsort((-merit[eligible], find_sorted(kept, keys) < 0, heads))
        return np.sort(keys[order][np.arange(len(keys)) - np.searchsorted(heads, heads) < per_head])

    def finders(self, keys: Ints) -> Ints:
        """uint8: for each of the `best`, a bit for each of FINDERS that proposed it."""
        return np.packbits(self._tallies[find_sorted(self._rules, keys), 2:] > 0, axis=1, bitorder="little")[:, 0]

    def _merge(self) -> None:
        parts, self._waiting = [(self._rules, self._tallies), *self._waiting], []
        self._rules, rule = np.unique(np.concatenate([keys for keys, _ in parts]), return_inverse=True)
        columns = np.concatenate([tallies for _, tallies in parts]).T
        self._tallies = np.stack([np.bincount(rule, column) for column in columns], 1)
        if len(self._rules) > _MOST_CANDIDATES:
            kept = np.sort(np.argpartition(-self._tallies[:, 0], _MOST_CANDIDATES // 2)[: _MOST_CANDIDATES // 2])
            self._rules, self._tallies = self._rules[kept], self._tallies[kept]
