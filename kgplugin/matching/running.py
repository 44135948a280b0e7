"""Runs a query with guesses and scores its rows. Whatever cannot be run that way runs on stored facts, and says so."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from math import prod
from typing import Any

from kgplugin.errors import DatabaseError, InputError
from kgplugin.matching import guessed, lineage
from kgplugin.matching.blocks import COUNTED, LEAST, TOP_K, Need
from kgplugin.matching.guessing import NEGLIGIBLE, Effort, Guesser
from kgplugin.matching.lineage import TRUE, Formula
from kgplugin.matching.rewriting import WHAT_COUNTED, WHY, Policy, Rewriter, Rewritten
from kgplugin.matching.search import MOST_MATCHES, Search
from kgplugin.matching.stored import Facts, StoredText
from kgplugin.matching.syntax import (
    SCORE,
    Clause,
    Projection,
    Unguessable,
    clauses_of,
    cut_at,
    has_relationship,
    mentioned,
    subqueries,
    union_parts,
    word,
)
from kgplugin.progress import Progress
from kgplugin.query.cypher.tokens import Tokens, tokenize
from kgplugin.runtime.lookup import Lookup
from kgplugin.store.database import Row
from kgplugin.store.reserved import PREFIX

DEFAULT_TOP_K = 10
LIKELY = 0.5

_BREADTHS = 1, 4
_SMALLEST = 1e-300  # a least score that still leaves out the impossible
_CUT_SHORT = "The search was cut short, so guessed matches{} may be missing{}. {}"


@dataclass(frozen=True)
class Result:
    """A row of the query."""

    values: Row
    why: Formula = TRUE
    counted: Formula = TRUE  # the guesses that its aggregates counted

    @property
    def formula(self) -> Formula:
        return lineage.conjunction([self.why, self.counted])


@dataclass(frozen=True)
class Scored:
    values: Row
    score: float = 1.0
    known: bool = True
    formula: Formula = TRUE


class Match:
    """One query in one call."""

    def __init__(
        self, lookup: Lookup, guesser: Guesser, progress: Progress, cypher: str, params: Mapping[str, Any]
    ) -> None:
        tokens = tokenize(cypher)
        self._tokens = tokens = tokens[:-1] if tokens and tokens[-1].matches(";") else tokens
        if not tokens:
            raise InputError("The query is empty.")
        self._lookup, self._clauses = lookup, clauses_of(tokens)
        self._guesser, self._progress = guesser, progress
        self._chance = cache(partial(lineage.probability, chances=guesser.scores))
        self._with_score = SCORE in mentioned(tokens)
        self._stored = StoredText(Facts.of(lookup), params)
        self._text = self._stored.query(self._clauses, self._with_score)
        self.notices: list[str] = []  # of what ran on stored facts
        self.limits: list[str] = []  # of a search that was cut short

    def columns(self, rows: Sequence[Scored]) -> list[str]:
        """In the query's order, which a map does not keep."""
        last = self._clauses[-1]
        named = [item.name for item in Projection.of(last).items] if last.keyword == "RETURN" else []
        found = rows[0].values if rows else named
        return sorted(name for name in found if name not in named) + [name for name in named if name in found]

    def stored_rows(self) -> list[Scored]:
        """As Neo4j gives them."""
        return list(map(Scored, self._read(self._text)))

    def rows(self, top_k: int | None, min_score: float | None) -> list[Scored]:
        # With nothing to guess, the engine's joins are worth using for a single pattern only.
        single = len(self._clauses) == 2 and not any(subqueries(cut_at(self._clauses[0].body, "WHERE")[1]))
        if not has_relationship(self._tokens) or (top_k == 0 and not single):
            return self.stored_rows()
        # Only a query that Neo4j accepts is rewritten.
        self._lookup.remembered(("valid", _shape(self._tokens)), lambda: self._read(f"EXPLAIN {self._text}"))
        parts, guesser = union_parts(self._clauses), self._guesser
        distinct = any(clause.keyword == "UNION" and "ALL" not in map(word, clause.body) for clause in self._clauses)
        try:
            together = [result for part in parts for result in self._part(part, distinct, top_k, min_score)]
        except (Unguessable, DatabaseError) as reason:
            rows = self.stored_rows()
            why = reason if isinstance(reason, Unguessable) else f"with guesses, Neo4j said: {_first_line(reason)}"
            self.limits = []
            self.notices = [f"The query ran on stored facts only: {why}."]
            return rows
        self.notices += guesser.notices
        together = _merged(together) if distinct else together
        rows = [row for result in together if (row := _scored(result, self._chance, min_score or 0.0))]
        if not any(projection.ordered for part in parts for projection in _projections(part)):
            rows.sort(key=lambda row: (not row.known, -row.score))
            if len(parts) > 1 and all(result.counted == TRUE for result in together):
                del rows[sum(row.known for row in rows) + (DEFAULT_TOP_K if top_k is None else top_k) :]
        return rows

    def _part(self, clauses: list[Clause], distinct: bool, top_k: int | None, min_score: float | None) -> list[Result]:
        projections, guesser = _projections(clauses), self._guesser
        aggregates = any(projection.aggregates for projection in projections)
        crisp = aggregates and not self._with_score
        policy = Policy(aggregates, crisp, top_k is not None or not aggregates, self._with_score, distinct)
        least = min_score if min_score is not None else LIKELY if crisp else 0.0
        counted = min_score if min_score is not None else LIKELY
        effort = Effort(DEFAULT_TOP_K if top_k is None else top_k, least, counted if crisp or not aggregates else least)
        thresholds = {
            LEAST: max(least, _SMALLEST),
            COUNTED: max(counted, _SMALLEST),
            TOP_K: effort.top_k if policy.capped else MOST_MATCHES,
        }
        limited = any(projection.limits for projection in projections)
        for breadth in _BREADTHS:
            guesser.left_out = dict.fromkeys(Need, 0.0)
            parameters = self._stored.parameters | thresholds
            search = Search(self._lookup, guesser, self._progress, replace(effort, breadth=breadth), parameters)
            query = Rewriter(self._stored.anew(), policy, clauses, search).rewrite()
            if query.searched:
                rows = search.read(query.text)
                results = [_result(row, guesser) for row in (_chosen(rows, effort.top_k) if query.unchosen else rows)]
            else:
                results = [Result(row) for row in self._read(self._stored.query(clauses, self._with_score))]
            new = [result.why for result in results if not lineage.holds_without_guesses(result.why)]
            if limited or len(new) >= effort.top_k or guesser.left_out[Need.BEST] <= least:
                break
        self.notices += query.notices
        weakest = LIKELY if limited else least
        if new and (limited or len(new) >= effort.top_k):
            weakest = min(map(self._chance, new))
        if effort.top_k:
            self._tell_of_limits(weakest, effort)
        if query.counts and query.searched and not self._with_score:
            likely = lineage.conjunction(link for link in guesser.links if guesser.scores[link] >= counted)
            results = self._compared_with_stored(results, clauses, query, likely)
        return results

    def _tell_of_limits(self, weakest: float, effort: Effort) -> None:
        left_out = self._guesser.left_out
        if left_out[Need.BEST] > weakest * (1 + 1e-6):
            self.limits.append(_CUT_SHORT.format(_up_to(left_out[Need.BEST]), "", "A larger topK widens it."))
        missed = max(left_out[Need.ALL], left_out[Need.COUNTED] * (left_out[Need.COUNTED] >= effort.counted))
        if missed > NEGLIGIBLE:
            where = " from aggregates, NOT and OPTIONAL MATCH"
            self.limits.append(_CUT_SHORT.format(_up_to(missed), where, "Narrow the query, or raise minScore."))

    def _compared_with_stored(
        self, results: list[Result], clauses: list[Clause], query: Rewritten, likely: Formula
    ) -> list[Result]:
        """An aggregate may count a guess that makes no difference, or miss a row that a guess took away."""
        if not query.counts_what_is_left and all(result.counted == TRUE for result in results):
            return results
        last = clauses[-1]
        dropped = len(Projection.of(last).limits)
        whole = replace(last, body=last.body[: len(last.body) - dropped], tokens=last.tokens[: -dropped or None])
        text = f"{self._stored.query([*clauses[:-1], whole])}\nLIMIT {MOST_MATCHES}"
        stored = Counter(_comparable(row, loosely=True) for row in self._read(text))
        compared = []
        for result in sorted(results, key=lambda result: result.formula != TRUE):
            key, counted = _comparable(result.values, loosely=True), result.counted
            if stored[key] and lineage.holds_without_guesses(result.why):
                stored[key] -= 1
                counted = counted if lineage.holds_without_guesses(counted) else TRUE
            elif query.counts_what_is_left and lineage.holds_without_guesses(result.formula):
                counted = likely
            compared.append((id(result), replace(result, counted=counted)))
        changed = dict(compared)
        return [changed[id(result)] for result in results]

    def _read(self, text: str) -> list[Row]:
        try:
            rows = self._lookup.database.read(text, self._stored.parameters)
        except DatabaseError as error:
            if str(error).startswith("Cannot reach Neo4j"):
                raise
            raise InputError(f"Neo4j cannot run the query: {error}") from None
        hidden = [name for name in rows[0] if name.startswith(f"{PREFIX}Path")] if rows else []
        return [{name: row[name] for name in row if name not in hidden} for row in rows] if hidden else rows


