"""kg.explain."""

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.relations import oriented, type_of
from kgplugin.logic.program import Batch
from kgplugin.matching.solutions import Solution, solve
from kgplugin.options import Count, Share
from kgplugin.query.answers import Answer
from kgplugin.query.cypher.parser import parse
from kgplugin.query.grounding import Absence, Step, Traversal
from kgplugin.runtime.context import Context
from kgplugin.runtime.evidence import NO_REASONS
from kgplugin.runtime.links import link_columns
from kgplugin.runtime.patterns import PatternOptions, PatternRunner
from kgplugin.runtime.serving import Served
from kgplugin.store.database import RelationshipRef, Row

_BLANK: Row = {
    **dict.fromkeys(("kind", "depth", "variable", "node", "source", "type", "target", "relationship")),
    **dict.fromkeys(("score", "known", "notice", "low", "high", "basis")),
    **NO_REASONS,
}
_COMPARED = 10  # guesses, as in kg.query


class ExplainOptions(PatternOptions, kw_only=True):
    top_k: Count = 5  # stored candidates for each variable, and as many guessed ones
    min_score: Share = 0.0


def explain(context: Context, pattern: str, answer: object, config: ExplainOptions) -> list[Row]:
    """Why a node answers a pattern, hop by hop, and the best candidates for each variable.

    Give the node, its key or its name, or null for the best guess. Rows come as a tree in reading order: the `answer`,
    each `hop` and `absent` part at its `depth`, and then each `candidate`. A guessed hop has its `reasons`.
    """
    parsed = parse(pattern)
    runner = PatternRunner(context, config)
    question = runner.plan(parsed, config.params, Batch())
    [solution] = solve(runner, [question])
    best = solution.best(_COMPARED, most_known=1)
    if answer is None:
        scored = _best_answer(best, solution)
    else:
        entity = runner.lookup.entity(answer)
        scored = next((listed for listed in best if listed.entity == entity), None) or solution.of(entity)
    if not scored.score and not scored.known:
        question.require_anchors()
    rows = [
        runner.row(scored)
        | {"kind": "answer", "depth": 0, "variable": parsed.branches[0].returned.written, "notice": solution.notice}
    ]
    steps = solution.ground(scored.entity)
    guesses = _guess_columns(context, runner.served, steps)
    rows += (_step_row(runner, step) | guesses.get(step, {}) for step in steps)
    for variable, candidates in solution.candidates(config.top_k, config.min_score):
        rows += (
            runner.row(candidate) | {"kind": "candidate", "variable": variable.written} for candidate in candidates
        )
    return [_BLANK | row for row in rows]


def _best_answer(best: list[Answer], solution: Solution) -> Answer:
    if not best:
        raise InputError(f"The pattern has no answer to explain. {solution.notice or ''}".strip())
    return next((answer for answer in best if not answer.known), best[0])


def _guess_columns(context: Context, served: Served, steps: list[Step]) -> dict[Step, Row]:
    guesses = [step for step in steps if isinstance(step, Traversal) and step.statement is None]
    if not guesses:
        return {}
    sources, relations, targets = np.array([(step.source, step.relation, step.target) for step in guesses]).T
    scores, qualifiers = np.array([step.score for step in guesses]), [step.qualifiers for step in guesses]
    columns = link_columns(context.database, served, sources, relations, targets, scores, qualifiers, context.progress)
    return dict(zip(guesses, columns, strict=True))


def _step_row(runner: PatternRunner, step: Step) -> Row:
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
