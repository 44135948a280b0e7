"""kg.rules.stream and write."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, NamedTuple

import msgspec

from kgplugin.errors import InputError
from kgplugin.graph.relations import is_backwards, type_of
from kgplugin.logic.rules import Pairs, Rule, RuleCounts
from kgplugin.models.qirl import RULE_METHODS
from kgplugin.options import Count, Options, Share
from kgplugin.runtime import ownership
from kgplugin.runtime.context import Context
from kgplugin.runtime.names import types_in_words
from kgplugin.runtime.serving import Served, serve
from kgplugin.store.database import NodeRef, Row
from kgplugin.store.writeback import rules as stored
from kgplugin.store.writeback.rule_query import counting_parameters, counting_query
from kgplugin.store.writeback.runs import MOST_IN_ONE_TRANSACTION, new_run
from kgplugin.store.writeback.transactions import Batches

_SCREENING_EFFORT = 50_000  # edges read to see whether a rule is worth counting


class RuleOptions(Options):
    model: str | None = None
    types: list[str] | None = None
    top_k: Count = 10  # for each type
    min_support: Annotated[int, msgspec.Meta(ge=1)] = 2
    min_confidence: Share = 0.0


class _Listed(NamedTuple):
    rule: Rule
    weight: float
    found_by: list[str]
    counts: RuleCounts


def stream(context: Context, config: RuleOptions) -> list[Row]:
    """A model's best rules for each relationship type, counted in the graph as it is now.

    `cypher` is a query that reproduces the counts. Where `sampled` is true they are estimates.
    """
    served = serve(context, config.model, RULE_METHODS)
    snapshot = served.snapshot
    words = types_in_words(context.database, dict(enumerate(snapshot.graph.types)))

    def nodes(pairs: Pairs) -> list[list[NodeRef]]:
        return [[NodeRef(int(snapshot.node_ids[entity])) for entity in pair] for pair in pairs]

    return [
        {"rule": rule.text(snapshot.graph.types), "type": snapshot.graph.types[type_of(rule.head)]}
        | _numbers(weight, counts)
        | {"foundBy": found_by}
        | {"examples": nodes(counts.examples), "counterExamples": nodes(counts.counter_examples)}
        | {"proposals": nodes(counts.proposals), "body": _body(served, rule)}
        | {"cypher": counting_query(snapshot, rule), "params": counting_parameters(snapshot, rule)}
        | {"words": rule.words(words)}
        for rule, weight, found_by, counts in _listed(context, served, config)
    ]


def write(context: Context, config: RuleOptions) -> list[Row]:
    """Store the rules that kg.rules.stream lists as KgRule nodes, in place of the model's earlier ones."""
    served = serve(context, config.model, RULE_METHODS)
    types = served.snapshot.graph.types
    rules = [
        {"text": rule.text(types), "type": types[type_of(rule.head)], "body": _body(served, rule), "foundBy": found_by}
        | {"cypher": counting_query(served.snapshot, rule), "counts": _numbers(weight, counts)}
        for rule, weight, found_by, counts in islice(_listed(context, served, config), MOST_IN_ONE_TRANSACTION + 1)
    ]
    if len(rules) > MOST_IN_ONE_TRANSACTION:
        raise InputError(f"One run takes at most {MOST_IN_ONE_TRANSACTION:,} rules. Lower 'topK', or name 'types'.")
    batches, owner = Batches(context.database, context.progress, False), ownership.owner_of(context, served)
    scope = {"user": owner.aliases(), "model": [served.name]} | ({"types": config.types} if config.types else {})
    with new_run(batches, stored.KIND, served.name, scope, ownership.caller_of(context)) as run:
        replaced = stored.replace_rules(run, owner, served.name, config.types, rules)
    return [{"run": run.id, "model": served.name, "rulesWritten": run.written, "rulesReplaced": replaced}]


def _listed(context: Context, served: Served, config: RuleOptions) -> Iterator[_Listed]:
    graph = served.snapshot.graph
    for type_ in [type_of(graph.relation(name)) for name in sorted(set(config.types or graph.types))]:
        yield from islice(_passing(context, served, type_, config), config.top_k)


def _passing(context: Context, served: Served, type_: int, config: RuleOptions) -> Iterator[_Listed]:
    """The type's rules that meet the thresholds, heaviest first. Each is counted only when its turn comes."""
    rule_set = served.predictor.rule_set
    if rule_set is None:
        raise InputError(f"The model '{served.name}' has no rules.")
    for rule, weight, found_by in rule_set.rules(type_):
        context.progress.check()
        counts = rule_set.count(rule, _SCREENING_EFFORT)
        if counts.body_is_sampled:
            if counts.confidence < config.min_confidence / 10:
                continue
            counts = rule_set.count(rule)
        if counts.support >= config.min_support and counts.confidence >= config.min_confidence:
            yield _Listed(rule, weight, found_by, counts)


def _numbers(weight: float, counts: RuleCounts) -> Row:
    return {
        "support": counts.support,
        "confidence": counts.confidence,
        "pcaConfidence": counts.pca_confidence,
        "headCoverage": counts.head_coverage,
        "bodyPairs": counts.body_pairs,
        "pcaBodyPairs": counts.pca_body_pairs,
        "headPairs": counts.head_pairs,
        "sampled": counts.body_is_sampled,
        "supportSampled": counts.support_is_sampled,
        "weight": weight,
    }


def _body(served: Served, rule: Rule) -> list[Row]:
    return [{"type": served.snapshot.graph.types[type_of(step)], "inverse": is_backwards(step)} for step in rule.body]
