"""Rewrites a query to run over stored and guessed relationships, with the lineage of each row.

A MATCH becomes the union of its stored matches and those that the search finds. Every other clause keeps its text,
and passes the lineage on.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from kgplugin.matching import guessed
from kgplugin.matching.blocks import COUNTED, LEAST, TOP_K, Block, Need, Step
from kgplugin.matching.lineage import any_of, chance, is_known, joined
from kgplugin.matching.patterns import (
    Condition,
    Pattern,
    as_test,
    conditions_of,
    needs_a_property,
    node_variables,
    relationship_variables,
    variables_in,
)
from kgplugin.matching.search import Search
from kgplugin.matching.stored import StoredText, where
from kgplugin.matching.syntax import (
    SCORE,
    Clause,
    Projection,
    Subquery,
    Unguessable,
    clauses_of,
    cut_at,
    excerpt,
    has_relationship,
    is_variable,
    iterated,
    mentioned,
    pieces,
    source,
    subqueries,
    subquery_at,
    unwrapped,
    word,
)
from kgplugin.query.cypher.tokens import Tokens, split, walk
from kgplugin.store.database import quote
from kgplugin.store.reserved import PREFIX

WHY, WHAT_COUNTED = "_kgWhy", "_kgWhatCounted"
_MOST_CHARACTERS = 200_000
_PROJECTIONS = "WITH", "RETURN", "ORDER"


@dataclass(frozen=True)
class Policy:
    aggregates: bool  # the query does, so it needs every likely match
    crisp: bool  # an aggregate takes each guess as true or false
    capped: bool  # topK applies
    with_score: bool
    distinct: bool  # it is one side of a UNION, which drops repeated rows


@dataclass
class Rewritten:
    """One side of a UNION, or a whole query. It also returns the columns `WHY` and `WHAT_COUNTED`."""

    text: str = ""
    searched: bool = False  # it holds matches from the search
    unchosen: bool = False  # topK is still to be applied to its rows
    notices: list[str] = field(default_factory=list)
    negates: bool = False  # a guess can take a row away
    counts: bool = False  # a guess can change a value
    counts_what_is_left: bool = False  # an aggregate comes after either


@dataclass(frozen=True)
class _Rest:
    """What follows a pattern."""

    names: frozenset[str] | None  # at least the variables that it uses; None for all
    merges: bool  # only the distinct values of those matter
    filters: bool


class Rewriter:
    def __init__(self, stored: StoredText, policy: Policy, clauses: Sequence[Clause], search: Search) -> None:
        self._stored, self._policy, self._clauses, self._search = stored, policy, clauses, search
        self._fresh = stored.variable
        tokens = [token for clause in clauses for token in clause.tokens]
        self._nodes, self._relationships = node_variables(tokens), relationship_variables(tokens)
        projections = [self._projection(clause) for clause in clauses if clause.keyword in _PROJECTIONS]
        self._merges = any(projection.distinct for projection in projections)
        self._unordered = not any(projection.paging or projection.aggregates for projection in projections)
        self._limited = False
        self._result = Rewritten()

    def rewrite(self) -> Rewritten:
        if self._clauses[-1].keyword != "RETURN":
            raise Unguessable("it does not end with RETURN")
        block = Block(Need.COUNTED if self._policy.aggregates else Need.BEST)
        for at, clause in enumerate(self._clauses):
            self._clause(block, clause, self._rest(self._clauses[at + 1 :]))
            if len(block.text) > _MOST_CHARACTERS:
                raise Unguessable("it has too many stages")
        self._result.text = block.text
        return self._result

    def _projection(self, clause: Clause) -> Projection:
        projection = Projection.of(clause)
        united = self._policy.distinct and clause is self._clauses[-1] and not projection.paging
        return replace(projection, distinct=True) if united else projection

    def _rest(self, clauses: Sequence[Clause], merges: bool = False) -> _Rest:
        """`merges` is for clauses with no projection among them."""
        names, projections = frozenset[str](), []
        for clause in clauses:
            names |= mentioned(clause.body)
            if clause.keyword in _PROJECTIONS:
                projections.append(last := self._projection(clause))
                if not last.star or last.distinct or last.aggregates:
                    break
        if projections:
            merges = projections[0].distinct and not projections[0].aggregates
        everything = projections and projections[-1].star
        return _Rest(None if everything else names, merges and not self._policy.with_score, len(clauses) != 1)

    def _clause(self, block: Block, clause: Clause, rest: _Rest) -> None:
        if clause.keyword.endswith("MATCH"):
            self._any_match(block, clause, rest)
        elif clause.keyword in _PROJECTIONS:
            self._project(block, self._projection(clause), clause.keyword == "RETURN")
        elif clause.keyword == "UNWIND":
            values = self._hoist(block, clause.body)
            block.add(f"UNWIND {self._text(clause.body, values)}")
            block.bind(clause.body[-1].name)
        elif clause.keyword.endswith("CALL") and not block.outer:
            if has_relationship(clause.tokens) or not any(token.matches("{") for token in clause.body[:2]):
                self._leave_stored(clause.tokens, "what CALL runs is not guessed")
            block.add(self._stored.query([clause]))
            block.bind(*_yielded(clause))
        else:
            raise Unguessable(f"{excerpt(clause.tokens)} cannot be combined with guesses")

    # Patterns

    def _any_match(self, block: Block, clause: Clause, rest: _Rest) -> None:
        tokens, condition = cut_at(clause.body, "WHERE")
        pattern = None
        try:
            pattern = Pattern.of(tokens, self._fresh)
        except Unguessable as reason:
            self._leave_stored(tokens, str(reason))
        names = variables_in(tokens)
        if pattern and {*(hop.variable for hop in pattern.hops), *pattern.derived} & set(block.scope):
            raise Unguessable("it matches a relationship variable a second time")
        if clause.keyword == "MATCH":
            self._match(block, tokens, pattern, condition, rest)
        else:
            inner = block.inner(Need.COUNTED if self._policy.crisp else Need.ALL)
            self._match(inner, tokens, pattern, condition, replace(rest, merges=False))
            self._join_optional(
                block, inner, [name for name in inner.scope if name in names and name not in block.scope]
            )
        self._bind_score(block)

    def _match(self, block: Block, tokens: Tokens, pattern: Pattern | None, condition: Tokens, rest: _Rest) -> None:
        conditions = conditions_of(condition)
        if pattern is None:
            # A condition may steer the search for a shortest path, so it stays in place.
            early = [c for c in conditions if SCORE not in c.names]
            block.add(f"MATCH {self._stored.match(tokens, [self._condition(c) for c in early])}")
            block.bind(*variables_in(tokens))
        else:
            conditions = [c for run in pattern.lifted for c in conditions_of(run)] + conditions
            early = [c for c in conditions if not _is_late(c)]
            if late := [c.names for c in conditions if c not in early]:
                rest = replace(rest, names=None if rest.names is None else rest.names.union(*late), filters=True)
            self._expand(block, tokens, pattern, early, rest)
        self._filter(block, [c for c in conditions if c not in early])

    def _expand(self, block: Block, tokens: Tokens, pattern: Pattern, conditions: list[Condition], rest: _Rest) -> None:
        stored = f"MATCH {self._stored.match(tokens, [self._condition(c) for c in conditions], pattern.lifted)}"
        new = [name for name in dict.fromkeys(variables_in(tokens)) if name not in block.scope]
        used = [name for name in new if rest.names is None or name in rest.names]
        step, seeding, remaining = self._step(block, pattern, [*pattern.conditions, *conditions], used, rest)
        block.anchored = step.anchored
        if not pattern.hops or not ((found := self._search.matches(step)).has_guesses or found.has_stored):
            block.add(stored)
            block.bind(*new)
            return
        table, why = self._fresh("Table"), self._fresh("Why")
        self._search.parameters[table] = found.rows
        columns = "".join(f"{quote(name)}, " for name in used)
        names = {*used, *(name for c in remaining for name in c.names)}
        derived = "".join(f", {value} AS {quote(name)}" for name, value in pattern.derived.items() if name in names)
        searched = (
            f"{seeding}{guessed.unwinding(step, table)}"
            f"WITH *{derived}{where([self._condition(c) for c in remaining])}\n"
            f"RETURN {columns}{guessed.LINEAGE} AS {why}"
        )
        needed = mentioned(tokens).union(*(c.names for c in conditions))
        call = f"CALL ({', '.join(quote(name) for name in block.scope if name in needed)})"
        if found.has_stored:
            block.add(f"{call} {{\n{searched}\n}}")
        else:
            either = f"{stored} RETURN {'DISTINCT ' * step.merges}{columns}[] AS {why}\nUNION ALL\n{searched}"
            block.add(f"{call} {{\n{either}\n}}", f"{stored} WITH *, [] AS {why}")
        block.why.append(why)
        block.bind(*used)
        block.has_new_guesses |= found.has_guesses
        self._result.searched = True

    def _step(
        self, block: Block, pattern: Pattern, conditions: list[Condition], used: list[str], rest: _Rest
    ) -> tuple[Step, str, list[Condition]]:
        """Also the clauses that find its seeds, and the conditions that the search cannot apply."""
        own = {*pattern.nodes, *(hop.variable for hop in pattern.hops)}
        outside = {*block.scope, *pattern.derived} - own
        variables = own | outside
        pinned = {node: [c for c in conditions if c.pins and c.names & own == {node}] for node in pattern.nodes}
        anchors = [node for node in pattern.nodes if pinned[node]]
        seeds, seeding = [node for node in pattern.nodes if node in block.scope], ""
        for node in anchors:  # one that earlier clauses name, as in `UNWIND names AS name MATCH ({name: name})`
            alone = [
                c for c in conditions if c.names & own == {node} and not c.test and not c.names & {*pattern.derived}
            ]
            if node not in seeds and any(c.names & outside for c in pinned[node] if c in alone):
                seeding += f"MATCH ({quote(node)}){where([self._condition(c) for c in alone])}\n"
                conditions = [c for c in conditions if c not in alone]
                seeds.append(node)
        remaining = [c for c in conditions if c.names & outside or not c.names & own]
        applied = [as_test(c, pattern.nodes) for c in conditions if c not in remaining]
        applied = [c if c.test else Condition(c.names & own, self._condition(c), labels=c.labels) for c in applied]
        guessable = {
            hop.variable: self._qualifiers(hop.properties)
            for hop in pattern.hops
            if not any(mentioned(value) & variables for _, value in hop.properties)
            and not any(needs_a_property(c, hop) for c in conditions)
        }
        kept = guessed.with_ends(pattern, pattern.uses({*used, *(name for c in remaining for name in c.names)}))
        probe = block.probe(seeds, seeding) if seeds else ""
        if guessable and "rand(" in probe.lower():
            raise Unguessable("rand() comes before a pattern")
        starts = (item for item in pattern.order(seeds, anchors) if isinstance(item, str))
        step = Step(
            pattern,
            block.need,
            seeds,
            probe,
            anchors,
            anchored=block.anchored and all(start in seeds or start in anchors for start in starts),
            conditions=applied,
            guessable=guessable,
            kept=[name for name in kept if name not in seeds],
            merges=rest.merges,
            adds_up=self._merges or block.outer is not None,
            filtered=rest.filters or bool(remaining) or block.outer is not None,
            unordered=self._unordered and not block.outer and not pattern.derived.keys() & set(used),
        )
        return step, seeding, remaining

    def _qualifiers(self, properties: Sequence[tuple[str, Tokens]]) -> str:
        entries = ", ".join(f"{quote(name)}: {self._text(value)}" for name, value in properties)
        return f"{{{entries}}}" if entries else ""

    def _join_optional(self, block: Block, inner: Block, names: list[str]) -> None:
        """Each match is a row, and so is the lack of one."""
        fields = "".join(f", {quote(name)}: {quote(name)}" for name in names)
        matches, row, why = self._collect(block, inner, fields, self._policy.crisp), *map(self._fresh, ("Row", "Why"))
        if self._policy.crisp:
            rows = f"CASE WHEN size({matches}) = 0 THEN [{{{WHY}: []}}] ELSE {matches} END"
        else:
            rows = f"{matches} + [{{{WHY}: {any_of(_lineages(matches), negated=True)}}}]"
        unpacked = "".join(f", {row}.{quote(name)} AS {quote(name)}" for name in names)
        block.add(f"UNWIND {rows} AS {row} WITH *, {row}.{WHY} AS {why}{unpacked} WHERE {block.matters(why)}")
        (block.counted if self._policy.crisp else block.why).append(why)
        block.bind(*names)
        block.has_new_guesses |= inner.has_new_guesses and not self._policy.crisp
        self._result.negates |= not self._policy.crisp
        self._result.counts |= self._policy.crisp

    # Conditions and subqueries

    def _filter(self, block: Block, conditions: Sequence[Condition]) -> None:
        for condition in sorted(conditions, key=lambda condition: SCORE in condition.names):
            if SCORE in condition.names:
                self._bind_score(block)
            if condition.before or not any(map(_has_hops, subqueries(condition.tokens))):
                values = self._hoist(block, condition.tokens)
                block.add(f"WITH * WHERE {condition.before}{self._text(condition.tokens, values)}{condition.after}")
            else:
                lineage, why = self._lineage(block, condition.tokens, negated=False), self._fresh("Why")
                block.add(f"WITH *, {lineage} AS {why} WHERE {block.matters(why)}")
                block.why.append(why)
                block.has_new_guesses = True

    def _lineage(self, block: Block, tokens: Tokens, negated: bool) -> str:
        """Of the condition being true, or if `negated` of its being false. Null is neither."""
        tokens = unwrapped(tokens)
        if any(map(_has_hops, subqueries(tokens))):
            for operator in "OR", "XOR", "AND":
                if len(runs := split(tokens, operator)) == 1:
                    continue
                if operator == "XOR":
                    break
                parts = [self._lineage(block, run, negated) for run in runs]
                return any_of(f"[{', '.join(parts)}]") if (operator == "OR") != negated else joined(parts)
            else:
                if word(tokens[0]) == "NOT":
                    return self._lineage(block, tokens[1:], not negated)
                whole, *more = pieces(tokens)
                if not more and isinstance(whole, Subquery) and whole.kind == "EXISTS":
                    need = Need.ALL if negated else block.need
                    if matches := self._subquery(block, whole, need, settled=True):
                        self._result.negates |= negated
                        return any_of(_lineages(matches), negated)
                    return any_of(
                        f"CASE WHEN {'NOT ' * negated}{self._stored.expression(tokens)} THEN [[]] ELSE [] END"
                    )
        text = self._text(tokens, self._hoist(block, tokens))
        return any_of(f"CASE WHEN {'NOT ' * negated}({text}) THEN [[]] ELSE [] END")

    def _hoist(self, block: Block, tokens: Tokens, unseen: frozenset[str] = frozenset()) -> dict[str, str]:
        """Works out subqueries that are used as values, by their text. Like aggregates, they count likely guesses."""
        values: dict[str, str] = {}
        for subquery in filter(_has_hops, subqueries(tokens)):
            if (text := source(subquery.tokens)) in values:
                continue
            if mentioned(subquery.tokens) & (unseen | (iterated(tokens) - iterated(subquery.tokens))):
                self._leave_stored(subquery.tokens, "it uses a variable of the expression or clause around it")
            elif matches := self._subquery(block, subquery, Need.COUNTED, settled=False):
                value, counted = self._fresh("Value"), self._fresh("Counted")
                found = {"EXISTS": f"size({matches}) > 0", "COUNT": f"size({matches})"}.get(subquery.kind)
                lineage = _lineages(matches)
                if subquery.kind == "EXISTS":
                    lineage = f"CASE WHEN {found} THEN {any_of(lineage)} ELSE [] END"
                found = found or f"[_kgM IN {matches} | _kgM.value]"
                block.add(f"WITH *, {found} AS {value}, {lineage} AS {counted}")
                block.bind(value)
                block.counted.append(counted)
                values[text], self._result.counts = value, True
        return values

    def _subquery(self, block: Block, subquery: Subquery, need: Need, settled: bool) -> str | None:
        """A variable that lists its matches. With `settled`, one stored match makes guesses needless."""
        clauses = subquery.clauses
        plain = all(c.keyword == "MATCH" and not _has_condition_with_subquery(c.body) for c in clauses)
        inner = block.inner(need, self._stored.expression(subquery.tokens) if settled and plain else "")
        try:
            for at, clause in enumerate(clauses):
                self._clause(inner, clause, self._rest(clauses[at + 1 :], merges=settled))
        except Unguessable as reason:
            self._leave_stored(subquery.tokens, str(reason))
            return None
        value = f", value: {quote(inner.scope[-1])}" if subquery.kind == "COLLECT" else ""
        return self._collect(block, inner, value, likely_only=not settled)

    def _collect(self, block: Block, inner: Block, fields: str, likely_only: bool) -> str:
        matches, why = self._fresh("Matches"), joined(inner.why)
        likely = f"WITH * WHERE {chance(why)} >= ${COUNTED} " * likely_only
        row = f"{{{WHY}: {why}, {WHAT_COUNTED}: [{', '.join(inner.counted)}]{fields}}}"
        block.add(f"WITH *, COLLECT {{ {inner.text}{likely}RETURN {row} }} AS {matches}")
        if inner.counted:
            block.counted.append(counted := self._fresh("Counted"))
            block.add(f"WITH *, [_kgM IN {matches} | _kgM.{WHAT_COUNTED}] AS {counted}")
        return matches

    # Projections

    def _project(self, block: Block, projection: Projection, returns: bool) -> None:
        aggregates, final = projection.aggregates, returns and not block.outer
        if block.outer and (aggregates or projection.paging):
            raise Unguessable("it aggregates, sorts or limits inside a subquery")
        merges, chooses = projection.distinct and not aggregates, bool(aggregates or projection.paging or final)
        kept = sorted(name for name in block.scope if not name.startswith(PREFIX)) if projection.star else []
        kept = [name for name in kept if name not in (item.name for item in projection.items)]
        expressions = [token for item in projection.items for token in item.expression]
        renamed = frozenset(i.name for i in projection.items if i.alias and i.name != source(i.expression))
        if final and len(self._clauses) == 2 and not (aggregates or projection.paging or any(subqueries(expressions))):
            chooses, self._result.unchosen = False, True  # the search has left few guesses, and this is half the work
        if chooses and not merges:
            self._choose(block, aggregates)
        values: dict[str, str] = {}
        for item in projection.items:
            values |= self._hoist(block, item.expression)
        if not all(source(subquery.tokens) in values for subquery in subqueries(projection.paging)):
            values = self._hoist(block, projection.paging, frozenset(block.scope) if aggregates else renamed) | values
        items = {name: quote(name) for name in kept}
        items |= {item.name: self._text(item.expression, values) for item in projection.items}
        if merges:
            used = {*kept, *values.values()} | mentioned([*expressions, *projection.paging, *projection.where])
            self._merge(block, list(items.values()), used)
            if chooses:
                self._choose(block, aggregates)

        names, still_seen = list(items), set() if aggregates or merges else set(block.scope)
        dropped = still_seen - items.keys() - set(block.imported)
        items = {name: quote(name) for name in block.imported} | items
        why, counted = (WHY, WHAT_COUNTED) if final else (self._fresh("Why"), self._fresh("Counted"))
        items[why], items[counted] = joined(block.why), f"[{', '.join(block.counted)}]"
        if aggregates:
            items[why], items[counted] = "[]", f"collect(DISTINCT [{items[why]}, {items[counted]}])"
            self._result.counts_what_is_left |= self._result.negates or self._result.counts or self._limited
            self._result.counts = True
        self._limited |= bool(projection.limits)
        conditions = conditions_of(projection.where)
        late = [c for c in conditions if _is_late(c) and not c.names & dropped]
        columns = ", ".join(f"{text} AS {quote(name)}" for name, text in items.items())
        filters = where([self._condition(c) for c in conditions if c not in late])
        block.add(f"{'RETURN' if final else 'WITH'} {columns} {self._text(projection.paging, values)}{filters}")
        block.scope = [name for name in (block.outer.scope if block.outer else ()) if name not in names] + names
        block.why = [why] if block.why and not aggregates else []
        block.counted = [counted] if block.counted or aggregates else []
        if not returns:
            self._filter(block, late)
            if SCORE not in (item.name for item in projection.items):
                self._bind_score(block)

    def _merge(self, block: Block, keys: list[str], used: set[str]) -> None:
        """DISTINCT: one row stands for its equals, and holds if any of them does."""
        names = [name for name in block.scope if name in used and name not in block.imported]
        row, why, counted = map(self._fresh, ("Row", "Why", "Counted"))
        columns = [*map(quote, block.imported), *(f"{key} AS {self._fresh('Key')}" for key in keys)]
        columns.append(f"min({{{', '.join(f'{quote(name)}: {quote(name)}' for name in names)}}}) AS {row}")
        columns.append(f"{any_of(f'collect(DISTINCT {joined(block.why)})')} AS {why}")
        columns.append(f"collect(DISTINCT [{', '.join(block.counted)}]) AS {counted}")
        if self._result.negates:  # a stored row's score can then rise with its guessed ways
            block.stored = None
        block.add(f"WITH {', '.join(columns)}")
        block.add(f"WITH *{''.join(f', {row}.{quote(name)} AS {quote(name)}' for name in names)}")
        block.scope = [name for name in block.scope if name in names or name in block.imported]
        block.why, block.counted = [why], [counted] if block.counted else []

    def _choose(self, block: Block, aggregates: bool) -> None:
        """Applies minScore and topK. The stored matches come first, and then the likeliest guessed ones."""
        if not block.has_new_guesses:
            return
        why = joined(block.why)
        likely, best_first = f"{chance(why)} >= ${LEAST}", f" ORDER BY {chance(why)} DESC"
        if aggregates and not self._policy.capped:
            block.add(f"WITH * WHERE {likely}")
        else:
            columns = ", ".join(map(quote, [*block.scope, *block.why, *block.counted]))
            block.text = (
                f"CALL () {{\n{block.stored or block.text}WITH * WHERE {is_known(why)} AND {likely} "
                f"RETURN {columns}{best_first * self._result.negates}\nUNION ALL\n"
                f"{block.text}WITH * WHERE NOT {is_known(why)} AND {likely} "
                f"RETURN {columns}{best_first} LIMIT ${TOP_K}\n}}\n"
            )
        block.stored, block.has_new_guesses = block.text, False

    # Text

    def _bind_score(self, block: Block) -> None:
        if self._policy.with_score and not block.outer:
            block.add(f"WITH *, {chance(joined(block.why))} AS {SCORE}")
            block.bind(SCORE)

    def _condition(self, condition: Condition) -> str:
        if not condition.before and condition.names <= self._nodes and (seek := self._stored.by_ids(condition.tokens)):
            return seek
        return f"{condition.before}{self._text(condition.tokens)}{condition.after}"

    def _text(self, tokens: Tokens, values: dict[str, str] | None = None) -> str:
        """`values` has the variables that hold its subqueries."""

        def rewrite(run: Tokens, at: int) -> tuple[str, int] | None:
            token, following = run[at], run[at + 1 :]
            if subquery := subquery_at(run, at):
                if values is None and _has_hops(subquery):
                    self._leave_stored(subquery.tokens, "guesses are not made in this place")
                value = (values or {}).get(source(subquery.tokens))
                return (value, len(subquery.tokens)) if value else None
            if not (following and token.is_name) or (at and run[at - 1].matches(".")):
                return None
            if word(token) in guessed.FIELDS and following[0].matches("("):
                argument = following[0].children
                if not (is_variable(argument) and argument[0].name in self._nodes):
                    return guessed.call(word(token), self._stored.expression(argument, rewrite)), 2
            is_key = token.place.text[: token.place.offset].rstrip().endswith(("{", ","))
            tests_type = token.name in self._relationships and following[0].matches(":") and not is_key
            if tests_type and following[1].is_name and not any(after.matches("|", "&") for after in following[2:3]):
                type_ = json.dumps(following[1].name, ensure_ascii=False)
                return f"({guessed.call('TYPE', token.text)} = {type_})", 3
            return None

        return self._stored.expression(tokens, rewrite)

    def _leave_stored(self, tokens: Tokens, reason: str) -> None:
        self._result.notices.append(f"{excerpt(tokens)} ran on stored facts only: {reason}.")


def _has_hops(subquery: Subquery) -> bool:
    return has_relationship(subquery.tokens)


def _has_condition_with_subquery(pattern: Tokens) -> bool:
    return any(run[at].matches("WHERE", "{") and any(subqueries(run[at:])) for run, at in walk(pattern))


def _is_late(condition: Condition) -> bool:
    """Whether it must wait for the whole match."""
    return SCORE in condition.names or any(map(_has_hops, subqueries(condition.tokens)))


def _lineages(matches: str) -> str:
    return f"[_kgM IN {matches} | _kgM.{WHY}]"


def _yielded(call: Clause) -> list[str]:
    if block := next((token for token in call.body[:2] if token.matches("{")), None):
        projection = Projection.of(clauses_of(block.children)[-1])
        if projection.star:
            raise Unguessable("a subquery ends with RETURN *")
        return [item.name for item in projection.items]
    return [run[-1].name for run in split(cut_at(cut_at(call.body, "YIELD")[1], "WHERE")[0], ",") if run]
