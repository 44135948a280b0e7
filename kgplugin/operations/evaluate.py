"""kg.model.evaluate and kg.model.split."""

from typing import Any

import msgspec
import numpy as np

from kgplugin.errors import InputError
from kgplugin.evaluation.ranking import Protocol
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import graph_of_triples
from kgplugin.graph.packing import unpack
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.runtime.held_out import before_final_pass
from kgplugin.runtime.publishing import own_catalog
from kgplugin.runtime.readable import readable_record, readable_split
from kgplugin.runtime.serving import choose_model, serve
from kgplugin.store.database import Row
from kgplugin.training import api

# Rows of [source key, type, target key], or a graph that a client has read from files and packed.
Statements = list[tuple[str | int, str, str | int]] | bytes

_METRICS = (
    *("mrr", "hits1", "hits3", "hits10", "popularityMrr", "popularityHits10", "mrrUnseen", "statements", "rankings"),
    *("mrrError", "auroc", "aurocError", "averagePrecision", "averagePrecisionError", "negatives"),
    *("wmrr", "mse", "mae", "mseOfMean", "maeOfMean", "mseOfTypeMean", "maeOfTypeMean"),
)
_SPLIT_COLUMNS = "part", "source", "type", "target", "confidence", "qualifiers"


class EvaluateOptions(Options):
    test: Statements | None = None  # by default, the test edges that the training held out
    filter: Statements | None = None  # further true statements, which are not counted as wrong answers
    protocol: Protocol | None = None
    types: list[str] | None = None  # judge only these
    negatives: Statements | None = None  # false statements, for AUROC and average precision; by default, drawn ones


def evaluate(context: Context, model: str, config: EvaluateOptions) -> list[Row]:
    """Filtered MRR and Hits in both directions, AUROC and average precision, by type and with standard errors.

    Beside them stand a popularity baseline, and how well the probabilities hold.
    """
    model = choose_model(context, model or None)
    record = readable_record(context, model)
    negatives = None if config.negatives is None else graph_of(config.negatives, "negatives")
    if config.test is not None:
        test = graph_of(config.test, "test")
        filters = [] if config.filter is None else [graph_of(config.filter, "filter")]
        served = serve(context, model)
        report = api.evaluate(
            served.model,
            served.snapshot.graph,
            test,
            filters,
            config.protocol,
            context.progress,
            config.types,
            negatives,
        )
    elif config.filter is not None or config.protocol is not None:
        raise InputError("'filter' and 'protocol' apply to test statements of your own. Give those as 'test'.")
    elif not (report := record.report):
        raise InputError(
            f"Model '{model}' was trained on a split of your own. Give its test statements as 'test' (--test)."
        )
    elif (config.types or negatives) and report.get("rankings"):
        earlier, split = before_final_pass(context, model)
        report = api.evaluate(
            earlier, split.train, split.test, [split.valid], None, context.progress, config.types, negatives
        ) | {"twins": report["twins"]}
    reliability = record.reliability
    row: dict[str, Any] = {"model": model} | {name: report.get(name) for name in _METRICS}
    row["calibrationError"] = reliability and reliability.error()
    row["completeness"] = reliability and reliability.completeness
    row["reliability"] = msgspec.to_builtins(reliability.bins) if reliability else []
    by_type = reliability.types if reliability else {}
    row["types"] = [
        own | {"completeness": getattr(by_type.get(own["type"]), "completeness", None)}
        for own in report.get("types", [])
    ]
    return [row | {name: report.get(name, []) for name in ("twins", "notes")}]


def export_split(context: Context, model: str, config: Options) -> list[Row]:
    """The statements that a model was trained, validated and tested on, by key.

    `leftOut` counts those that you can no longer read, which are not listed.
    """
    _, split = own_catalog(context, model).training_data(model)
    if split is None:
        raise InputError(f"Model '{model}' was imported, and a model file holds none of the graph's facts.")
    if split.graph.keys.take(np.flatnonzero(split.graph.stored.degree)).null_count:
        raise InputError(f"Some nodes of model '{model}' have no key, so its split cannot be written down.")
    trained_on, split = split.graph.num_statements, readable_split(context, model, split)
    rows = []
    for part, graph in ("train", split.train), ("valid", split.valid), ("test", split.test):
        sources, targets = (graph.keys.take(ends).to_pylist() for ends in (graph.head, graph.tail))
        stated = np.full(graph.num_statements, np.nan) if graph.confidence is None else graph.confidence
        confidence = [None if np.isnan(value) else round(value, 7) for value in stated.tolist()]
        types = [graph.types[type_] for type_ in graph.type.tolist()]
        columns = zip(sources, types, targets, confidence, _qualifier_pairs(graph), strict=True)
        rows += [dict(zip(_SPLIT_COLUMNS, (part, *values), strict=True)) for values in columns]
    return [row | {"leftOut": trained_on - len(rows)} for row in rows]


def _qualifier_pairs(graph: Graph) -> list[list[list[str]]]:
    """For each statement, its [name, value] pairs. A value is a key, or a literal's bucket."""
    entries, pairs = graph.qualifiers, [list[list[str]]() for _ in range(graph.num_statements)]
    values = [*graph.keys.to_pylist(), *entries.literals] if len(entries) else []
    for statement, name, value in zip(entries.statement, entries.name, entries.value, strict=True):
        pairs[statement].append([entries.names[name], values[value]])
    return pairs


def graph_of(statements: Statements, option: str) -> Graph:
    if not isinstance(statements, bytes):
        return graph_of_triples([(str(source), type_, str(target)) for source, type_, target in statements])
    try:
        return unpack(statements)[0]
    except (ValueError, LookupError, OSError):
        raise InputError(f"'{option}' must be a list of [source key, type, target key].") from None
