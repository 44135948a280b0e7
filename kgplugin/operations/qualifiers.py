"""kg.predict.qualifier."""

from typing import Any

import numpy as np

from kgplugin.errors import InputError, unknown
from kgplugin.graph.arrays import Floats, best_first
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import type_of
from kgplugin.models.protocol import QualifierScorer
from kgplugin.options import Count, Options, Share
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import qualifiers_refused
from kgplugin.runtime.serving import Served, choose_model, serve
from kgplugin.store.database import RelationshipRef, Row


class QualifierOptions(Options):
    model: str | None = None
    top_k: Count = 10
    min_score: Share = 0.0
    include_known: bool = False
    qualifiers: dict[str, Any] = {}  # that the statement has, to pick one of a triple's statements


def predict_qualifier(context: Context, statement: object, name: str, config: QualifierOptions) -> list[Row]:
    """The likeliest values of a qualifier on a stored statement: a relationship, or [source, type, target].

    A score is the probability of that value if the statement lacks one. `node` is null for a literal value.
    """
    served = serve(context, config.model or choose_model(context, None, ["stare"]))
    graph, lookup, scorer = served.snapshot.graph, Lookup(context, served.snapshot), _scorer_of(served)
    if name not in graph.qualifiers.names:
        raise unknown("qualifier", name, graph.qualifiers.names)
    number = _statement(lookup, statement, lookup.qualifier_set(lookup.given_qualifiers(config.qualifiers)))
    name_id = graph.qualifiers.names.index(name)
    stored = [value for key, value in _qualifiers_of(graph, number) if key == name_id]

    scores = scorer.score_values(np.array([number]), np.array([name_id]))[0]
    if scores.isinf().all():
        raise InputError(_what_is_unknown(served, scorer, lookup, number, name))
    scores[stored] = -np.inf
    shares: Floats = scores.softmax(0).nan_to_num().cpu().numpy()
    guessed = best_first(shares, np.flatnonzero((shares > 0) & (shares >= config.min_score)), config.top_k)
    ranked = [(value, 1.0, True) for value in sorted(stored) if config.include_known]
    ranked += [(value, float(shares[value]), False) for value in guessed.tolist()]
    return [_value(lookup, name, value) | {"score": score, "known": known} for value, score, known in ranked]


def _scorer_of(served: Served) -> QualifierScorer:
    if scorer := served.predictor.qualifier_scorer:
        return scorer
    raise qualifiers_refused(served)


def _qualifiers_of(graph: Graph, statement: int) -> set[tuple[int, int]]:
    entries = graph.qualifiers.select(np.array([statement]))
    return set(zip(entries.name.tolist(), entries.value.tolist(), strict=True))


def _statement(lookup: Lookup, given: object, qualifiers: QualifierSet) -> int:
    graph = lookup.graph
    match given:
        case RelationshipRef():
            found = lookup.snapshot.statements_of([given.id])
            if found[0] < 0:
                raise InputError(
                    f"The relationship with id {given.id} is not in the model's graph: it is outside the projection, "
                    "is no fact, or is not committed yet."
                )
            described = f"the relationship with id {given.id}"
        case [source, str(type_), target]:
            head, relation, tail = lookup.entity(source), graph.relation(type_), lookup.entity(target)
            found = np.flatnonzero((graph.head == head) & (graph.type == type_of(relation)) & (graph.tail == tail))
            described = f"({lookup.key_of(head)}, {type_}, {lookup.key_of(tail)})"
        case _:
            shown = "null" if given is None else repr(given)
            raise InputError(f"Expected a relationship or [source, type, target], not {shown}.")
    matching = [number for number in found.tolist() if _qualifiers_of(graph, number).issuperset(qualifiers)]
    if not matching:
        raise InputError(f"No stored statement matches {described}{' with those qualifiers' if len(found) else ''}.")
    if len({frozenset(_qualifiers_of(graph, number)) for number in matching}) > 1:
        raise InputError(
            f"{described} is stated {len(matching)} times. Give the relationship, or pick one with 'qualifiers'."
        )
    return matching[0]


def _what_is_unknown(served: Served, scorer: QualifierScorer, lookup: Lookup, statement: int, name: str) -> str:
    graph = lookup.graph
    ends = [int(end[statement]) for end in (graph.head, graph.tail)]
    nodes = [f"The node '{lookup.key_of(end) or lookup.node(end).id}'" for end in ends if not scorer.scorable[end]]
    what = nodes[0] if nodes else f"The type '{graph.types[graph.type[statement]]}' or the qualifier '{name}'"
    return f"{what} is unknown to the model '{served.name}'. Train again to get guesses for it."


def _value(lookup: Lookup, name: str, value: int) -> Row:
    """An entity with its key, or a literal's category: `2001`, or `~200` for a quantity."""
    graph = lookup.graph
    if value < graph.num_entities:
        return {"node": lookup.node(value), "value": lookup.key_of(value)}
    token = graph.qualifiers.literals[value - graph.num_entities].removeprefix(name)
    return {"node": None, "value": f"~{float(token[1:]):g}" if token[0] == "~" else token[1:]}
