"""Clauses and predicates. Whatever cannot be answered is refused with its position and a hint."""

from dataclasses import dataclass
from functools import lru_cache

from kgplugin.errors import InputError, unknown
from kgplugin.query.cypher.expressions import find_subpattern, read_condition, starts_path, variables_in
from kgplugin.query.cypher.formula import Absent, AllOf, AnyOf, Branch, Formula, Parameter, Pattern, Variable
from kgplugin.query.cypher.paths import PathReader, Scope
from kgplugin.query.cypher.tokens import Place, Token, Tokens, split, tokenize, walk

MAX_RELATIONSHIPS = 32
MAX_CONDITIONS = 200
_MAX_XORS = 4  # each doubles the formula

_WRITE_HINT = "A pattern only reads. To store its guessed answers, use kg.query.write."
_AFTERWARDS = "Apply it to the rows after the call, or use kg.match."
_REFUSED = dict.fromkeys(
    ("CREATE", "MERGE", "INSERT", "SET", "REMOVE", "DELETE", "DETACH", "NODETACH", "FOREACH", "DROP"), _WRITE_HINT
) | {
    "OPTIONAL": "An optional match does not narrow the answers. Put it after the call, or use kg.match.",
    "UNWIND": "Use 'WHERE n.key IN $list' for one query, or kg.query.batch for one query per item.",
    "ORDER": f"Answers come best first. {_AFTERWARDS}",
    "SKIP": _AFTERWARDS,
    "OFFSET": _AFTERWARDS,
    "CALL": "Call it before kg.query and pass its result as a parameter.",
    "LOAD": "Read the file before kg.query and pass the values as a parameter.",
    "USE": "The pattern runs in the database of the call.",
    "USING": "Remove the planner hint.",
}
_CLAUSES = ("MATCH", "WHERE", "WITH", "RETURN", "LIMIT", *_REFUSED)


@dataclass(frozen=True)
class _Clause:
    keyword: Token
    body: Tokens


@lru_cache(maxsize=256)
def parse(text: str) -> Pattern:
    tokens = tokenize(text)
    if tokens and tokens[-1].matches(";"):
        tokens = tokens[:-1]
    if not tokens:
        raise InputError("The pattern is empty. Give one such as: MATCH (a {name: 'Ada'})-[:KNOWS]->(b) RETURN b")
    _check_size(tokens)
    branches, limit = [], None
    parts = _union_parts(tokens)
    for part in parts:
        clauses = _clauses(part)
        if clauses[-1].keyword.matches("LIMIT"):
            if len(parts) > 1:
                raise clauses[-1].keyword.place.error(
                    "LIMIT on one side of a UNION is not supported", "Put the LIMIT after the call, or use topK."
                )
            limit = _limit(clauses.pop())
        if not clauses or not clauses[-1].keyword.matches("RETURN"):
            _block(clauses, {}, part[0].place)  # a fault in the clauses says more than the missing RETURN
            raise Place(text, part[-1].end).error("Expected RETURN", "End the pattern by returning one node variable.")
        scope: Scope = {}
        formula = _block(clauses[:-1], scope, part[0].place)
        branches.append(Branch(formula, _returned(clauses[-1], scope)))
    return Pattern(tuple(branches), limit)


def _check_size(tokens: Tokens) -> None:
    relationships = conditions = xors = 0
    for siblings, position in walk(tokens):
        token = siblings[position]
        relationships += starts_path(siblings, position)
        conditions += token.matches("AND", "OR", "NOT", "MATCH", "UNION", "EXISTS")
        xors += token.matches("XOR")
        for count, limit, what in (
            (relationships, MAX_RELATIONSHIPS, "relationships"),
            (conditions, MAX_CONDITIONS, "clauses and operators"),
            (xors, _MAX_XORS, "XORs"),
        ):
            if count > limit:
                raise token.place.error(f"The pattern passes the limit of {limit} {what}", "Split it, or use IN $list.")


def _union_parts(tokens: Tokens) -> list[Tokens]:
    """Answers are always distinct, so UNION ALL reads like UNION."""
    first, *others = split(tokens, "UNION")
    return [first, *(part[1:] if len(part) > 1 and part[0].matches("ALL", "DISTINCT") else part for part in others)]


def _clauses(tokens: Tokens) -> list[_Clause]:
    starts = [position for position, token in enumerate(tokens) if token.matches(*_CLAUSES)]
    for token in tokens:
        if token.matches(*_REFUSED):
            name = {"OPTIONAL": "OPTIONAL MATCH", "ORDER": "ORDER BY"}.get(token.keyword, token.keyword)
            raise token.place.error(f"{name} is not supported", _REFUSED[token.keyword])
        if token.matches(";"):
            raise token.place.error("A pattern is one statement", "Join two patterns with UNION.")
    if not starts or starts[0]:
        raise tokens[0].place.error("Expected MATCH", "A pattern reads: MATCH ... WHERE ... RETURN variable.")
    clauses = []
    for start, stop in zip(starts, [*starts[1:], len(tokens)], strict=True):
        if stop == start + 1:
            raise tokens[start].place.error(f"Nothing follows {tokens[start].keyword}")
        clauses.append(_Clause(tokens[start], tokens[start + 1 : stop]))
    return clauses


