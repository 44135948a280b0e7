"""Runs a query with guesses and scores its rows. Whatever cannot be run that way runs on stored facts, and says so."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kgplugin.errors import DatabaseError, InputError
from kgplugin.matching import guessed, lineage
from kgplugin.matching.blocks import COUNTED, GUESSES, LEAST, TOP_K, Need
from kgplugin.matching.lineage import TRUE, Formula
from kgplugin.matching.rewriting import WHAT_COUNTED, WHY, Policy, Rewriter, Rewritten
from kgplugin.matching.search import MOST_MATCHES, NEGLIGIBLE, Effort, Search
from kgplugin.matching.stored import Facts, StoredText
from kgplugin.matching.syntax import (
    SCORE,
    Clause,
    Projection,
    Unguessable,
    clauses_of,
    has_relationship,
    mentioned,
    union_parts,
    word,
)
from kgplugin.query.cypher.tokens import tokenize
from kgplugin.runtime.lookup import Lookup
from kgplugin.store.database import Row
from kgplugin.store.reserved import PREFIX

DEFAULT_TOP_K = 10
LIKELY = 0.5

_BREADTHS = 1, 8
_SMALLEST = 1e-300  # a least score that still leaves out the impossible
_CUT_SHORT = "The search was cut short, so guessed matches with a score of up to {:.2g} may be missing{}. {}"


@dataclass(frozen=True)
class Result:
    """A row of the query."""

    values: Row
    why: Formula = TRUE
    counted: Formula = TRUE  # the guesses that its aggregates counted

    @property
    def formula(self) -> Formula:
        return lineage.conjunction([self.why, self.counted])


class Match:
    """One query in one call."""

    def __init__(self, lookup: Lookup, cypher: str, params: Mapping[str, Any]) -> None:
        tokens = tokenize(cypher)
        self._tokens = tokens = tokens[:-1] if tokens and tokens[-1].matches(";") else tokens
        if not tokens:
            raise InputError("The query is empty.")
        self._lookup, self._clauses = lookup, clauses_of(tokens)
        self._with_score = SCORE in mentioned(tokens)
        self._stored = StoredText(Facts.of(lookup), params)
        self._text = self._stored.query(self._clauses, self._with_score)
        self.notices: list[str] = []

    def columns(self, rows: Sequence[Row]) -> list[str]:
        """In the query's order, which a map does not keep."""
        last = self._clauses[-1]
        named = [item.name for item in Projection.of(last).items] if last.keyword == "RETURN" else []
        found = rows[0]["row"] if rows else named
        return sorted(name for name in found if name not in named) + [name for name in named if name in found]

    def stored_rows(self) -> list[Row]:
        return [{"row": row, "score": 1.0, "known": True, "guessed": []} for row in self._read(self._text)]

    def rows(self, search: Search, top_k: int | None, min_score: float | None) -> list[Row]:
        if not has_relationship(self._tokens):
            return self.stored_rows()
        # Only a query that Neo4j accepts is rewritten.
        self._lookup.remembered(("valid", self._text), lambda: self._read(f"EXPLAIN {self._text}"))
        parts = union_parts(self._clauses)
        try:
            results = [self._part(search, part, top_k, min_score) for part in parts]
        except (Unguessable, DatabaseError) as reason:
            rows = self.stored_rows()
            why = reason if isinstance(reason, Unguessable) else f"with guesses, Neo4j said: {_first_line(reason)}"
            self.notices = [f"The query ran on stored facts only: {why}."]
            return rows
        self.notices += search.notices
        together = [result for part in results for result in part]
        if any(clause.keyword == "UNION" and "ALL" not in map(word, clause.body) for clause in self._clauses):
            together = _merged(together)
        rows = [row for result in together if (row := _scored(result, search, min_score or 0.0))]
        projections = [projection for part in parts for projection in _projections(part)]
        if not any(projection.ordered for projection in projections):
            rows.sort(key=lambda row: (not row["known"], -row["score"]))
            if len(parts) > 1 and all(result.counted == TRUE for result in together):
                del rows[sum(row["known"] for row in rows) + (top_k or DEFAULT_TOP_K) :]
        return rows

    def _part(self, search: Search, clauses: list[Clause], top_k: int | None, min_score: float | None) -> list[Result]:
        projections, graph = _projections(clauses), self._lookup.graph
        aggregates = any(projection.aggregates for projection in projections)
        crisp = aggregates and not self._with_score
        shared = [label for label, bearers in graph.labels.items() if len(bearers) == graph.num_entities]
        policy = Policy(aggregates, crisp, top_k is not None or not aggregates, self._with_score, shared)
        query = Rewriter(self._stored, policy, clauses).rewrite()
        self.notices += query.notices
        least = min_score if min_score is not None else LIKELY if crisp else 0.0
        counted = min_score if min_score is not None else LIKELY
        effort = Effort(top_k or DEFAULT_TOP_K, least, counted if crisp or not aggregates else least)
        parameters = self._stored.parameters | {
            LEAST: max(least, _SMALLEST),
            COUNTED: max(counted, _SMALLEST),
            TOP_K: effort.top_k if policy.capped else MOST_MATCHES,
        }
        limited = any(projection.limits for projection in projections)
        for breadth in _BREADTHS:
            guesses = search.run(query.steps, parameters, replace(effort, breadth=breadth))
            if any(guesses.values()):
                rows = self._lookup.database.read(query.text, parameters | {GUESSES: guesses})
                results = [_result(row, search) for row in rows]
            else:
                results = [Result(row) for row in self._read(self._stored.query(clauses, self._with_score))]
            new = [result.why for result in results if not lineage.holds_without_guesses(result.why)]
            if limited or len(new) >= effort.top_k or search.left_out[Need.BEST] <= least:
                break
        weakest = LIKELY if limited else least
        if new and (limited or len(new) >= effort.top_k):
            weakest = min(lineage.probability(why, search.scores) for why in new)
        self._tell_of_limits(search, weakest, effort)
        if query.counts and any(guesses.values()) and not self._with_score:
            used = {entry[1] for step in guesses.values() for entries in step.values() for entry in entries}
            likely = lineage.conjunction(link for link in used if search.scores[link] >= counted)
            results = self._compared_with_stored(results, clauses, query, likely)
        return results

    def _tell_of_limits(self, search: Search, weakest: float, effort: Effort) -> None:
        left_out = search.left_out
        if left_out[Need.BEST] > weakest * (1 + 1e-6):
            self.notices.append(_CUT_SHORT.format(left_out[Need.BEST], "", "A larger topK widens it."))
        missed = max(left_out[Need.ALL], left_out[Need.COUNTED] * (left_out[Need.COUNTED] >= effort.counted))
        if missed > NEGLIGIBLE:
            where = " from aggregates, NOT and OPTIONAL MATCH"
            self.notices.append(_CUT_SHORT.format(missed, where, "Narrow the query, or raise minScore."))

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


def _result(row: Row, search: Search) -> Result:
    why, counted = lineage.formula_of(row.pop(WHY)), lineage.formula_of(row.pop(WHAT_COUNTED))
    return Result({name: guessed.shown(value, search.describe) for name, value in row.items()}, why, counted)


def _scored(result: Result, search: Search, least: float) -> Row | None:
    formula = result.formula
    if formula == TRUE:
        return {"row": result.values, "score": 1.0, "known": True, "guessed": []}
    score = own = lineage.probability(result.why, search.scores)
    if not own or own < least:
        return None
    if result.counted != TRUE:
        score = lineage.probability(formula, search.scores)
    links = sorted(lineage.supporting(formula), key=lambda link: (-search.scores[link], link))
    known = lineage.holds_without_guesses(formula)
    return {"row": result.values, "score": score, "known": known, "guessed": list(map(search.describe, links))}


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


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].partition(" (line ")[0].rstrip(".")[:200]
