"""kg.score."""

from typing import Any

import numpy as np

from kgplugin.graph.relations import type_of
from kgplugin.graph.stored_edges import qualified_edges
from kgplugin.inference.candidates import Candidates
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.runtime.links import guess_links, interval_columns, read_links
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import qualifiers_refused, why_not_this_link
from kgplugin.runtime.serving import serve
from kgplugin.store.database import Row

_STORED: Row = {"score": 1.0, "low": 1.0, "high": 1.0, "basis": None, "known": True, "notice": None}


class ScoreOptions(Options):
    model: str | None = None
    qualifiers: dict[str, Any] = {}
    any_label: bool = False


def score(context: Context, links: object, config: ScoreOptions) -> list[Row]:
    """The probability of each of a list of links, given as [source, type, target] with nodes, keys or names.

    `low` and `high` are the ends of a 90% interval. `basis` is what it rests on: reviewed, stated or assumed.
    """
    served = serve(context, config.model)
    graph, lookup = served.snapshot.graph, Lookup(context, served.snapshot)
    if config.qualifiers and not served.predictor.uses_qualifiers:
        raise qualifiers_refused(served)
    values = lookup.given_qualifiers(config.qualifiers)
    qualifiers, (sources, relations, targets) = lookup.qualifier_set(values, near=True), read_links(lookup, links)

    known = (graph.stored.find(sources, relations, targets) >= 0) & lookup.is_stated(values)
    for relation in np.unique(relations[known]).tolist() if qualifiers else ():
        edges, own = qualified_edges(graph, relation, qualifiers), relations == relation
        pairs = edges.source.astype(np.int64) * graph.num_entities + edges.target
        known[own] = np.isin(sources[own] * graph.num_entities + targets[own], pairs)
    candidates, scores = Candidates(graph, lookup.withheld(values), config.any_label), np.zeros(len(known))
    scores[~known] = guess_links(
        served, candidates, sources[~known], relations[~known], targets[~known], qualifiers, context.progress
    )

    rows = []
    columns = (
        sources.tolist(),
        relations.tolist(),
        targets.tolist(),
        scores.tolist(),
        interval_columns(served, scores, relations),
    )
    for index, (source, relation, target, probability, interval) in enumerate(zip(*columns, strict=True)):
        row = {
            "index": index,
            "source": lookup.node(source),
            "type": graph.types[type_of(relation)],
            "target": lookup.node(target),
        }
        if known[index]:
            rows.append(row | _STORED)
        else:
            notice = None if probability else why_not_this_link(served, candidates, source, relation, target)
            rows.append(row | {"score": probability} | interval | {"known": False, "notice": notice})
    return rows
