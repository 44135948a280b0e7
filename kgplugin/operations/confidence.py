"""kg.confidence.stream, write and doubts."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.arrays import Floats, Ints
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import directed, inverse, type_of
from kgplugin.graph.stored_edges import stored_edges
from kgplugin.inference.candidates import Candidates
from kgplugin.models.protocol import ConfidenceEstimator
from kgplugin.models.quest import Quest
from kgplugin.options import Count, Options, Share
from kgplugin.runtime import ownership
from kgplugin.runtime.context import Context
from kgplugin.runtime.links import guess_links
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import why_no_guesses
from kgplugin.runtime.objections import objection_columns
from kgplugin.runtime.serving import Served, model_projection, serve
from kgplugin.store.database import NodeRef, RelationshipRef, Row
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.store.writeback import confidences
from kgplugin.store.writeback.runs import MOST_IN_ONE_TRANSACTION, new_run
from kgplugin.store.writeback.transactions import Batches
from kgplugin.training.doubts import Doubts, find_doubts

_MOST_TRIPLES = 10_000
_ENOUGH_TRAINING = 0.5


class EdgeOptions(Options, kw_only=True):
    model: str | None = None
    types: list[str] | None = None


class StreamOptions(EdgeOptions, kw_only=True):
    triples: Annotated[list[tuple[Any, str, Any]], msgspec.Meta(max_length=_MOST_TRIPLES)] | None = None
    limit: Count | None = None


class WriteOptions(EdgeOptions, kw_only=True):
    background: bool = False


class DoubtOptions(EdgeOptions, kw_only=True):
    graph: str | None = None
    limit: Count = 100
    min_doubt: Share = 0.0
    minutes: Annotated[float, msgspec.Meta(gt=0, le=1440)] = 1.0
    seed: Annotated[int, msgspec.Meta(ge=0)] = 0


def stream(context: Context, config: StreamOptions) -> list[Row]:
    """Estimate the confidence of stored relationships, or of `triples` ([source, type, target]), with a 90% interval.

    `predicted` is `plausibility` (the probability that the triple holds at all) times `ifTrue`.
    """
    served, estimator = _serve(context, config.model)
    snapshot = served.snapshot
    if config.triples is None:
        statements = _statements(snapshot.graph, config.types)[: config.limit]
        triples = _triples(snapshot.graph, statements)
        plausibility = _asserted(snapshot.graph, triples)
    elif config.types is not None:
        raise InputError("Give either 'triples' or 'types'.")
    else:
        triples, statements, plausibility = _given(context, served, config.triples[: config.limit])
    if_true = estimator.estimate(triples, context.progress)
    certain = (plausibility == 1).all()
    estimates = if_true if certain else estimator.estimate(triples, context.progress, plausibility)
    known = np.where(np.isnan(plausibility), np.nan, estimates)
    columns = dict(zip(estimates._fields, known, strict=True)) | {"plausibility": plausibility}
    return _rows(snapshot, triples, statements, columns | {"ifTrue": if_true.predicted})


def write(context: Context, config: WriteOptions) -> list[Row]:
    """Write each stored relationship's estimate as `kgConfidence`. A value that the user put there is kept."""
    served, _ = _serve(context, config.model)
    projection = served.snapshot.projection
    if "kgConfidence" in [projection.confidence, *(projection.qualifiers or ())]:
        raise InputError(f"The model '{served.name}' learns from your own 'kgConfidence', so it cannot write there.")
    count = len(_statements(served.snapshot.graph, config.types))
    if config.background:
        job = context.start_job("confidence", served.name, lambda own: _write(own, served.name, config))
        return [_summary(None, served.name, None, None) | {"jobId": job}]
    if count > MOST_IN_ONE_TRANSACTION:
        raise InputError(
            f"One transaction takes at most {MOST_IN_ONE_TRANSACTION:,} confidences, not {count:,}. "
            "Set background: true to commit in batches."
        )
    return [_write(context, served.name, config)]


def doubts(context: Context, config: DoubtOptions) -> list[Row]:
    """The stored relationships most in doubt, each judged by a model that did not train on it.

    It trains its own models, for at most `minutes`, and needs no confidences. `model` only names a model's graph.
    """
    if config.model is not None and config.graph is not None:
        raise InputError("Give either 'model' or 'graph'.")
    projection = context.projection(config.graph) if config.model is None else model_projection(context, config.model)
    snapshot = context.snapshot(projection)
    graph, asked = snapshot.graph, (config.minutes, config.seed)
    statements = _statements(graph, config.types)
    remembered = _found_doubts(snapshot)
    if asked not in remembered:
        context.require_memory(Quest.memory(graph), "judging this graph's edges")
        remembered[asked] = find_doubts(graph, 60 * config.minutes, config.seed, context.progress)
    found = remembered[asked]
    statements = statements[found.doubt[statements] >= config.min_doubt]
    statements = statements[np.argsort(-found.doubt[statements], kind="stable")][: config.limit]
    columns = {"doubt": found.doubt, "plausibility": found.plausibility} | found.estimates._asdict()
    chosen = {name: column[statements] for name, column in columns.items()}
    notices = _faults(snapshot)
    if found.trained < _ENOUGH_TRAINING:
        notices.append(f"The time allowed {found.trained:.0%} of the training, so doubts are rough. Raise 'minutes'.")
    notice = " ".join(notices) or None
    rows = _rows(snapshot, _triples(graph, statements), statements, chosen)
    reasons = objection_columns(context.database, snapshot, found, statements)
    return [row | {"notice": notice} | why for row, why in zip(rows, reasons, strict=True)]


