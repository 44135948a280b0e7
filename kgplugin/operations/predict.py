"""kg.predict."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any, Literal

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints, best_first, distinct
from kgplugin.graph.sets import EVERYTHING, EntitySet
from kgplugin.graph.stored_edges import stored_edges
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import RowMemo
from kgplugin.logic.program import Hop
from kgplugin.options import Count, Share
from kgplugin.runtime.context import Context
from kgplugin.runtime.evidence import NO_REASONS
from kgplugin.runtime.links import interval_columns, link_columns
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import qualifiers_refused, require_confidences, unlearned, why_no_guesses
from kgplugin.runtime.patterns import GuessOptions
from kgplugin.runtime.serving import serve
from kgplugin.store.database import Row, quote


class PredictOptions(GuessOptions, kw_only=True):
    top_k: Count = 10
    min_score: Share = 0.0
    include_known: bool = False
    direction: Literal["OUT", "IN"] = "OUT"
    labels: list[str] | str = []
    qualifiers: dict[str, Any] = {}


def predict(context: Context, node: object, type: str, config: PredictOptions) -> list[Row]:
    """The likeliest missing relationships of one type from a node, or to it. Give the node, its key or its name.

    With a notice and no answers, a call that yields `notice` gets one row with a null node.
    """
    served = serve(context, config.model)
    graph, lookup = served.snapshot.graph, Lookup(context, served.snapshot)
    source, relation = lookup.entity(node), graph.relation(type, config.direction == "IN")
    if config.weigh_by_confidence:
        require_confidences(served)
    if config.qualifiers and not served.predictor.uses_qualifiers:
        raise qualifiers_refused(served)
    values = lookup.given_qualifiers(config.qualifiers)
    qualifiers = lookup.qualifier_set(values, near=True)
    labels = [config.labels] if isinstance(config.labels, str) else config.labels
    wanted = reduce(operator.or_, map(lookup.labelled, labels)) if labels else EVERYTHING

    reason = why_no_guesses(served, source, relation, config.any_label)
    notice = " ".join(unlearned(served, Hop(relation, qualifiers))) or None
    if reason:
        notice = f"The node '{lookup.key_of(source) or node}' {reason}"
    if notice and config.strict:
        raise InputError(notice)
    stored, confidences = _stored(lookup, source, relation, values)
    known = np.zeros(graph.num_entities, np.float32)
    np.maximum.at(known, stored, confidences if config.weigh_by_confidence else 1)
    listed = distinct(stored[wanted.contains(stored) & (known[stored] >= config.min_score) & config.include_known])
    rows = [
        {"node": lookup.node(target), "known": True, "basis": None, **NO_REASONS}
        | dict.fromkeys(("score", "low", "high"), float(known[target]))
        for target in best_first(known, listed).tolist()
    ]
    if config.top_k and not reason:
        missing = (wanted & ~EntitySet.of(stored)).mask(graph.num_entities)
        candidates = Candidates(graph, lookup.withheld(values), config.any_label, missing)
        asked = np.array([source]), np.array([relation]), config.top_k, candidates, qualifiers, config.min_score
        _, targets, scores, features = served.scorer.propose_described(*asked, RowMemo(context.progress))
        links = np.full_like(targets, source), np.full_like(targets, relation), targets
        if context.yields_any(NO_REASONS):
            given = [qualifiers] * len(targets)
            columns = link_columns(context.database, served, *links, scores, given, context.progress, features)
        else:
            columns = interval_columns(served, scores, links[1])
        rows += (
            {"node": lookup.node(target), "score": score, "known": False} | more
            for target, score, more in zip(targets.tolist(), scores.tolist(), columns, strict=True)
        )
    if notice and not rows:
        rows = [dict.fromkeys(("node", "score", "known", "low", "high", "basis", *NO_REASONS))]
    return [row | {"notice": notice} for row in rows]


def _stored(lookup: Lookup, source: int, relation: int, qualifiers: Mapping[str, Any]) -> tuple[Ints, Floats]:
    """The target and confidence of each of the source's statements that has all the qualifiers."""
    edges = stored_edges(lookup.graph, relation)
    matching = np.flatnonzero(edges.source == source)
    if qualifiers:
        ids = lookup.snapshot.relationship_ids[edges.statement[matching]]
        # `[] + x` is a list whether or not x is one: a qualifier may have several values.
        has_all = "".join(
            f" AND all(value IN [] + $values[{position}] WHERE value IN [] + r.{quote(name)})"
            for position, name in enumerate(qualifiers)
        )
        [row] = lookup.database.read(
            f"MATCH ()-[r]->() WHERE id(r) IN $ids{has_all} RETURN collect(id(r)) AS ids",
            {"ids": ids.tolist(), "values": list(qualifiers.values())},
        )
        matching = matching[np.isin(ids, row["ids"])]
    return edges.target[matching], edges.confidence[matching]
