"""kg.complete.stream, estimate and write, kg.query.write and kg.match.write."""

from dataclasses import replace
from typing import Any

import msgspec

from kgplugin.errors import InputError
from kgplugin.operations.match import MatchOptions, guessed_pairs
from kgplugin.operations.query import QueryOptions, query
from kgplugin.options import Count, Share
from kgplugin.runtime import ownership
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.missing_links import CompletionOptions, MissingLinks
from kgplugin.runtime.patterns import PatternOptions
from kgplugin.runtime.serving import Served, serve
from kgplugin.runtime.writing import IN_BATCHES, refuse_if_too_many, started, write_predictions
from kgplugin.store.database import NodeRef, Row
from kgplugin.store.reserved import is_reserved
from kgplugin.store.writeback.predictions import Target


class WriteOptions(CompletionOptions, kw_only=True):
    background: bool = False


class AnswerOptions(PatternOptions, kw_only=True):
    top_k: Count = 10
    min_score: Share = 0.0


def stream(context: Context, config: CompletionOptions) -> list[Row]:
    """The links most likely to be missing, most confident first."""
    links = MissingLinks(context, config).links()
    return [link | {"source": NodeRef(link["source"]), "target": NodeRef(link["target"])} for link in links]


def estimate(context: Context, config: WriteOptions) -> list[Row]:
    """About how long finding the links would take, how much memory it would need, and the most it could write."""
    completion = MissingLinks(context, config)
    return [{"model": completion.served.name, **completion.estimate()}]


def write(context: Context, config: WriteOptions) -> list[Row]:
    """Write those links as PREDICTED relationships, in place of the model's unreviewed ones in the same scope."""
    completion = MissingLinks(context, config)
    if config.background:
        model = completion.served.name
        job = context.start_job("complete", model, lambda own: _complete(own, config, MissingLinks(own, config)))
        return [started(model, job)]
    refuse_if_too_many("limit", completion.limit, IN_BATCHES)
    return [_complete(context, config, completion)]


def write_answers(context: Context, pattern: str, source: object, type: str, config: AnswerOptions) -> list[Row]:
    """Write a pattern's guessed answers as predictions of `type` from `source`. Their confidence is their score."""
    _check_type(type)
    refuse_if_too_many("topK", config.top_k)
    served = serve(context, config.model)
    lookup = Lookup(context, served.snapshot)
    start = lookup.node(lookup.entity(source)).id
    guesses = query(context, pattern, QueryOptions(**msgspec.structs.asdict(config), include_known=False))
    links = [
        {"source": start, "type": type, "target": row["node"].id, "confidence": row["score"], "rule": pattern.strip()}
        for row in guesses
        if row["node"]
    ]
    return [_write(context, served, Target(served.name, [type], nodes=[start]), links, background=False)]


def write_matches(context: Context, cypher: str, type: str, config: MatchOptions) -> list[Row]:
    """Write a query's guessed rows as predictions of `type`, from their column `source` to their column `target`."""
    _check_type(type)
    refuse_if_too_many("topK", config.top_k or 0)
    served, (sources, links, notice) = serve(context, config.model), guessed_pairs(context, cypher, config)
    refuse_if_too_many("topK", len(links))
    links = [link | {"type": type, "rule": cypher.strip()} for link in links]
    summary = _write(context, served, Target(served.name, [type], nodes=sources), links, background=False)
    return [summary | {"notice": notice}]


def _check_type(type_: str) -> None:
    if not type_ or "\0" in type_ or is_reserved(type_):
        raise InputError(f"{type_!r} cannot be the type of a relationship.")


def _complete(context: Context, config: WriteOptions, completion: MissingLinks) -> Row:
    context.progress.leaves = "Nothing was written."
    typed = {name: value for name, value in config.qualifiers.items() if not _fits_json(value)}
    target = replace(completion.target, typed_qualifiers=typed)
    return _write(context, completion.served, target, completion.links(), config.background)


def _fits_json(value: Any) -> bool:
    """A node does, as its key."""
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, str | int | float | NodeRef) for item in items)


def _write(context: Context, served: Served, target: Target, links: list[Row], background: bool) -> Row:
    return write_predictions(context, ownership.owner_of(context, served), served.snapshot, target, links, background)
