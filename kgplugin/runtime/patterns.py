"""What kg.query, kg.count, kg.explain and kg.predict share: their options, and a pattern on its way to beliefs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kgplugin.errors import InputError
from kgplugin.logic.norms import LogicName
from kgplugin.logic.program import Anchor, Batch, Hop
from kgplugin.options import Options
from kgplugin.query.answers import Answer, Answers
from kgplugin.query.cypher.formula import Link, Parameter, Pattern
from kgplugin.query.guided import GuidedSets
from kgplugin.query.planner import Plan, plan_pattern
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

    plan: Plan
    limit: int | None
    unmatched: list[str]  # a notice for each anchor that matches nothing
    notice: str | None  # those, and the anchors from which nothing can be guessed

    def require_anchors(self) -> None:
        """For a result with no rows, where only an error can tell of an anchor that matches nothing."""
        if self.unmatched:
            raise InputError(" ".join(self.unmatched))


class PatternRunner:
    """Answers the patterns of one call with one model."""

    def __init__(self, context: Context, config: PatternOptions, guesses: bool = True) -> None:
        self.served = served = serve(context, config.model)
        self.graph = served.snapshot.graph
        self.lookup = Lookup(context, served.snapshot)
        self._context, self._config, self._guesses = context, config, guesses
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

    def plan(self, pattern: Pattern, params: Mapping[str, Any], batch: Batch) -> Question:
        refusal = None if self.served.predictor.uses_qualifiers else cannot_use_qualifiers(self.served)
        evaluator = ConditionEvaluator(
            self.lookup, params, refusal, self._guesses and not self._config.ignore_qualifiers
        )
        plan = plan_pattern(pattern, self.graph, evaluator, batch)
        unmatched = [notice for variable, notice in evaluator.unmatched.items() if variable not in plan.returned]
        limits = [*self._barren_anchors(plan), *self._unlearned(plan)] if self._guesses else []
        notice = " ".join(dict.fromkeys(unmatched + limits)) or None
        if notice and self._config.strict:
            raise InputError(notice)
        return Question(plan, _limit(pattern.limit, params), unmatched, notice)

    def row(self, answer: Answer) -> Row:
        columns = answer._asdict()
        return {"node": self.lookup.node(columns.pop("entity"))} | columns

    def answers(self, batch: Batch, roots: Sequence[int]) -> Answers:
        self._context.progress.check()
        if (size := 8 * len(batch.subqueries) * self.graph.num_entities) > 2**28:
            self._context.require_memory(size, "this pattern")
        return Answers(self.sets, batch, roots)

    def _barren_anchors(self, plan: Plan) -> Iterable[str]:
        reasons: defaultdict[tuple[str, Link], list[str | None]] = defaultdict(list)
        for number, (start, link) in plan.links.items():
            hop, (operand,) = plan.batch.subqueries[number]
            if start and isinstance(hop, Hop) and isinstance(anchor := plan.batch.subqueries[operand][0], Anchor):
                reason = why_no_guesses(self.served, anchor.entity, hop.relation, self._config.any_label)
                reasons[start.written, link].append(reason)
        return (f"The anchor {written} {why[0]}" for (written, _), why in reasons.items() if all(why))

    def _unlearned(self, plan: Plan) -> Iterable[str]:
        for number in plan.links:
            if isinstance(hop := plan.batch.subqueries[number][0], Hop):
                yield from unlearned(self.served, hop)


def _limit(limit: int | Parameter | None, params: Mapping[str, Any]) -> int | None:
    if not isinstance(limit, Parameter):
        return limit
    value = parameter_value(limit, params)
    if type(value) is not int or value < 0:
        raise limit.place.error(f"LIMIT needs a whole number, but ${limit.name} is {value!r}")
    return value
