"""A query's own text, changed only where it could otherwise see more than the facts of the model's graph."""

import copy
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kgplugin.matching.syntax import (
    SCORE,
    WRITES,
    Clause,
    Projection,
    Subquery,
    arrow_end,
    clauses_of,
    cut_at,
    source,
    subquery_at,
    word,
)
from kgplugin.query.cypher.tokens import Token, Tokens, split, walk
from kgplugin.runtime.lookup import Lookup
from kgplugin.store.database import NodeRef, RelationshipRef, quote, replace_within
from kgplugin.store.keys import is_entity
from kgplugin.store.reserved import PREDICTED, PREFIX, is_fact
from kgplugin.verbs import VERBS

_ADMINISTRATION = "DROP", "ALTER", "RENAME", "GRANT", "DENY", "REVOKE", "START", "STOP", "ENABLE", "TERMINATE"
# These change models, projections or jobs, which Neo4j does not count as writing.
_CHANGING_VERBS = re.compile(r"train|(model|graph|job)\.(?!list$).*")
# A name like the plugin's own, or a length that may be zero.
_RESERVED_OR_EMPTY = re.compile(r"\b_[A-Zk]|\*\s*0|\{\s*[0,]|[->)]\s*\*")
_SELECTORS = "ANY", "ALL", "SHORTEST"

# It may give other text for what starts at a position, and how many tokens that replaces.
Rewrite = Callable[[Tokens, int], tuple[str, int] | None]


@dataclass(frozen=True)
class Facts:
    """Conditions that hold for the model's graph only, with `{0}` for a variable. Empty where all would pass."""

    node: str = ""
    relationship: str = ""
    partial: bool = False  # some of the user's own data is left out too
    parameters: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, lookup: Lookup) -> "Facts":
        return lookup.remembered("facts", lambda: cls._read(lookup))

    @classmethod
    def _read(cls, lookup: Lookup) -> "Facts":
        snapshot, projection = lookup.snapshot, lookup.snapshot.projection
        if projection.cypher or projection.around:
            ids = {"_kgNodes": snapshot.node_ids.tolist(), "_kgRelationships": snapshot.relationship_ids.tolist()}
            return cls("id({0}) IN $_kgNodes", "id({0}) IN $_kgRelationships", True, ids)
        [stored] = lookup.database.read("RETURN COUNT { () } AS nodes, COUNT { ()-[]->() } AS relationships")
        node, relationship = is_entity(None, "{0}"), is_fact("{0}")
        node += " AND any(_kgLabel IN labels({0}) WHERE _kgLabel IN $_kgLabels)" if projection.labels else ""
        relationship += " AND type({0}) IN $_kgTypes" if projection.types else ""
        return cls(
            node if stored["nodes"] != snapshot.graph.num_entities else "",
            relationship if stored["relationships"] != snapshot.graph.num_statements else "",
            bool(projection.labels or projection.types),
            {
                name: kinds
                for name, kinds in (("_kgLabels", projection.labels), ("_kgTypes", projection.types))
                if kinds
            },
        )

    def may_stray(self, path: Tokens) -> bool:
        """Whether a path pattern could match anything else. The plugin's own nodes have no relationships."""
        if not (self.node or self.relationship):
            return False
        text = source(path)
        if self.partial or PREDICTED in text or _RESERVED_OR_EMPTY.search(text):
            return True
        arrows = [
            run[at + 1 : end] for run, at in walk(path) if run[at].matches("(") and (end := arrow_end(run, at + 1))
        ]
        if not arrows:
            return bool(self.node) and not _names_a_kind(path[-1])
        return bool(self.relationship) and not all(any(map(_names_a_kind, arrow)) for arrow in arrows)


def _names_a_kind(element: Token) -> bool:
    """Whether a node or relationship pattern lists the labels or types that it takes."""
    head = cut_at(element.children, "WHERE")[0]
    return any(token.matches(":") for token in head) and not any(token.matches("!", "%", "(") for token in head)