def _block(clauses: list[_Clause], scope: Scope, place: Place) -> AllOf:
    """MATCH, WHERE and WITH clauses. `scope` ends as the last of them leaves it."""
    paths = PathReader(scope, _predicate)
    parts: list[Formula] = []
    for position, clause in enumerate(clauses):
        if clause.keyword.matches("MATCH"):
            parts += paths.read(clause.body)
        elif clause.keyword.matches("WITH") and position:
            _pass_on(clause, scope)
        elif clause.keyword.matches("WHERE") and position and not clauses[position - 1].keyword.matches("WHERE"):
            parts.append(_predicate(clause.body, scope))
        else:
            raise clause.keyword.place.error(
                f"{clause.keyword.keyword} cannot stand here", "A pattern reads: MATCH ... WHERE ... RETURN ... LIMIT."
            )
    return AllOf(tuple(parts), place, frozenset(paths.declared))


def _items(clause: _Clause) -> list[Tokens]:
    distinct = len(clause.body) > 1 and clause.body[0].matches("DISTINCT")
    return split(clause.body[distinct:], ",")


def _pass_on(clause: _Clause, scope: Scope) -> None:
    items = _items(clause)
    if len(items) == len(items[0]) == 1 and items[0][0].matches("*"):
        return
    kept: Scope = {}
    for item in items:
        if len(item) > 1:
            raise item[0].place.error("WITH may only pass on variables under their own names", _AFTERWARDS)
        kept[item[0].name] = _node_variable(item[0], scope)
    scope.clear()
    scope.update(kept)


def _returned(clause: _Clause, scope: Scope) -> Variable:
    item, *others = _items(clause)
    if others:
        raise others[0][0].place.error("Only one variable can be returned", "Return one node, or use kg.match.")
    if len(item) == 3 and item[1].matches("AS") and item[2].is_name:
        item = item[:1]
    if len(item) > 1 or not item[0].is_name:
        raise item[0].place.error(
            "Only a node variable can be returned",
            "Use kg.match, or read its properties after the call: YIELD node RETURN node.name. kg.count counts.",
        )
    return _node_variable(item[0], scope)


def _node_variable(name: Token, scope: Scope) -> Variable:
    if (variable := scope.get(name.name)) is None:
        nodes = [key for key, value in scope.items() if value]
        raise name.place.error("Expected a node variable", str(unknown("node variable", name.name, nodes)))
    return variable


def _limit(clause: _Clause) -> int | Parameter:
    value, *rest = clause.body
    if not rest and value.kind == "PARAMETER":
        return Parameter(value.name, value.place)
    if rest or not value.text.isdecimal() or len(value.text) > 19:
        raise value.place.error("LIMIT needs a whole number or a parameter")
    return int(value.text)


def _predicate(tokens: Tokens, scope: Scope, negated: bool = False) -> Formula:
    """NOT is pushed inwards. That keeps Cypher's logic of nulls, since Neo4j then negates each condition itself."""
    place = tokens[0].place
    on_one_node = not find_subpattern(tokens) and len(variables_in(tokens, scope)) < 2
    for operator in ("OR", "XOR", "AND"):
        sides = split(tokens, operator)
        if len(sides) == 1:
            continue
        if on_one_node and (operator != "AND" or negated):
            return read_condition(tokens, scope, negated)
        if operator == "XOR":
            left, right = sides[0], tokens[len(sides[0]) + 1 :]
            ways = (
                (_predicate(left, scope, flip), _predicate(right, scope, flip == negated)) for flip in (False, True)
            )
            return AnyOf(tuple(AllOf(way, place) for way in ways), place)
        parts = tuple(_predicate(side, scope, negated) for side in sides)
        return AllOf(parts, place) if (operator == "AND") != negated else AnyOf(parts, place)
    if tokens[0].matches("NOT") and len(tokens) > 1:
        return _predicate(tokens[1:], scope, not negated)
    if len(tokens) == 1 and tokens[0].matches("(") and tokens[0].children:
        return _predicate(tokens[0].children, scope, negated)
    if subpattern := _subpattern(tokens, scope):
        written = " ".join(place.text[place.offset : tokens[-1].end].split())
        return Absent(subpattern, place, written) if negated else subpattern
    return read_condition(tokens, scope, negated)


def _subpattern(tokens: Tokens, scope: Scope) -> Formula | None:
    """A pattern predicate, `exists(pattern)` or `EXISTS { }`."""
    if len(tokens) == 2 and tokens[0].text.upper() == "EXISTS" and tokens[1].children:
        if tokens[1].matches("{"):
            parts = tuple(_subquery(part, scope) for part in _union_parts(tokens[1].children))
            return AnyOf(parts, tokens[0].place) if len(parts) > 1 else parts[0]
        tokens = tokens[1].children
    if not starts_path(tokens):
        return None
    paths = PathReader(dict(scope), _predicate)
    return AllOf(tuple(paths.read(tokens)), tokens[0].place, frozenset(paths.declared))


def _subquery(tokens: Tokens, outer: Scope) -> Formula:
    place, scope = tokens[0].place, dict(outer)
    if not tokens[0].matches(*_CLAUSES):
        tokens = [Token("NAME", place, place.offset, keyword="MATCH"), *tokens]
    clauses = _clauses(tokens)
    for clause in clauses:
        if clause.keyword.matches("WITH"):
            raise clause.keyword.place.error("WITH is not supported inside EXISTS { }", "Use MATCH and WHERE.")
    if clauses[-1].keyword.matches("RETURN") and len(clauses) > 1:
        for item in _items(clauses.pop()):
            if len(item) > 1 and not item[1].matches("AS"):  # an aggregate would return a row even with no match
                raise item[0].place.error("Only a variable or a constant can be returned here", "Remove the RETURN.")
    return _block(clauses, scope, place)
