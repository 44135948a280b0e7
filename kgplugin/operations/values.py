"""kg.predict.property and label, and kg.values.stream and write."""

import operator
from collections.abc import Iterator
from functools import reduce
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from kgplugin.errors import InputError, unknown
from kgplugin.graph.arrays import Ints, find_sorted
from kgplugin.options import Count, Options, Share
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.missing_values import MissingValues
from kgplugin.runtime.serving import model_projection
from kgplugin.runtime.writing import find_and_write
from kgplugin.store.database import Row
from kgplugin.store.reserved import VALUES
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.store.writeback.predictions import Target
from kgplugin.store.writeback.runs import MOST_IN_ONE_TRANSACTION
from kgplugin.store.writeback.values import LABEL, PROPERTY
from kgplugin.values.targets import ValueKind

Coverage = Annotated[float, Meta(gt=0, lt=1)]
_NODES_AT_ONCE = 20_000
_LABELS_A_NODE = 10


class SourceOptions(Options, kw_only=True):
    model: str | None = None  # whose projection to use
    graph: str | None = None
    features: list[str] | None = None  # the properties to predict from; by default, all


class PropertyOptions(SourceOptions, kw_only=True):
    top_k: Count = 10
    min_score: Share = 0.0
    coverage: Coverage = 0.9
    kind: ValueKind | None = None


class LabelOptions(SourceOptions, kw_only=True):
    top_k: Count = 10
    min_score: Share = 0.0
    labels: list[str] | None = None  # to choose from


class StreamOptions(SourceOptions, kw_only=True):
    properties: list[str] = []
    predict_labels: list[str] = []
    labels: list[str] | None = None  # of the nodes to complete
    nodes: list[Any] | None = None
    min_confidence: Share = 0.5
    limit: Count = MOST_IN_ONE_TRANSACTION
    coverage: Coverage = 0.9
    kind: ValueKind | None = None


class WriteOptions(StreamOptions, kw_only=True):
    background: bool = False


def predict_property(context: Context, node: object, property: str, config: PropertyOptions) -> list[Row]:
    """The likeliest values of a property that a node lacks. It needs no trained model.

    A category's score is its probability. A number or date is one row, whose score is the probability that the value
    lies from `low` to `high`. If the node has the property, that value is the one row, and is `known`.
    """
    lookup = _lookup(context, config, [property])
    entity = lookup.entity(node)
    [stored] = context.database.read(
        "OPTIONAL MATCH (n) WHERE id(n) = $id RETURN n[$name] AS value",
        {"id": lookup.node(entity).id, "name": property},
    )
    if stored["value"] is not None:
        return [stored | {"score": 1.0, "low": None, "high": None, "reasons": [], "known": True}]
    missing = MissingValues.of_property(context, lookup, property, config.kind)
    [rows] = missing.guess(np.array([entity]), config.top_k, config.coverage)
    return missing.typed([row | {"known": False} for row in rows if row["score"] >= config.min_score])


def predict_label(context: Context, node: object, config: LabelOptions) -> list[Row]:
    """The likeliest labels that a node lacks. It needs no trained model."""
    lookup = _lookup(context, config, [])
    entity = lookup.entity(node)
    missing = MissingValues.of_labels(context, lookup, config.labels)
    [rows] = missing.guess(np.array([entity]), len(missing.predictor.classes))
    return [
        {"label": row["value"], "score": row["score"], "reasons": row["reasons"]}
        for row in rows
        if row["score"] >= config.min_score and not _has_label(lookup, entity, row["value"])
    ][: config.top_k]


def stream(context: Context, config: StreamOptions) -> list[Row]:
    """The likeliest value of `properties`, and the likely ones of `predictLabels`, for each node that lacks them."""
    lookup, found = _find(context, config)
    for missing in {id(missing): missing for missing, _ in found}.values():
        own = [row for source, row in found if source is missing]
        for row, typed in zip(own, missing.typed(own), strict=True):
            row.update(typed)
    return [
        {"node": lookup.node(row["entity"]), "property": missing.name, "label": None if missing.name else row["value"]}
        | {"value": row["value"] if missing.name else None, "confidence": row["score"]}
        | {key: row[key] for key in ("low", "high", "reasons")}
        for missing, row in found
    ]


