"""What a rule's claim comes to in a graph, counted over distinct pairs (x, y), as AMIE defines it."""

import numpy as np

from kgplugin.graph.arrays import Ints
from kgplugin.kernels.threads import compiled
from kgplugin.logic.rules import Rule, RuleCounts
from kgplugin.models.qirl.index import EdgeIndex, among, as_int64, has_edge, span
from kgplugin.models.qirl.proof import SearchBuffers, holds

EFFORT = 5_000_000  # edges read for one count, beyond which it is sampled
_SHOWN = 3
# A pair of the body is stored, or x has only other values, or x has no value at all.
_STORED, _CONTRADICTED, _OPEN = range(3)


def count(index: EdgeIndex, rule: Rule, effort: int = EFFORT) -> RuleCounts:
    """The same graph always gives the same counts, sampled or not."""
    entities, body, random = len(index.row_starts) - 1, np.array(rule.body, np.int64), np.random.default_rng(0)
    if rule.body:
        sources = index.sources[slice(*index.relation_starts[body[0] : body[0] + 2])]
        sources = sources[np.diff(sources, prepend=-1) != 0]
    else:
        sources = np.arange(entities, dtype=np.int32)
    tally, shown = np.zeros(3, np.int64), np.zeros((3, _SHOWN, 2), np.int64)
    done, whole = _count_pairs(index, rule.head, body, random.permutation(sources), effort, tally, shown)
    examples, counter_examples, proposals = (
        [(x, y) for x, y in pairs[:found].tolist()] for pairs, found in zip(shown, tally, strict=True)
    )
    support, contradicted, unknown = np.round(tally * len(sources) / max(done, 1)).astype(int).tolist()
    first, last = index.relation_starts[rule.head : rule.head + 2].tolist()
    support_is_sampled = False
    if not whole and first < last:
        edges = first + random.permutation(last - first)
        held = _test_edges(index, body, edges, effort, SearchBuffers.of(entities, len(body)))
        support_is_sampled = len(held) < len(edges)
        if len(held) / len(edges) >= done / len(sources):  # the larger of the two samples decides
            support = round(held.mean() * len(edges))
        stored = edges[np.flatnonzero(held)[:_SHOWN]]
        tested = zip(index.sources[stored].tolist(), index.targets[stored].tolist(), strict=True)
        examples = list(dict.fromkeys([*tested, *examples]))[:_SHOWN]
    sizes = support, support + contradicted + unknown, support + contradicted, last - first
    return RuleCounts(*sizes, support_is_sampled, not whole, examples, counter_examples, proposals)


@compiled
def _count_pairs(
    index: EdgeIndex, head: int, body: Ints, sources: Ints, effort: int, tally: Ints, shown: Ints
) -> tuple[int, bool]:
    """Walk every path from one source after another. Returns how many were done, and whether nothing was left out."""
    entities, length = len(index.row_starts) - 1, len(body)
    # Both hold a source's number: it has reached this target; its last step from this node has nothing more to give.
    reached, spent = np.zeros(entities, np.int32), np.zeros(entities, np.int32)
    path, cursors, stops = (
        np.zeros(length + 1, np.int32),
        np.zeros(length + 1, np.int64),
        np.zeros(length + 1, np.int64),
    )
    work, whole = 0, True
    for number in range(1, len(sources) + 1):
        source = path[0] = sources[number - 1]
        start, stop = span(index, head, source)
        otherwise = _CONTRADICTED if stop > start else _OPEN
        depth, fresh, limit = 0, True, work + effort
        while depth >= 0 and work < limit:
            work += 1
            node = path[depth]
            if depth == length:
                if reached[node] != number:
                    reached[node] = number
                    kind = _STORED if has_edge(index, source, head, node) else otherwise
                    if tally[kind] < _SHOWN:
                        shown[kind, tally[kind], 0], shown[kind, tally[kind], 1] = source, node
                    tally[kind] += 1
                depth, fresh = depth - 1, False
                continue
            if fresh:
                cursors[depth], stops[depth] = span(index, body[depth], node)
                if depth == length - 1:
                    stops[depth], spent[node] = stops[depth] if spent[node] != number else 0, number
            fresh = False
            if cursors[depth] >= stops[depth]:
                depth -= 1
                continue
            target = index.targets[cursors[depth]]
            cursors[depth] += 1
            if not among(path, depth + 1, target):
                path[depth + 1] = target
                depth, fresh = depth + 1, True
            elif depth == length - 1 and target != source and target != node and reached[target] != number:
                spent[node] = 0  # another path to this node may be free to end there
        whole &= depth < 0
        if work >= effort and number < len(sources):
            return number, False
    return len(sources), whole


@compiled
def _test_edges(index: EdgeIndex, body: Ints, edges: Ints, effort: int, buffers: SearchBuffers) -> Ints:
    """Whether the body holds between the ends of each edge, for as many as the effort allows."""
    held, done = np.zeros(len(edges), np.int64), 0
    while done < len(edges) and effort > 0:
        source, target = as_int64(index.sources[edges[done]]), as_int64(index.targets[edges[done]])
        held[done], work = holds(index, body, source, target, buffers)
        done, effort = done + 1, effort - work
    return held[:done]
