"""kg.query, kg.query.batch and kg.count."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kgplugin.errors import InputError
from kgplugin.logic.program import Batch
from kgplugin.matching.solutions import Solution, solve
from kgplugin.options import Count, Share
from kgplugin.progress import Progress
from kgplugin.query.answers import Answer
from kgplugin.query.cypher.parser import parse
from kgplugin.runtime.context import Context
from kgplugin.runtime.patterns import PatternOptions, PatternRunner, Question
from kgplugin.store.database import Row

MAX_BATCH = 100_000
_MEMBERSHIPS_AT_ONCE = 2**25


class QueryOptions(PatternOptions, kw_only=True):
    top_k: Count = 10
    min_score: Share = 0.0
    include_known: bool = True


def query(context: Context, pattern: str, config: QueryOptions) -> list[Row]:
    """The stored answers of a Cypher pattern, then the likeliest missing ones.

    With a notice and no answers, a call that yields `notice` gets one row with a null node.
    """
    parsed = parse(pattern)
    runner = PatternRunner(context, config, guesses=config.top_k > 0)
    question = runner.plan(parsed, config.params, Batch())
    [solution] = solve(runner, [question])
    if not (rows := _rows(runner, question, solution, config)):
        question.require_anchors()
    return rows or _notice_rows(solution)


def batch(context: Context, pattern: object, items: object, config: QueryOptions) -> list[Row]:
    """kg.query for each map of parameters in `items`, with shared subqueries computed once.

    `pattern` may also be a list of patterns: one for each item, or with no items at all. An item with a notice and no
    answers gets one row with a null node.
    """
    queries = _pair_up(pattern, items)
    runner = PatternRunner(context, config, guesses=config.top_k > 0)
    rows: list[Row] = []
    for questions in _planned_in_parts(runner, queries, config.params, context.progress):
        for (index, question), solution in zip(questions.items(), solve(runner, [*questions.values()]), strict=True):
            context.progress.check()
            answers = _rows(runner, question, solution, config) or _notice_rows(solution)
            rows += ({"index": index, "item": queries[index][1], **answer} for answer in answers)
    return rows


def count(context: Context, pattern: str, config: PatternOptions) -> list[Row]:
    """How many answers of a pattern are stored, and how many the complete graph is expected to have.

    `low` and `high` are the ends of a 90% interval.
    """
    parsed = parse(pattern)
    runner = PatternRunner(context, config)
    question = runner.plan(parsed, config.params, Batch())
    [solution] = solve(runner, [question])
    known, counted = solution.count()
    if not counted.expected:
        question.require_anchors()
    most = runner.graph.num_entities if question.limit is None else question.limit
    estimates = {
        name: float(min(value, most)) for name, value in zip(("estimated", "low", "high"), counted, strict=True)
    }
    return [{"known": min(known, most), **estimates, "notice": solution.notice}]


def _rows(runner: PatternRunner, question: Question, solution: Solution, config: QueryOptions) -> list[Row]:
    best = solution.best(config.top_k, config.min_score, question.limit if config.include_known else 0)
    return [runner.row(answer) | {"notice": solution.notice} for answer in best[: question.limit]]


def _notice_rows(solution: Solution) -> list[Row]:
    return [dict.fromkeys(("node", *Answer._fields[1:])) | {"notice": solution.notice}] if solution.notice else []


def _pair_up(pattern: object, items: object) -> list[tuple[str, dict[str, Any]]]:
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise InputError("'items' must be a list of maps, each with one query's parameters: [{name: 'Ada'}, ...].")
    patterns: list[Any] = pattern if isinstance(pattern, list) else [pattern] * len(items)
    if not all(isinstance(text, str) for text in patterns):
        raise InputError("'pattern' must be text, or a list of texts.")
    if items and len(items) != len(patterns):
        raise InputError(f"There are {len(patterns):,} patterns but {len(items):,} items.")
    if len(patterns) > MAX_BATCH:
        raise InputError(f"A batch may hold {MAX_BATCH:,} queries, not {len(patterns):,}.")
    return list(zip(patterns, items or [{}] * len(patterns), strict=True))


def _planned_in_parts(
    runner: PatternRunner, queries: Sequence[tuple[str, dict[str, Any]]], shared: Mapping[str, Any], progress: Progress
) -> Iterator[dict[int, Question]]:
    """As many questions at a time as fit a bounded amount of memory, by their index."""
    part, questions = Batch(), {}
    for index, (pattern, params) in enumerate(queries):
        progress.check()
        try:
            questions[index] = runner.plan(parse(pattern), {**shared, **params}, part)
        except InputError as error:
            raise InputError(f"Query {index} of the batch: {error}") from None
        if len(part.subqueries) * runner.graph.num_entities > _MEMBERSHIPS_AT_ONCE or index == len(queries) - 1:
            yield questions
            part, questions = Batch(), {}