@derived
def _found_doubts(snapshot: Snapshot) -> dict[tuple[float, int], Doubts]:
    """By minutes and seed."""
    return {}


def _serve(context: Context, name: str | None) -> tuple[Served, ConfidenceEstimator]:
    served = serve(context, name, [Quest.method])
    estimator = served.predictor.confidence_estimator
    if estimator is None:
        advice = _faults(served.snapshot) or [
            "Name their property with 'confidence' in kg.graph.project and train on that graph, "
            "or use kg.confidence.doubts, which needs none."
        ]
        raise InputError(" ".join([f"The model '{served.name}' had no confidences to learn from.", *advice]))
    return served, estimator


def _faults(snapshot: Snapshot) -> list[str]:
    """Why a property named `confidence` was left unused."""
    return [note for note in snapshot.projection.notes if "'confidence'" in note]


def _statements(graph: Graph, types: list[str] | None) -> Ints:
    if types is None:
        return np.arange(graph.num_statements)
    return np.flatnonzero(np.isin(graph.type, [type_of(graph.relation(type_)) for type_ in types]))


def _triples(graph: Graph, statements: Ints) -> Ints:
    return np.stack([graph.head[statements], graph.type[statements], graph.tail[statements]])


def _asserted(graph: Graph, triples: Ints) -> Floats:
    """The plausibility of stored triples: 1, or 0 where every statement of the triple is evidence against it."""
    return (graph.adjacency.find(triples[0], directed(triples[1]), triples[2]) >= 0).astype(np.float32)


def _given(context: Context, served: Served, given: list[tuple[Any, str, Any]]) -> tuple[Ints, Ints, Floats]:
    """The triples [3, given], the surest statement of each or -1, and its plausibility, NaN if that cannot be told."""
    graph, lookup = served.snapshot.graph, Lookup(context, served.snapshot)
    listed = [(lookup.entity(head), type_of(graph.relation(type_)), lookup.entity(tail)) for head, type_, tail in given]
    triples = np.array(listed, np.int64).reshape(-1, 3).T
    statements, plausibility = np.full(len(listed), -1), _asserted(graph, triples)
    for row, (head, type_, tail) in enumerate(listed):
        context.progress.check()
        relation = directed(type_)
        edges = stored_edges(graph, relation)
        if graph.stored.find(triples[0, row : row + 1], relation, triples[2, row : row + 1])[0] >= 0:
            stating = np.flatnonzero((edges.source == head) & (edges.target == tail))
            statements[row] = edges.statement[stating[edges.confidence[stating].argmax()]]
        elif why_no_guesses(served, head, relation, True) or why_no_guesses(served, tail, inverse(relation), True):
            plausibility[row] = np.nan
    open_ = (statements < 0) & ~np.isnan(plausibility)
    (heads, types, tails), candidates = triples[:, open_], Candidates(graph, lookup.withheld())
    plausibility[open_] = guess_links(served, candidates, heads, directed(types), tails, (), context.progress)
    return triples, statements, plausibility


def _rows(snapshot: Snapshot, triples: Ints, statements: Ints, numbers: Mapping[str, Floats]) -> list[Row]:
    graph, is_stored = snapshot.graph, statements >= 0
    relationships, stored = np.full(len(statements), -1), np.full(len(statements), np.nan, np.float32)
    relationships[is_stored] = snapshot.relationship_ids[statements[is_stored]]
    if graph.confidence is not None:
        stored[is_stored] = graph.confidence[statements[is_stored]]
    columns = {
        "relationship": [RelationshipRef(id_) if id_ >= 0 else None for id_ in relationships.tolist()],
        "source": list(map(NodeRef, snapshot.node_ids[triples[0]].tolist())),
        "type": [graph.types[type_] for type_ in triples[1].tolist()],
        "target": list(map(NodeRef, snapshot.node_ids[triples[2]].tolist())),
    } | {name: _decimals(column) for name, column in {"stored": stored, **numbers}.items()}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _decimals(column: Floats) -> list[Any]:
    """Through text, so that a stored 0.9 does not come back as 0.899999976."""
    values = column.astype(np.float32).astype(str).astype(float).tolist()
    return [None if math.isnan(value) else value for value in values]


def _write(context: Context, model: str, config: WriteOptions) -> Row:
    served, estimator = _serve(context, model)
    snapshot, graph = served.snapshot, served.snapshot.graph
    statements = _statements(graph, config.types)
    triples = _triples(graph, statements)
    values = _decimals(estimator.estimate(triples, context.progress, _asserted(graph, triples)).predicted)
    starts, ends = snapshot.node_ids[triples[::2]].tolist()
    ids, types = snapshot.relationship_ids[statements].tolist(), [graph.types[type_] for type_ in triples[1].tolist()]
    rows = [
        {"id": id_, "start": start, "type": type_, "end": end, "value": value}
        for id_, start, type_, end, value in zip(ids, starts, types, ends, values, strict=True)
    ]
    # All models and users share the one property, so any two runs on a type overlap.
    scope, batches = {"types": sorted(set(types))}, Batches(context.database, context.progress, config.background)
    with new_run(batches, confidences.KIND, model, scope, ownership.caller_of(context)) as run:
        kept = confidences.write_confidences(run, snapshot, rows)
    return _summary(run.id, model, run.written, kept)


def _summary(run: str | None, model: str, written: int | None, kept: int | None) -> Row:
    return {"run": run, "model": model, "propertiesWritten": written, "propertiesKept": kept, "jobId": None}