def _projections(clauses: Sequence[Clause]) -> list[Projection]:
    return [Projection.of(clause) for clause in clauses if clause.keyword in ("WITH", "RETURN", "ORDER")]


def _shape(tokens: Tokens, in_hop: bool = False) -> Hashable:
    """Equal for queries that differ only in strings, types and directions, which Neo4j takes or refuses alike."""
    shape: list[Hashable] = []
    for at, token in enumerate(tokens):
        in_hop &= not token.matches("WHERE")
        is_type = in_hop and token.is_name and bool(at) and tokens[at - 1].matches(":", "|")
        if token.children:
            follows_a_dash = token.matches("[") and bool(at) and tokens[at - 1].matches("-")
            shape.append((token.kind, _shape(token.children, follows_a_dash)))
        elif not (token.matches("<", ">") and any(near.matches("-") for near in tokens[max(at - 1, 0) : at + 2])):
            shape.append(None if is_type else token.kind if token.kind == "STRING" else token.text)
    return tuple(shape)


def _chosen(rows: list[Row], top_k: int) -> list[Row]:
    """The stored rows, and the likeliest others."""
    stored, others = ([row for row in rows if all(f["known"] for f in row[WHY]) == known] for known in (True, False))
    others.sort(key=lambda row: -prod(factor["p"] for factor in row[WHY]))
    return stored + others[:top_k]


