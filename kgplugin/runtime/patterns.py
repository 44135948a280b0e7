"""What kg.query, kg.count, kg.explain and kg.predict share: their options, and a pattern on its way to beliefs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kgplugin.errors import InputError
from kgplugin.logic.norms import LogicName
from kgplugin.logic.program import Anchor, Batch, Hop
from kgplugin.options import Options
from kgplugin.query.answers import Answer, Answers
from kgplugin.query.cypher.formula import Link, Parameter, Pattern, Variable, blocks
from kgplugin.query.guided import GuidedSets
from kgplugin.query.planner import NotATree, Plan, plan_pattern, relations_of
from kgplugin.runtime.conditions import ConditionEvaluator, parameter_value
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.notices import cannot_use_qualifiers, require_confidences, unlearned, why_no_guesses
from kgplugin.runtime.serving import serve
from kgplugin.store.database import Row


class GuessOptions(Options, kw_only=True):
    model: str | None = None
    any_label: bool = False
    weigh_by_confidence: bool = False
    strict: bool = False  # makes a notice an error


class PatternOptions(GuessOptions, kw_only=True):
    params: dict[str, Any] = {}
    logic: LogicName = "product"
    ignore_qualifiers: bool = False


@dataclass(frozen=True, eq=False)
class Question:
    """A pattern with its parameters filled in."""

    pattern: Pattern
    params: Mapping[str, Any]
    evaluator: ConditionEvaluator
    plan: Plan | None  # none unless it is a tree
    limit: int | None
    unmatched: list[str]  # a notice for each anchor that matches nothing
    notice: str | None  # those, and the anchors from which nothing can be guessed

    def require_anchors(self) -> None:
        """For a result with no rows, where only an error can tell of an anchor that matches nothing."""
        if self.unmatched:
            raise InputError(" ".join(self.unmatched))


_Leaving = tuple[Variable | None, Link, int | None, Hop]  # where a hop starts, and its entity if that is an anchor


class PatternRunner:
    """Answers the patterns of one call with one model."""

    def __init__(self, context: Context, config: PatternOptions, guesses: bool = True) -> None:
        self.served = served = serve(context, config.model)
        self.graph = served.snapshot.graph
        self.lookup = Lookup(context, served.snapshot)
        self.context, self.config, self._guesses = context, config, guesses
        if config.weigh_by_confidence:
            require_confidences(served)
        self.sets = GuidedSets(
            served.scorer if guesses else None,
            self.graph,
            config.logic,
            weighted=config.weigh_by_confidence,
            any_label=config.any_label,
            withheld=self.lookup.withheld(),
            progress=context.progress,
        )

    @property
    def needs_a_tree(self) -> bool:
        """Only the executor of sets knows confidences and other logics."""
        return self.config.weigh_by_confidence or self.config.logic != "product"

    def plan(self, pattern: Pattern, params: Mapping[str, Any], batch: Batch) -> Question:
        refusal = None if self.served.predictor.uses_qualifiers else cannot_use_qualifiers(self.served)
        evaluator = ConditionEvaluator(
            self.lookup, params, refusal, self._guesses and not self.config.ignore_qualifiers
        )
        try:
            plan = plan_pattern(pattern, self.graph, evaluator, batch)
            hops = list(_planned_hops(plan))
        except NotATree:
            if self.needs_a_tree:
                raise
            plan, hops = None, list(self._written_hops(pattern, evaluator))
        returned = [branch.returned for branch in pattern.branches]
        unmatched = [notice for variable, notice in evaluator.unmatched.items() if variable not in returned]
        limits = [*self._barren_anchors(hops), *(n for *_, hop in hops for n in unlearned(self.served, hop))]
        notice = " ".join(dict.fromkeys(unmatched + limits * self._guesses)) or None
        if notice and self.config.strict:
            raise InputError(notice)
        return Question(pattern, params, evaluator, plan, _limit(pattern.limit, params), unmatched, notice)

    def row(self, answer: Answer) -> Row:
        columns = answer._asdict()
        return {"node": self.lookup.node(columns.pop("entity"))} | columns

    def answers(self, batch: Batch, roots: Sequence[int]) -> Answers:
        self.context.progress.check()
        if (size := 8 * len(batch.subqueries) * self.graph.num_entities) > 2**28:
            self.context.require_memory(size, "this pattern")
        return Answers(self.sets, batch, roots)

    def _written_hops(self, pattern: Pattern, evaluator: ConditionEvaluator) -> Iterator[_Leaving]:
        """It checks the names in a pattern that has no plan."""
        for links, tests in (block for branch in pattern.branches for block in blocks(branch.formula)):
            sets = {variable: evaluator.nodes(variable, conditions) for variable, conditions in tests.items()}
            anchors = {v: int(nodes.ids[0]) for v, nodes in sets.items() if len(nodes.ids) == 1 and not nodes.inverted}
            for link in links:
                for start in dict.fromkeys((link.source, link.target)):
                    for relation in relations_of(link, start, self.graph):
                        hop = evaluator.hop(link, relation) if link.properties else Hop(relation)
                        yield start, link, anchors.get(start), hop

    def _barren_anchors(self, hops: Iterable[_Leaving]) -> Iterable[str]:
        reasons: defaultdict[tuple[str, Link], list[str | None]] = defaultdict(list)
        for start, link, anchor, hop in hops if self._guesses else ():
            if start and anchor is not None:
                reason = why_no_guesses(self.served, anchor, hop.relation, self.config.any_label)
                reasons[start.written, link].append(reason)
        return (f"The anchor {written} {why[0]}" for (written, _), why in reasons.items() if all(why))


def _planned_hops(plan: Plan) -> Iterator[_Leaving]:
    for number, (start, link) in plan.links.items():
        hop, (operand,) = plan.batch.subqueries[number]
        if isinstance(hop, Hop):
            anchor = plan.batch.subqueries[operand][0]
            yield start, link, anchor.entity if isinstance(anchor, Anchor) else None, hop


def _limit(limit: int | Parameter | None, params: Mapping[str, Any]) -> int | None:
    if not isinstance(limit, Parameter):
        return limit
    value = parameter_value(limit, params)
    if type(value) is not int or value < 0:
        raise limit.place.error(f"LIMIT needs a whole number, but ${limit.name} is {value!r}")
    return value