class StoredText:
    """Writes parts of a query to run on stored facts."""

    def __init__(self, facts: Facts, params: Mapping[str, Any]) -> None:
        self.facts = facts
        self.parameters = {**params, **facts.parameters}
        self._numbers = itertools.count()
        self._edits = 0
        self._added_variable = False  # to the scope of the clauses being written
        self._entities: dict[str, str] = {}
        self._lists: dict[str, str] = {}  # for a node or a list of them: the parameter with their ids
        for name in filter(lambda name: _holds_entity(params[name]), params):
            self._entities[name] = self._by_id(params[name])
            self._lists[name] = next(reversed(self.parameters))
        self._given = {name: self.parameters.pop(name) for name in self._entities}

    def anew(self) -> "StoredText":
        """One that names its variables from the start, so that Neo4j can use its plan of an earlier try."""
        other = copy.copy(self)
        other._numbers = itertools.count()
        return other

    def by_ids(self, condition: Tokens) -> str | None:
        """`n = $node` or `n IN $nodes` in a form that lets Neo4j seek the nodes."""
        if len(condition) != 3 or condition[2].kind != "PARAMETER" or condition[2].name not in self._given:
            return None
        given = self._given[condition[2].name]
        nodes = given if isinstance(given, list) else [given]
        if not condition[1].matches("IN" if nodes is given else "=") or set(map(type, nodes)) != {NodeRef}:
            return None
        return f"id({condition[0].text}) IN ${self._lists[condition[2].name]}"

    def variable(self, role: str) -> str:
        return f"{PREFIX}{role}{next(self._numbers)}"

    def query(self, clauses: Sequence[Clause], with_score: bool = False) -> str:
        """`with_score` puts the score, which is 1, in scope."""
        if not clauses:
            return ""
        edits, texts, scored = self._edits, [], f"WITH *, 1.0 AS {SCORE}"
        outside, self._added_variable = self._added_variable, False
        for clause in clauses:
            matches = with_score and clause.keyword.endswith("MATCH")
            texts += [scored] * matches + [self.clause(clause)]
            if with_score and clause.keyword == "WITH" and SCORE not in (i.name for i in Projection.of(clause).items):
                texts.append(scored)
        self._added_variable = outside
        unchanged = self._edits == edits and not with_score and clauses[0].body is not clauses[0].tokens
        return source([clauses[0].tokens[0], clauses[-1].tokens[-1]]) if unchanged else "\n".join(texts)

    def clause(self, clause: Clause) -> str:
        _refuse_writing(clause)
        if clause.keyword.endswith("MATCH"):
            pattern, where = cut_at(clause.body, "WHERE")
            return f"{clause.keyword} {self.match(pattern, [self.expression(where)] if where else [])}"
        if clause.keyword in ("WITH", "RETURN"):
            return f"{clause.keyword} {self._projection(clause)}"
        if clause.keyword.endswith("CALL") and (block := next((t for t in clause.body[:2] if t.matches("{")), None)):
            at = clause.tokens.index(block)
            inside = self.query(clauses_of(block.children))
            return f"{source(clause.tokens[:at])} {{ {inside} }} {source(clause.tokens[at + 1 :])}"
        return self.expression(clause.tokens)

    def match(self, pattern: Tokens, conditions: Sequence[str], lifted: Sequence[Tokens] = ()) -> str:
        """What follows MATCH. Of the conditions within its brackets, the `lifted` ones are left out."""
        hints = next((at for at, token in enumerate(pattern) if at and token.matches("USING")), len(pattern))
        paths, guards = zip(*(self._path(path, lifted) for path in split(pattern[:hints], ",")), strict=True)
        return f"{', '.join(paths)} {source(pattern[hints:])}{where([*filter(None, guards), *conditions])}"

    def expression(self, tokens: Tokens, rewrite: Rewrite | None = None) -> str:
        texts: list[str] = []
        at = 0
        while at < len(tokens):
            token, subquery = tokens[at], subquery_at(tokens, at)
            texts.append(token.place.text[tokens[at - 1].end : token.place.offset] if at else "")
            if rewritten := rewrite and rewrite(tokens, at):
                text, size = rewritten
            elif subquery:
                text, size = self._subquery(subquery), len(subquery.tokens)
            else:
                text, size = self._token(token, rewrite), 1
            texts.append(text)
            at += size
        return "".join(texts)

    def _token(self, token: Token, rewrite: Rewrite | None) -> str:
        if token.kind == "PARAMETER" and token.name in self._entities:
            self._edits += 1
            return self._entities[token.name]
        inside = self.expression(token.children, rewrite)
        return token.text if inside == source(token.children) else f"{token.kind}{inside}{token.text[-1]}"

    def _projection(self, clause: Clause) -> str:
        projection = Projection.of(clause)
        if projection.star and (projection.distinct or projection.aggregates) and self._added_variable:
            raise clause.tokens[0].place.error("On this graph, * cannot be grouped", "Name the variables instead.")
        items = ["*"] * projection.star
        for item in projection.items:
            text = self.expression(item.expression)
            items.append(f"{text} AS {quote(item.name)}" if item.alias or text != source(item.expression) else text)
        self._added_variable &= projection.star
        conditions = where([self.expression(projection.where)] if projection.where else [])
        return f"{'DISTINCT ' * projection.distinct}{', '.join(items)} {self.expression(projection.paging)}{conditions}"

    def _subquery(self, subquery: Subquery) -> str:
        edits = self._edits
        if subquery.kind.endswith(("PATH", "PATHS")):
            name, inside = self.variable("Path"), subquery.tokens
            guard = self._guard(name) if self.facts.may_stray(inside) else ""
            text = (
                f"COLLECT {{ MATCH {name} = {self._elements(inside)}{where([guard] if guard else [])} RETURN {name} }}"
            )
            text += "[0]" * (subquery.kind == "SHORTESTPATH")
        else:
            outside = self._added_variable
            text = f"{subquery.kind} {{ {' '.join(map(self.clause, subquery.clauses))} }}"
            self._added_variable = outside
        return text if self._edits > edits else source(subquery.tokens)

    def _path(self, path: Tokens, lifted: Sequence[Tokens]) -> tuple[str, str]:
        """Its text, and a condition for the WHERE."""
        named = len(path) > 2 and path[1].matches("=")
        rest = path[2:] if named else path
        if not self.facts.may_stray(rest):
            return self._elements(path, lifted), ""
        selector = next(at for at, token in enumerate(rest) if token.matches("(")) * (word(rest[0]) in _SELECTORS)
        name = path[0].text if named and not selector else self.variable("Path")
        self._added_variable |= not named or bool(selector)
        if not selector:
            return f"{name} = {self._elements(rest, lifted)}", self._guard(name)
        # A WHERE would come after the choice of the shortest paths.
        chosen = f"({name} = {self._elements(rest[selector:])} WHERE {self._guard(name)})"
        return f"{source(path[: 2 * named + selector])} {chosen}", ""

    def _elements(self, tokens: Tokens, lifted: Sequence[Tokens] = ()) -> str:
        """Nodes, relationships and groups of them, whose conditions and property maps are expressions."""
        pattern, condition = cut_at(tokens, "WHERE")
        texts = []
        for at, token in enumerate(pattern):
            texts.append(token.place.text[pattern[at - 1].end : token.place.offset] if at else "")
            if token.matches("(", "[") and token.children:
                texts.append(f"{token.kind}{self._elements(token.children, lifted)}{token.text[-1]}")
            else:
                texts.append(self.expression([token]))
        return "".join(texts) + (
            f" WHERE {self.expression(condition)}" if condition and condition not in lifted else ""
        )

    def _guard(self, path: str) -> str:
        self._edits += 1
        parts = ("nodes", self.facts.node), ("relationships", self.facts.relationship)
        return " AND ".join(f"all(_kgX IN {part}({path}) WHERE {test.format('_kgX')})" for part, test in parts if test)

    def _by_id(self, value: Any) -> str:
        """Nodes and relationships cannot be sent as parameters, so the query looks them up."""
        if isinstance(value, dict) and _holds_entity(value):
            return "{" + ", ".join(f"{quote(key)}: {self._by_id(item)}" for key, item in value.items()) + "}"
        items = value if isinstance(value, list) else [value]
        kinds, name = set(map(type, items)), self.variable("Parameter")
        if kinds in ({NodeRef}, {RelationshipRef}):
            self.parameters[name] = [item.id for item in items]
            pattern = "(_kgGiven)" if kinds == {NodeRef} else "()-[_kgGiven]->()"
            found = f"COLLECT {{ UNWIND ${name} AS _kgId MATCH {pattern} WHERE id(_kgGiven) = _kgId RETURN _kgGiven }}"
            return found if isinstance(value, list) else f"head({found})"
        if _holds_entity(value):
            return f"[{', '.join(map(self._by_id, value))}]"
        self.parameters[name] = value
        return f"${name}"


def where(conditions: Sequence[str]) -> str:
    return f" WHERE {' AND '.join(f'({condition})' for condition in conditions)}" if conditions else ""


def _holds_entity(value: Any) -> bool:
    found: list[object] = []
    replace_within(value, NodeRef | RelationshipRef, found.append)
    return bool(found)


def _refuse_writing(clause: Clause) -> None:
    """For a clear message. The transaction could not write anyway."""
    first, what = clause.tokens[0], clause.keyword
    if clause.keyword == "USE":
        raise first.place.error("kg.match runs on the model's graph, so it takes no USE")
    if clause.keyword.endswith("CALL"):
        name = "".join(token.name for token in itertools.takewhile(_is_in_name, clause.body))
        verb = VERBS.get(name.removeprefix("kg.")) if name.startswith("kg.") else None
        what = name if verb and (verb.writes or _CHANGING_VERBS.fullmatch(verb.name)) else ""
    elif what not in WRITES:
        what = word(first) if not what and word(first) in _ADMINISTRATION else ""
    if what:
        raise first.place.error(f"kg.match only reads, but {what} writes")


def _is_in_name(token: Token) -> bool:
    return token.matches(".") or (token.is_name and not token.matches("YIELD"))
