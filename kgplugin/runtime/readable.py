"""A model's file holds names and facts from the time of its training. This keeps those that a caller can read now.

What was deleted since cannot be told from what is denied, so both are left out.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgplugin.catalog.record import Member, Record
from kgplugin.catalog.trained_model import TrainedModel
from kgplugin.errors import InputError
from kgplugin.graph.arrays import Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import concatenate, with_properties_of
from kgplugin.graph.names import index_in
from kgplugin.graph.properties.table import LABELS
from kgplugin.graph.relations import directed
from kgplugin.graph.splits import Split
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin.inference.calibration.reliability import TypeCompleteness
from kgplugin.models.registry import PROPERTIES
from kgplugin.runtime.context import Context
from kgplugin.runtime.publishing import find_model
from kgplugin.runtime.serving import model_projection
from kgplugin.store.reserved import PREFIX


def readable_graph(context: Context, name: str) -> Graph:
    """A model's graph as the caller can read it now."""
    return context.snapshot(model_projection(context, name), find_model(context, name).record().features).graph


def readable_record(context: Context, name: str) -> Record:
    """Of the caller's own model or a published one."""
    source = find_model(context, name)
    record = _narrowed_record(source.record(), readable_graph(context, name))
    return msgspec.structs.replace(record, notes=[]) if source.publisher else record


def readable_split(context: Context, name: str, split: Split) -> Split:
    """The statements, qualifiers and confidences that the graph still shows the caller, numbered as before."""
    now, then = readable_graph(context, name), split.graph
    both, first = concatenate([now, then]), now.num_statements
    heads, types, tails = both.head, both.type, both.tail
    # A statement with an end that has no key cannot be looked up, and neither can one that the user supplied.
    keyless = np.asarray(both.keys.is_null())
    unlisted = keyless[heads[first:]] | keyless[tails[first:]]
    unlisted[np.concatenate([split.valid_ids, split.test_ids])] |= split.supplied
    visible = keyless | (np.arange(both.num_entities) < now.num_entities)
    names_are_readable = (visible[heads] & visible[tails] & (types < len(now.types)))[first:]

    triples = both.stored.find(heads, directed(types), tails)
    kept = np.isin(triples[first:], triples[:first]) | (unlisted & names_are_readable)
    if not kept.any():
        raise InputError(_nothing_readable(name))

    entries, stated = both.qualifiers, len(now.qualifiers)
    pairs = entries.name.astype(np.int64) * (both.num_entities + len(entries.literals)) + entries.value
    old = then.qualifiers
    shown = _still_stated(triples[entries.statement], pairs, stated)
    shown |= unlisted[old.statement] & np.isin(pairs[stated:], pairs[:stated])
    qualifiers = replace(old, statement=old.statement[shown], name=old.name[shown], value=old.value[shown])
    confidence = then.confidence
    if confidence is not None and both.confidence is not None:
        shown = _still_stated(triples, both.confidence, first)
        shown |= unlisted & (not np.isnan(both.confidence[:first]).all())
        confidence = np.where(shown, confidence, np.float32("nan"))

    graph = replace(with_properties_of(then, now), confidence=confidence, qualifiers=qualifiers)
    graph = graph.select(np.flatnonzero(kept))
    place = np.cumsum(kept) - 1
    train, valid, test = (place[ids[kept[ids]]] for ids in (split.train_ids, split.valid_ids, split.test_ids))
    return Split(graph, train, valid, test, split.supplied)


def readable_model(context: Context, name: str, model: TrainedModel) -> tuple[TrainedModel, int]:
    """The model with a placeholder for each name that the caller cannot read, and how many there are."""
    now, known = readable_graph(context, name), model.vocabulary
    if not now.num_statements:
        raise InputError(f"{_nothing_readable(name)} An administrator can export it with 'whole' (--whole).")
    lists = [
        _masked(known.keys, now.keys),
        _masked(known.types, now.types),
        _masked(known.qualifier_names, now.qualifiers.names),
        _masked(known.literals, now.qualifiers.literals),
    ]
    keys, *others = (names for names, _ in lists)
    vocabulary = Vocabulary(keys, *(tuple(names.to_pylist()) for names in others))
    record = _narrowed_record(model.record, now)
    return replace(model, vocabulary=vocabulary, record=record), sum(count for _, count in lists)


def _narrowed_record(record: Record, now: Graph) -> Record:
    """Its overall sizes and scores stay. Text goes if it may name what is hidden."""
    types, names, properties = {*now.types}, {*now.qualifiers.names}, {*now.properties.names, LABELS}
    stated = {type_: count for type_, count in record.statements_by_type.items() if count}
    if types >= stated.keys() and names >= {*record.qualifiers} and properties >= {*record.features}:
        return record
    by_type = [row for row in record.report.get("types", []) if row["type"] in types]
    return msgspec.structs.replace(
        record,
        statements_by_type={type_: count for type_, count in stated.items() if type_ in types},
        qualifiers=[name for name in record.qualifiers if name in names],
        features=[name for name in record.features if name in properties],
        members=[_without_hidden_properties(member, properties) for member in record.members],
        notes=[],
        report=record.report and record.report | {"types": by_type, "twins": []},
        recipe=msgspec.structs.replace(
            record.recipe, target=None, completeness=None, features=bool(record.recipe.features)
        ),
        reliability=record.reliability
        and msgspec.structs.replace(record.reliability, types=_only(types, record.reliability.types)),
        trace=record.trace and msgspec.structs.replace(record.trace, earlier=_only(types, record.trace.earlier)),
        projection=record.projection and record.projection | {"notes": []},
    )


def _without_hidden_properties(member: Member, readable: set[str]) -> Member:
    def masked(view: dict[str, Any]) -> dict[str, Any]:
        return view | {"properties": [name if name in readable else f"{PREFIX}Hidden" for name in view["properties"]]}

    if member.method != PROPERTIES:
        return member
    return msgspec.structs.replace(
        member, settings=member.settings | {"views": list(map(masked, member.settings["views"]))}
    )


def _only(types: set[str], by_type: dict[str, TypeCompleteness]) -> dict[str, TypeCompleteness]:
    return {type_: row for type_, row in by_type.items() if type_ in types}


def _still_stated(triples: Ints, values: np.ndarray, current: int) -> Mask:
    """For each (triple, value) after the first `current`, whether it is among those."""
    distinct, ranks = np.unique(values, return_inverse=True)
    codes = triples.astype(np.int64) * len(distinct) + ranks
    return np.isin(codes[current:], codes[:current])


def _masked(names: pa.Array | Sequence[str], readable: pa.Array | Sequence[str]) -> tuple[pa.Array, int]:
    array = pa.array(names, pa.large_string())
    hidden = (index_in(array, readable) < 0) & np.asarray(array.is_valid())
    placeholders = pa.array([f"{PREFIX}Hidden{row}" for row in np.flatnonzero(hidden)], pa.large_string())
    return pc.replace_with_mask(array, hidden, placeholders), len(placeholders)


def _nothing_readable(name: str) -> str:
    return f"You can read nothing that model '{name}' was trained on: it was deleted, or your privileges changed."