def write(context: Context, config: WriteOptions) -> list[Row]:
    """Write those as predictions, in place of your unreviewed ones in the same scope. No node is changed."""

    def find(own: Context) -> tuple[Snapshot, Target, list[Row]]:
        lookup, found = _find(own, config)
        types = [PROPERTY + name for name in config.properties] + [LABEL + name for name in config.predict_labels]
        chosen = _chosen(lookup, config) if config.nodes or config.graph or config.model else None
        nodes = None if chosen is None else lookup.snapshot.node_ids[chosen].tolist()
        return lookup.snapshot, Target(VALUES, types, config.labels, nodes), [_prediction(*pair) for pair in found]

    _require_something(config)
    return [find_and_write(context, VALUES, find, config.limit, config.background)]


def _lookup(context: Context, config: SourceOptions, predicted: list[str]) -> Lookup:
    if config.model and config.graph:
        raise InputError("Give 'model' or 'graph', not both.")
    projection = model_projection(context, config.model) if config.model else context.projection(config.graph)
    names = None if config.features is None else [*config.features, *predicted]
    lookup = Lookup(context, context.snapshot(projection, names))
    for name in names or ():
        if name not in lookup.names("propertyKey"):
            raise unknown("property", name, lookup.names("propertyKey"))
    return lookup


def _require_something(config: StreamOptions) -> None:
    if not config.properties and not config.predict_labels:
        raise InputError("Name the 'properties' to complete, or the labels in 'predictLabels'.")


def _find(context: Context, config: StreamOptions) -> tuple[Lookup, list[tuple[MissingValues, Row]]]:
    _require_something(config)
    lookup = _lookup(context, config, config.properties)
    chosen = _chosen(lookup, config)
    sources = [
        MissingValues.of_property(context, lookup, name, config.kind) for name in dict.fromkeys(config.properties)
    ]
    sources += [MissingValues.of_labels(context, lookup, config.predict_labels)] if config.predict_labels else []
    found = [(missing, row) for missing in sources for row in _guesses(context, missing, chosen, config)]
    return lookup, sorted(found, key=lambda pair: -pair[1]["score"])[: config.limit]


def _chosen(lookup: Lookup, config: StreamOptions) -> Ints:
    everyone = np.arange(lookup.graph.num_entities)
    chosen = np.unique([lookup.entity(node) for node in config.nodes]) if config.nodes else everyone
    return (
        chosen[reduce(operator.or_, map(lookup.labelled, config.labels)).contains(chosen)] if config.labels else chosen
    )


def _guesses(context: Context, missing: MissingValues, chosen: Ints, config: StreamOptions) -> Iterator[Row]:
    predictor, lookup = missing.predictor, missing.lookup
    wanted = (
        np.ones(len(predictor.held), bool) if config.nodes or config.labels else predictor.evidence.like_holders.copy()
    )
    for column in lookup.graph.properties:
        if column.name == missing.name:
            wanted[column.holders] = False
    several = missing.name is None and not predictor.exclusive
    entities = chosen[(wanted if several else wanted & ~predictor.held)[chosen]]
    for start in range(0, len(entities), _NODES_AT_ONCE):
        context.progress.report(start / len(entities), "predicting")
        batch = entities[start : start + _NODES_AT_ONCE]
        guessed = missing.guess(batch, _LABELS_A_NODE if several else 1, config.coverage)
        for entity, rows in zip(batch.tolist(), guessed, strict=True):
            for row in rows:
                if row["score"] >= config.min_confidence and not (several and _has_label(lookup, entity, row["value"])):
                    yield row | {"entity": entity}


def _has_label(lookup: Lookup, entity: int, label: str) -> bool:
    return bool(find_sorted(lookup.graph.labels[label], np.array([entity]))[0] >= 0)


def _prediction(missing: MissingValues, row: Row) -> Row:
    node, value = missing.lookup.node(row["entity"]).id, missing.as_written(row["value"])
    claim = f"{missing.name} = {value}" if missing.name else f"has the label {value}"
    claim += "" if row["low"] is None else f", likely from {row['low']} to {row['high']}"
    given = {"valueType": missing.form.constructor, "valueLow": row["low"], "valueHigh": row["high"]}
    return {
        "source": node,
        "type": missing.type_of(row["value"]),
        "target": node,
        "confidence": row["score"],
        "value": value,
        "evidence": [claim, *(f"from {reason}" for reason in row["reasons"])],
    } | {name: item for name, item in given.items() if item is not None}