def _result(row: Row, guesser: Guesser) -> Result:
    why, counted = (lineage.formula_of(row.pop(column), guesser.formula) for column in (WHY, WHAT_COUNTED))
    return Result({name: guessed.shown(value, guesser.describe) for name, value in row.items()}, why, counted)


def _scored(result: Result, chance: Callable[[Formula], float], least: float) -> Scored | None:
    if result.why is TRUE and result.counted is TRUE:
        return Scored(result.values)
    score = own = chance(result.why)
    if not own or own < least:
        return None
    formula = result.formula
    if result.counted != TRUE:
        score = chance(formula)
    return Scored(result.values, score, lineage.holds_without_guesses(formula), formula)


def _merged(results: list[Result]) -> list[Result]:
    equal: dict[Hashable, list[Result]] = {}
    for result in results:
        equal.setdefault(_comparable(result.values), []).append(result)
    return [
        same[0] if len(same) == 1 else Result(same[0].values, lineage.disjunction(result.formula for result in same))
        for same in equal.values()
    ]


def _comparable(value: Any, loosely: bool = False) -> Hashable:
    """`loosely` allows for the order in which an aggregate met its rows."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(item, loosely)) for key, item in value.items())
    if isinstance(value, list):
        items = (_comparable(item, loosely) for item in value)
        return ("list", frozenset(Counter(items).items()) if loosely else tuple(items))
    if isinstance(value, float) and loosely:
        return f"{value:.12g}"
    if type(value) in (int, float) and value == value:
        return value
    return type(value).__name__, getattr(value, "element_id", None) or repr(value)


def _up_to(score: float) -> str:
    return f" with a score of up to {score:.2g}" if score < 1 else ""


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(" (line ")[0].rstrip(".")[:200]
