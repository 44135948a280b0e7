"""The outline of a query: its clauses, projections and subqueries. Expressions stay as tokens, for Neo4j to read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from kgplugin.query.cypher.tokens import Token, Tokens, split, walk

SCORE = "kgScore"
WRITES = "CREATE", "INSERT", "MERGE", "SET", "REMOVE", "DELETE", "DETACH", "NODETACH", "FOREACH"

_CLAUSES = "MATCH", "OPTIONAL", "WITH", "RETURN", "UNWIND", "CALL", "LOAD", "FINISH", "UNION", "USE", *WRITES
_PAGING = "ORDER", "SKIP", "OFFSET", "LIMIT"
_BEFORE_OPERAND = {"BY", "CASE", "WHEN", "THEN", "ELSE", "CONTAINS", "YIELD", "CSV", "MATCH", "UNWIND", "WITH"}
_AGGREGATES = {"COUNT", "SUM", "AVG", "MIN", "MAX", "COLLECT", "STDEV", "STDEVP", "PERCENTILECONT", "PERCENTILEDISC"}


class Unguessable(Exception):
    """A part of a query that must run on stored facts. The message says why."""


@dataclass(frozen=True)
class Clause:
    keyword: str  # such as OPTIONAL MATCH; ORDER for sorting or paging on its own; empty where it is not known
    body: Tokens  # without the keyword
    tokens: Tokens


@dataclass(frozen=True)
class Item:
    expression: Tokens
    alias: Token | None

    @property
    def name(self) -> str:
        if self.alias:
            return self.alias.name
        return self.expression[0].name if is_variable(self.expression) else source(self.expression)


@dataclass(frozen=True)
class Projection:
    """The body of a WITH or RETURN."""

    distinct: bool
    star: bool
    items: list[Item]
    paging: Tokens  # ORDER BY, SKIP and LIMIT
    where: Tokens

    @classmethod
    def of(cls, clause: Clause) -> "Projection":
        body, where = cut_at(clause.body, "WHERE")
        if clause.keyword == "ORDER":
            return cls(False, True, [], body, where)
        distinct = len(body) > 1 and word(body[0]) == "DISTINCT"
        end = next((at for at in range(1, len(body)) if _starts_paging(body, at)), len(body))
        runs = split(body[distinct:end], ",")
        star = len(runs[0]) == 1 and runs[0][0].matches("*")
        items = [
            Item(run[:-2], run[-1]) if len(run) > 2 and word(run[-2]) == "AS" else Item(run, None)
            for run in runs[star:]
        ]
        return cls(distinct, star, items, body[end:], where)

    @property
    def aggregates(self) -> bool:
        return any(_aggregates(item.expression) for item in self.items)

    @property
    def ordered(self) -> bool:
        return bool(self.paging) and self.paging[0].matches("ORDER")

    @property
    def limits(self) -> Tokens:
        """SKIP and LIMIT."""
        starts = (at for at in range(self.ordered, len(self.paging)) if _starts_paging(self.paging, at))
        return self.paging[next(starts, len(self.paging)) :]


@dataclass(frozen=True)
class Subquery:
    """An expression that matches a pattern. A bare pattern is an EXISTS, and a pattern comprehension a COLLECT."""

    kind: str  # EXISTS, COUNT, COLLECT, SHORTESTPATH or ALLSHORTESTPATHS
    tokens: Tokens
    clauses: list[Clause]


def source(tokens: Tokens) -> str:
    return tokens[0].place.text[tokens[0].place.offset : tokens[-1].end] if tokens else ""


def excerpt(tokens: Tokens) -> str:
    text = " ".join(source(tokens).split())
    return f"`{text if len(text) <= 70 else text[:67] + '...'}`"


def word(token: Token) -> str:
    return token.text.upper() if token.kind == "NAME" else ""


def is_variable(tokens: Tokens) -> bool:
    return len(tokens) == 1 and tokens[0].is_name


def cut_at(tokens: Tokens, mark: str) -> tuple[Tokens, Tokens]:
    """What comes before and after the first such keyword or symbol."""
    at = next((at for at, token in enumerate(tokens[:-1]) if token.matches(mark)), len(tokens))
    return tokens[:at], tokens[at + 1 :]


def mentioned(tokens: Tokens, in_map: bool = False) -> set[str]:
    """At least the variables that the tokens use. A name after a colon is a label or a type, except in a map."""
    names = set()
    for at, token in enumerate(tokens):
        if token.is_name and not (at and tokens[at - 1].matches(*("." if in_map else ".:"))):
            names.add(token.name)
        names |= mentioned(token.children, token.matches("{"))
    return names


def iterated(tokens: Tokens) -> set[str]:
    """At least the variables of list comprehensions, quantifiers and `reduce`."""
    names = set()
    for run, at in walk(tokens):
        if run[at].matches("[") or (at and word(run[at - 1]) in ("ALL", "ANY", "NONE", "SINGLE", "REDUCE")):
            names |= {
                first.name
                for first, second in pairwise(run[at].children)
                if first.is_name and (second.matches("IN") or (second.matches("=") and run[at].matches("(")))
            }
    return names


def conjuncts(tokens: Tokens) -> list[Tokens]:
    tokens = unwrapped(tokens)
    if not tokens or len(split(tokens, "OR")) > 1 or len(split(tokens, "XOR")) > 1:
        return [tokens] if tokens else []
    runs = split(tokens, "AND")
    return runs if len(runs) == 1 else [part for run in runs for part in conjuncts(run)]


def unwrapped(tokens: Tokens) -> Tokens:
    while len(tokens) == 1 and tokens[0].matches("(") and tokens[0].children:
        tokens = tokens[0].children
    return tokens


def clauses_of(tokens: Tokens) -> list[Clause]:
    starts: list[int] = []
    for at, token in enumerate(tokens):
        before = word(tokens[at - 1]) if at and not (at > 1 and tokens[at - 2].matches(".", ":", "AS")) else ""
        if not at:
            starts.append(0)
        elif token.matches(*_CLAUSES):
            if before not in _BEFORE_OPERAND and before != "OPTIONAL":
                starts.append(at)
        elif _starts_paging(tokens, at) and tokens[starts[-1]].matches("MATCH", "OPTIONAL", "UNWIND"):
            starts.append(at)
    return [_clause(tokens[start:stop]) for start, stop in pairwise([*starts, len(tokens)])]


def union_parts(clauses: list[Clause]) -> list[list[Clause]]:
    parts: list[list[Clause]] = [[]]
    for clause in clauses:
        if clause.keyword == "UNION":
            parts.append([])
        else:
            parts[-1].append(clause)
    return parts


def pieces(tokens: Tokens) -> Iterator[Token | Subquery]:
    """An expression's tokens, with each subquery as one piece."""
    at = 0
    while at < len(tokens):
        subquery = subquery_at(tokens, at)
        yield subquery or tokens[at]
        at += len(subquery.tokens) if subquery else 1


