"""Breadth-first trees from both ends of a stored edge, and the paths that join them.

The teacher takes the shortest paths through a few random midpoints. The cheap search takes those through them all.
"""

from typing import NamedTuple

import numpy as np

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.relations import inverse
from kgplugin.kernels.threads import compiled
from kgplugin.models.qirl.index import EdgeIndex, among, as_int64, span

_WIDTH = 1024  # of a tree's level; a wider one is sampled
_PATHS = 96  # of each length, for each edge
_MIDPOINTS = 5


class FoundPaths(NamedTuple):
    """Paths that explain stored edges."""

    edges: Ints  # int64 [paths], in the index
    rules: Ints  # int32 [paths, 1 + max_length]: the edge's relation, then the path's, padded with -1
    nodes: Ints  # int32 [paths, 1 + max_length]
    masses: Floats  # float32 [paths]: the chance that a random walk along these relations takes this path

    @classmethod
    def room_for(cls, paths: int, max_length: int) -> "FoundPaths":
        rules, nodes = np.empty((2, paths, 1 + max_length), np.int32)
        return cls(np.empty(paths, np.int64), rules, nodes, np.empty(paths, np.float32))

    def select(self, paths: Ints | slice) -> "FoundPaths":
        return FoundPaths(self.edges[paths], self.rules[paths], self.nodes[paths], self.masses[paths])


class _Tree(NamedTuple):
    nodes: Ints  # int32 [branches]
    parents: Ints  # int32 [branches]
    relations: Ints  # int32 [branches]: from the parent
    levels: Ints  # int32 [depth + 2]: where each level starts


def all_paths(index: EdgeIndex, edges: Ints, relations: Ints, max_length: int, seed: int) -> FoundPaths:
    """The paths between the ends of each edge, other than the edge itself; a sample where they are many."""
    return _search(index, edges, relations, max_length, seed, teach=False)


def teacher_paths(index: EdgeIndex, edges: Ints, relations: Ints, max_length: int, seed: int) -> FoundPaths:
    """For each edge, the shortest paths to and from a few random midpoints."""
    return _search(index, edges, relations, max_length, seed, teach=True)


def _search(index: EdgeIndex, edges: Ints, relations: Ints, max_length: int, seed: int, teach: bool) -> FoundPaths:
    found = FoundPaths.room_for(len(edges) * (_MIDPOINTS if teach else (_PATHS + 1) * (max_length + 1)), max_length)
    size = 1 + (max_length + 1) // 2 * (_WIDTH + 1)
    ahead, behind = (_Tree(*np.zeros((4, size), np.int32)) for _ in range(2))
    branch_at, others = np.full(len(index.row_starts), -1, np.int32), np.empty(size, np.int32)
    count = _connect(index, edges, relations, seed, teach, ahead, behind, branch_at, others, found)
    return found.select(slice(count))


@compiled
def _connect(
    index: EdgeIndex,
    edges: Ints,
    relations: Ints,
    seed: int,
    teach: bool,
    ahead: _Tree,
    behind: _Tree,
    branch_at: Ints,
    others: Ints,
    found: FoundPaths,
) -> int:
    np.random.seed(seed)
    max_length, count, rows = found.rules.shape[1] - 1, as_int64(0), index.row_starts
    for number in range(len(edges)):
        edge, relation = edges[number], relations[number]
        source, target = index.sources[edge], index.targets[edge]
        odd = rows[source + 1] - rows[source] <= rows[target + 1] - rows[target]  # the quieter end takes an odd step
        depth = (max_length + odd) // 2
        _grow(index, source, relation, target, depth, ahead)
        _grow(index, target, inverse(relation), source, max_length - depth, behind)
        for length in range(max_length if teach else 0, max_length + 1):
            near = (length + odd) // 2
            far = length - near
            starts = (0, 0) if teach else (as_int64(ahead.levels[near]), as_int64(behind.levels[far]))
            firsts, seconds = range(starts[0], ahead.levels[near + 1]), range(starts[1], behind.levels[far + 1])
            # Chain the branches that end at each node. The teacher keeps only the first, which is the shortest.
            for second in seconds:
                if not teach or branch_at[behind.nodes[second]] < 0:
                    others[second], branch_at[behind.nodes[second]] = branch_at[behind.nodes[second]], second
            meetings = 0
            for first in firsts:
                second = branch_at[ahead.nodes[first]]
                while second >= 0:
                    meetings, second = meetings + 1, others[second]
            share, owed = (_MIDPOINTS - 0.001 if teach else _PATHS) / max(meetings, 1), np.random.random()
            for first in firsts:
                second = branch_at[ahead.nodes[first]]
                while second >= 0:
                    owed += min(share, 1.0)
                    if owed >= 1:
                        owed -= 1
                        found.edges[count], found.rules[count, 0] = edge, relation
                        count += _trace(index, ahead, first, behind, second, found, count)
                    second = others[second]
            for second in seconds:
                branch_at[behind.nodes[second]] = -1
    return count


@compiled
def _grow(index: EdgeIndex, root: int, relation: int, goal: int, depth: int, tree: _Tree) -> None:
    """The walks from `root` that do not turn back, pass `goal`, or take the edge root -relation-> goal."""
    nodes, parents, relations, levels = tree
    rows = index.row_starts
    nodes[0], parents[0], levels[0], levels[1] = root, 0, 0, 1
    for level in range(depth):
        count, owed = levels[level + 1], np.random.random()
        for branch in range(levels[level], levels[level + 1]):
            node = nodes[branch]
            degree = rows[node + 1] - rows[node] if node != goal else 0
            owed += (levels[level + 1] + _WIDTH - count) / (levels[level + 1] - branch)
            taken = min(int(owed), degree, levels[level + 1] + _WIDTH - count)
            owed -= int(owed)
            phase = np.random.random() * 0.999 if taken < degree else 0.0
            for number in range(taken):
                edge = rows[node] + int((number + phase) * degree / taken)
                step, target = index.row_relations[edge], index.row_targets[edge]
                explained = level == 0 and step == relation and target == goal
                if target != node and target != nodes[parents[branch]] and not explained:
                    nodes[count], parents[count], relations[count] = target, branch, step
                    count += 1
        levels[level + 2] = count


@compiled
def _trace(index: EdgeIndex, ahead: _Tree, first: int, behind: _Tree, second: int, found: FoundPaths, row: int) -> bool:
    """Write out the path along two branches that meet. False if it visits a node twice."""
    rules, nodes = found.rules[row], found.nodes[row]
    length, branch = 0, first
    while branch:
        length, branch = length + 1, ahead.parents[branch]
    branch = first
    for position in range(length, 0, -1):
        nodes[position], rules[position], branch = ahead.nodes[branch], ahead.relations[branch], ahead.parents[branch]
    nodes[0], branch = ahead.nodes[0], second
    while branch:
        length += 1
        rules[length], branch = inverse(behind.relations[branch]), behind.parents[branch]
        nodes[length] = behind.nodes[branch]
    for position in range(length + 1, len(rules)):
        rules[position] = nodes[position] = -1
    mass = 1.0
    for position in range(length):
        if among(nodes, position + 1, nodes[position + 1]):
            return False
        start, stop = span(index, rules[position + 1], nodes[position])
        mass /= stop - start
    found.masses[row] = mass
    return True
