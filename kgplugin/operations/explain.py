"""kg.explain."""

from collections.abc import Mapping

from kgplugin.errors import InputError
from kgplugin.graph.relations import oriented, type_of
from kgplugin.logic.program import Batch
from kgplugin.options import Count, Share
from kgplugin.query.answers import score_of, top_answers
from kgplugin.query.cypher.parser import parse
from kgplugin.query.grounding import Absence, Grounder, Traversal
from kgplugin.query.guided import Belief
from kgplugin.runtime.context import Context
from kgplugin.runtime.patterns import PatternOptions, PatternRunner, Question
from kgplugin.store.database import RelationshipRef, Row

_BLANK: Row = dict.fromkeys(
    ("kind", "depth", "variable", "node", "source", "type", "target", "relationship", "score", "known", "notice")
)


class ExplainOptions(PatternOptions, kw_only=True):
    top_k: Count = 5  # stored candidates for each variable, and as many guessed ones
    min_score: Share = 0.0


def explain(context: Context, pattern: str, answer: object, config: ExplainOptions) -> list[Row]:
    """Why a node answers a pattern, hop by hop, and the best candidates for each variable.

    Give the node, its key or its name, or null for the best guess. Rows come as a tree in reading order: the `answer`,
    each `hop` and `absent` part at its `depth`, and then each `candidate`.
    """
    parsed = parse(pattern)
    runner = PatternRunner(context, config)
    question = runner.plan(parsed, config.params, Batch())
    plan = question.plan
    beliefs = runner.believe(plan.batch, [plan.root])
    entity = _best_answer(question, beliefs[plan.root]) if answer is None else runner.lookup.entity(answer)
    score, known = score_of(beliefs[plan.root], entity, config.weigh_by_confidence)
    if not score and not known:
        question.require_anchors()
    node = runner.lookup.node(entity)
    rows = [{"kind": "answer", "depth": 0, "variable": plan.returned[0].written, "node": node, "score": score}]
    rows[0] |= {"known": known, "notice": question.notice}
    rows += (_step_row(runner, step) for step in Grounder(plan, beliefs, runner.sets).ground(entity))
    return [_BLANK | row for row in rows + _candidate_rows(runner, question, beliefs, config)]


def _best_answer(question: Question, belief: Belief) -> int:
    if not (ranked := top_answers(belief, weighted=False, top_k=1, most_known=1)):
        raise InputError(f"The pattern has no answer to explain. {question.notice or ''}".strip())
    return ranked[-1][0]


def _step_row(runner: PatternRunner, step: Traversal | Absence) -> Row:
    node = runner.lookup.node
    row: Row = {"depth": step.depth, "score": step.score}
    if isinstance(step, Absence):
        return row | {"kind": "absent", "node": node(step.entity), "type": step.written, "known": step.known}
    head, tail = oriented(step.relation, step.source, step.target)
    stored = step.statement is not None
    return row | {
        "kind": "hop",
        "variable": step.variable,
        "node": node(step.source),
        "source": node(head),
        "type": runner.graph.types[type_of(step.relation)],
        "target": node(tail),
        "relationship": RelationshipRef(int(runner.served.snapshot.relationship_ids[step.statement]))
        if stored
        else None,
        "known": stored,
    }


def _candidate_rows(
    runner: PatternRunner, question: Question, beliefs: Mapping[int, Belief], config: ExplainOptions
) -> list[Row]:
    """A variable's candidates satisfy the part of the pattern between it and the anchors."""
    plan = question.plan
    variables = {variable: number for variable, number in plan.variables if number in beliefs}
    rows: list[Row] = []
    for variable, number in variables.items():
        ranked = top_answers(beliefs[number], config.weigh_by_confidence, config.top_k, config.min_score, config.top_k)
        shared = {"kind": "candidate", "variable": variable.written}
        rows += (shared | {"node": runner.lookup.node(e), "score": score, "known": known} for e, score, known in ranked)
    return rows