def subqueries(tokens: Tokens) -> Iterator[Subquery]:
    """Those of an expression, but not those within them."""
    for piece in pieces(tokens):
        yield from [piece] if isinstance(piece, Subquery) else subqueries(piece.children)


def arrow_end(tokens: Tokens, at: int) -> int | None:
    """Where the relationship pattern that starts here ends, if one does."""
    for mark, required in ("<", False), ("-", True), ("[", False), ("-", True), (">", False):
        if at < len(tokens) and tokens[at].matches(mark):
            at += 1
        elif required:
            return None
    return at


def has_relationship(tokens: Tokens) -> bool:
    return any(run[at].matches("(") and arrow_end(run, at + 1) for run, at in walk(tokens))


def calls_a_procedure(tokens: Tokens) -> bool:
    return any(at and run[at].is_name and word(run[at - 1]) == "CALL" for run, at in walk(tokens))


def _clause(tokens: Tokens) -> Clause:
    if tokens[0].matches(*_PAGING):
        return Clause("ORDER", tokens, tokens)
    size = 2 if tokens[0].matches("OPTIONAL") else int(tokens[0].matches(*_CLAUSES))
    return Clause(" ".join(map(word, tokens[:size])), tokens[size:], tokens)


def _starts_paging(tokens: Tokens, at: int) -> bool:
    if at + 1 == len(tokens) or not tokens[at].matches(*_PAGING) or (at and tokens[at - 1].matches("BY", "THEN")):
        return False
    return not tokens[at].matches("ORDER") or word(tokens[at + 1]) == "BY"


def _aggregates(tokens: Tokens) -> bool:
    for at, token in enumerate(tokens):
        if token.matches("(") and at and tokens[at - 1].is_name:
            in_namespace = at > 2 and tokens[at - 2].matches(".")
            if word(tokens[at - 3]) == "AGG" if in_namespace else tokens[at - 1].name.upper() in _AGGREGATES:
                return True
    return any(isinstance(piece, Token) and _aggregates(piece.children) for piece in pieces(tokens))


def _chain_end(tokens: Tokens, at: int) -> int | None:
    """Where the nodes and relationships that start here end, if there is a relationship."""
    end = None
    while at < len(tokens) and tokens[at].matches("(") and (after := arrow_end(tokens, at + 1)):
        if after == len(tokens) or not tokens[after].matches("("):
            break
        at, end = after, after + 1
    return end


def subquery_at(tokens: Tokens, at: int) -> Subquery | None:
    first, name = tokens[at], word(tokens[at])
    if end := _chain_end(tokens, at):
        return Subquery("EXISTS", tokens[at:end], [_matching(tokens[at:end])])
    if first.matches("["):
        return _comprehension(first)
    if at + 1 == len(tokens) or not (inside := tokens[at + 1].children):
        return None
    both = tokens[at : at + 2]
    if name in ("EXISTS", "COUNT", "COLLECT") and both[1].matches("{") and not inside[0].matches("."):
        if inside[0].is_name and (len(inside) == 1 or inside[1].matches(":", ",")):
            return None  # a map projection of a variable with such a name
        return Subquery(name, both, clauses_of(inside) if inside[0].matches(*_CLAUSES) else [_matching(inside)])
    if both[1].matches("(") and _chain_end(inside, 0) == len(inside):
        if name == "EXISTS":
            return Subquery(name, both, [_matching(inside)])
        if name in ("SHORTESTPATH", "ALLSHORTESTPATHS"):
            return Subquery(name, both, [_matching(both)])
    return None


def _comprehension(group: Token) -> Subquery | None:
    inside = group.children
    if not _chain_end(inside, 2 if len(inside) > 2 and inside[1].matches("=") else 0):
        return None
    # The last bar, since a label expression in the condition may have one too.
    if not (bar := max((at for at, token in enumerate(inside) if token.matches("|")), default=0)):
        return None
    return Subquery("COLLECT", [group], [_matching(inside[:bar]), Clause("RETURN", *[inside[bar + 1 :]] * 2)])


def _matching(tokens: Tokens) -> Clause:
    return Clause("MATCH", tokens, tokens)
