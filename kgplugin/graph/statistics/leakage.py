"""Target leakage through qualifiers: a column such as `y_name` puts the answer in the question."""

from dataclasses import replace

import numpy as np

from kgplugin.graph.arrays import Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import Qualifiers

_FEWEST_STATEMENTS = 10
_MANY_NODES = 30
_USUAL = 1 / 3  # of a node's other statements have the value
_TELLING = 0.15  # of the way from the type's own guess to certainty, as a name that up to six nodes share does
_NARROWING = 3
_SOME, _NEARLY_ALL = 0.1, 0.9


def without_identifying_qualifiers(graph: Graph) -> tuple[Graph, list[str]]:
    """The graph without the qualifiers that identify an end of their statement, and a note that names them."""
    qualifiers = graph.qualifiers
    if not len(qualifiers):
        return graph, []
    order = np.argsort(qualifiers.name, kind="stable")
    entries = np.split(order, np.cumsum(np.bincount(qualifiers.name, minlength=len(qualifiers.names)))[:-1])
    leaking = np.zeros(len(entries), bool)
    for end, other in (graph.head, graph.tail), (graph.tail, graph.head):
        side = _Side(graph, end, other)
        leaking |= [side.is_identified(qualifiers.statement[at], qualifiers.value[at]) for at in entries]
    if not leaking.any():
        return graph, []
    names = ", ".join(name for name, leaks in zip(qualifiers.names, leaking, strict=True) if leaks)
    note = f"These qualifiers were left out, since they identify an end of their statement: {names}."
    return replace(graph, qualifiers=_without(qualifiers, leaking, graph.num_entities)), [note]


def _pairs(first: Ints, second: Ints) -> Ints:
    """A small number for each pair."""
    return np.unique(first.astype(np.int64) * (int(second.max()) + 1) + second, return_inverse=True)[1]


def _others(groups: Ints) -> Ints:
    """How many other items each one's group has."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return sizes[group] - 1


class _Side:
    def __init__(self, graph: Graph, end: Ints, other: Ints) -> None:
        self._graph, self._end, self._other = graph, end, other
        self._sizes = np.bincount(graph.type)
        self._guess = _others(_pairs(graph.type, end)) / np.maximum(self._sizes[graph.type] - 1, 1)

    def is_identified(self, statements: Ints, values: Ints) -> bool:
        """Whether a qualifier is an attribute of this end, and one that few nodes share. Each statement is judged
        by the others alone, as a model would have to."""
        if len(statements) < _FEWEST_STATEMENTS:
            return False
        graph, end = self._graph, self._end[statements]
        if (values == end).mean() > _NEARLY_ALL:
            return True
        # Repeats of one link agree with each other whatever the qualifier means.
        _, first = np.unique(_pairs(_pairs(end, self._other[statements]), values), return_index=True)
        types = graph.type[statements]
        filled = np.minimum(np.bincount(types)[types] / self._sizes[types], 1).mean()
        statements, values, end = statements[first], values[first], end[first]
        agreeing, at_end, guess = _others(_pairs(end, values)), _others(end), self._guess[statements]
        usual = agreeing >= np.maximum(_USUAL * at_end, 1)
        right = agreeing / np.maximum(_others(values), 1)
        # Among a few nodes, a value that halves the choice is evidence and no name.
        narrows = right > np.minimum(_NARROWING * guess, _NEARLY_ALL)
        given_away = usual & narrows & (right - guess > _TELLING * (1 - guess))
        count, judged = given_away.sum(), np.count_nonzero(at_end)
        if count < _FEWEST_STATEMENTS or 2 * usual.sum() < judged:
            return False
        share, widespread = filled * count / judged, count >= _SOME * graph.num_statements
        # A third party to a statement often goes with one of its ends, as a season does with its league.
        if (values < graph.num_entities).mean() > _NEARLY_ALL:
            return share > _NEARLY_ALL and widespread
        return share > _NEARLY_ALL or (share > _SOME and (widespread or len(np.unique(end[given_away])) >= _MANY_NODES))


def _without(qualifiers: Qualifiers, dropped: Mask, num_entities: int) -> Qualifiers:
    """Their names and values go too, so that a model keeps no vectors for them and ignores them in any graph."""
    kept = ~dropped[qualifiers.name]
    value = qualifiers.value[kept]
    is_literal = value >= num_entities
    literals, renumbered = np.unique(value[is_literal] - num_entities, return_inverse=True)
    value[is_literal] = num_entities + renumbered
    return Qualifiers(
        qualifiers.statement[kept],
        (np.cumsum(~dropped) - 1)[qualifiers.name[kept]].astype(np.int32),
        value,
        tuple(name for name, gone in zip(qualifiers.names, dropped, strict=True) if not gone),
        tuple(qualifiers.literals[index] for index in literals.tolist()),
    )
