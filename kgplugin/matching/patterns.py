"""The pattern of a MATCH as single hops between node variables, and conditions on those."""

import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

from kgplugin.graph.arrays import Ints, Mask
from kgplugin.matching.joins import SKIPPED
from kgplugin.matching.syntax import (
    SCORE,
    Unguessable,
    arrow_end,
    conjuncts,
    cut_at,
    has_relationship,
    mentioned,
    source,
    word,
)
from kgplugin.query.cypher.tokens import Token, Tokens, split, walk
from kgplugin.store.database import quote
from kgplugin.store.reserved import PREFIX

MOST_HOPS = 12
_COMPARISONS = "=", "<>", "<", ">", "<=", ">=", "=~", "IN", "STARTS", "ENDS", "CONTAINS"


@dataclass(frozen=True)
class Condition:
    """`before`, then the user's tokens, then `after`."""

    names: frozenset[str]  # at least the variables that it uses
    before: str = ""
    tokens: Tokens = ()
    after: str = ""
    pins: bool = False  # it probably leaves few nodes
    labels: tuple[str, ...] = ()  # it says just that its node has these
    test: Callable[[Mapping[str, Ints]], Mask] | None = None  # the same on a table's columns, in place of any text


@dataclass(frozen=True)
class Hop:
    start: str
    variable: str
    end: str
    direction: int  # 1 from start to end, -1 the other way, 0 either
    types: tuple[str, ...]
    excluding: bool  # any type but those
    properties: tuple[tuple[str, Tokens], ...]
    tokens: Tokens
    skippable: bool = False  # one of a variable number: where it is left out, its ends are the same node

    def reversed(self) -> "Hop":
        return replace(self, start=self.end, end=self.start, direction=-self.direction)

    def takes(self, type_: str) -> bool:
        return (type_ in self.types) != self.excluding


@dataclass(frozen=True)
class _Element:
    """What is between a node's or a relationship's brackets."""

    name: str | None = None
    labels: Tokens = ()
    length: Tokens = ()  # from the *
    properties: tuple[tuple[str, Tokens], ...] = ()
    where: Tokens = ()

    @classmethod
    def of(cls, tokens: Tokens) -> "_Element":
        head, where = cut_at(tokens, "WHERE")
        entries = []
        if head and head[-1].matches("{"):
            head, entries = head[:-1], [run for run in split(head[-1].children, ",") if run]
        named = bool(head) and head[0].is_name and not (word(head[0]) == "IS" and len(head) > 1 and head[1].is_name)
        star = next((at for at, token in enumerate(head) if token.matches("*")), len(head))
        properties = tuple((entry[0].name, entry[2:]) for entry in entries)
        return cls(head[0].name if named else None, head[named:star], head[star:], properties, where)


@dataclass
class Pattern:
    fresh: Callable[[str], str]  # makes a variable's name
    nodes: list[str] = field(default_factory=list)
    hops: list[Hop] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    derived: dict[str, str] = field(default_factory=dict)  # paths and lists, as expressions of the hops
    lifted: list[Tokens] = field(default_factory=list)  # conditions within brackets that must wait for the whole match

    @classmethod
    def of(cls, tokens: Tokens, fresh: Callable[[str], str]) -> "Pattern":
        pattern = cls(fresh)
        for path in split(cut_at(tokens, "USING")[0], ","):
            pattern._add_path(path)
        if len(pattern.hops) > MOST_HOPS:
            raise Unguessable(f"it has more than {MOST_HOPS} hops")
        for at, hop in enumerate(pattern.hops):
            for other in pattern.hops[:at]:
                if hop.excluding or other.excluding or set(hop.types) & set(other.types):
                    pattern.conditions.append(_testing(hop.variable, other.variable, _differ))
        return pattern

    def order(self, bound: Collection[str], anchors: Collection[str]) -> list[str | Hop]:
        """Nodes to start at, and hops that each leave a node that is found by then. Cycles close early."""
        steps: list[str | Hop] = []
        found, hops = set[str](), list(self.hops)
        while hops or len(found) < len(self.nodes):
            starts = [node for node in self.nodes if node not in found]
            given = [node for node in starts if node in bound]
            ready = [hop if hop.start in found else hop.reversed() for hop in hops if {hop.start, hop.end} & found]
            if ready and not given:
                hop = min(ready, key=lambda hop: (hop.end not in found, hop.end not in anchors))
                hops = [other for other in hops if other.variable != hop.variable]
                steps.append(hop)
                found.add(hop.end)
            else:
                steps.append(start := (given or [node for node in starts if node in anchors] or starts)[0])
                found.add(start)
        return steps

    def uses(self, names: Collection[str]) -> set[str]:
        """These variables, and those from which the paths and lists among them are made."""
        texts = [text for name, text in self.derived.items() if name in names]
        own = (*self.nodes, *(hop.variable for hop in self.hops))
        return {*names, *(name for name in own if any(quote(name) in text for text in texts))}

    def is_held_without(self, hop: Hop, held: Collection[str]) -> bool:
        """Whether the other hops tie both of its ends to these nodes."""
        reached = set(held)
        others = [{other.start, other.end} for other in self.hops if other.variable != hop.variable]
        for _ in others:
            reached = reached.union(*(ends for ends in others if ends & reached))
        return {hop.start, hop.end} <= reached

    def _add_path(self, tokens: Tokens) -> None:
        named = len(tokens) > 2 and tokens[1].matches("=")
        first = len(self.hops)
        start = self._add_chain(tokens[2:] if named else tokens)
        if named:
            nodes = _unless_skipped((hop.variable, hop.end) for hop in self.hops[first:])
            hops = _unless_skipped((hop.variable, hop.variable) for hop in self.hops[first:])
            self.derived[tokens[0].name] = f"{{_kgNodes: [{quote(start)}] + {nodes}, _kgRelationships: {hops}}}"

    def _add_chain(self, tokens: Tokens) -> str:
        """Returns its first node."""
        if not tokens[0].matches("("):
            raise Unguessable("shortest paths are not guessed")
        first = near = self._add_node(None if _is_group(tokens[0]) else tokens[0])
        at = int(not _is_group(tokens[0]))
        while at < len(tokens):
            end = at + 1 if _is_group(tokens[at]) else arrow_end(tokens, at)
            if not end or (_is_group(tokens[at]) and not any(t.matches("{", "*", "+") for t in tokens[end : end + 1])):
                raise Unguessable("a path in parentheses is guessed only with a quantifier")
            node = end + (not tokens[end].matches("("))
            written = tokens[node] if node < len(tokens) and not _is_group(tokens[node]) else None
            far = self._add_node(written)
            if _is_group(tokens[at]):
                chain, condition = cut_at(tokens[at].children, "WHERE")
                body = Pattern(self.fresh, conditions=conditions_of(condition))
                body._add_chain(chain)
                self._repeat(body, near, far, _bounds((), tokens[end:node]))
            else:
                self._add_relationship(near, far, tokens[at:end], tokens[end:node])
            near, at = far, node + bool(written)
        return first

    def _add_node(self, token: Token | None) -> str:
        element = _Element.of(token.children if token else ())
        name = element.name or self.fresh("Node")
        self.nodes += [name] * (name not in self.nodes)
        if element.labels:
            text, names, marks = f"{quote(name)} {source(element.labels)}", element.labels[1::2], element.labels[::2]
            listed = all(name.is_name for name in names) and all(mark.matches(":", "&") for mark in marks)
            labels = tuple(name.name for name in names) if listed else ()
            self.conditions.append(Condition(frozenset([name]), text, labels=labels))
        self._add_conditions(name, element)
        return name

    def _add_conditions(self, name: str, element: _Element) -> None:
        for key, value in element.properties:
            before = f"{quote(name)}.{quote(key)} = ("
            self.conditions.append(Condition(frozenset({name} | mentioned(value)), before, value, ")", pins=True))
        if has_relationship(element.where) or SCORE in mentioned(element.where):
            self.lifted.append(element.where)
        else:
            self.conditions += conditions_of(element.where)

    def _add_relationship(self, start: str, end: str, arrow: Tokens, quantifier: Tokens) -> None:
        element = _Element.of(next((token.children for token in arrow if token.matches("[")), ()))
        repeats, name = bool(element.length or quantifier), element.name or self.fresh("Hop")
        body = Pattern(self.fresh) if repeats else self
        ends = (body._add_node(None), body._add_node(None)) if repeats else (start, end)
        direction = arrow[-1].matches(">") - arrow[0].matches("<")
        body.hops.append(Hop(ends[0], name, ends[1], direction, *_types(element.labels), element.properties, arrow))
        body._add_conditions(name, element)
        if repeats:
            self._repeat(body, start, end, _bounds(element.length, quantifier))

    def _repeat(self, body: "Pattern", start: str, end: str, bounds: tuple[int, int]) -> None:
        """Adds as many copies of a chain as there can be. Those that a match leaves out are the last ones."""
        nested = body.lifted or any(has_relationship(c.tokens) for c in body.conditions)
        if len(body.nodes) != len(body.hops) + 1 or nested:
            raise Unguessable("a repeated part has a cycle or a subquery")
        (least, most), size = bounds, len(body.hops)
        nodes = [start, *(self.fresh("Node") for _ in range(most * size - 1)), end]
        self.nodes += nodes[1:-1]
        copies = []
        for number in range(most):
            names = dict(zip(body.nodes, nodes[number * size :], strict=False))
            names |= {hop.variable: self.fresh("Hop") for hop in body.hops}
            own = [names[hop.variable] for hop in body.hops]
            copies.append((own[0], names))
            for hop, name in zip(body.hops, own, strict=True):
                near, far = names[hop.start], names[hop.end]
                self.hops.append(replace(hop, start=near, variable=name, end=far, skippable=number >= least))
            for condition in body.conditions:
                used = sorted(condition.names & names.keys())
                each = "".join(f"all({quote(name)} IN [{quote(names[name])}] WHERE " for name in used)
                uses = frozenset({own[0], *(names.get(name, name) for name in condition.names)})
                before, after = (
                    f"{own[0]} IS NULL OR {each}({condition.before}",
                    condition.after + ")" * (len(used) + 1),
                )
                self.conditions.append(Condition(uses, before, condition.tokens, after))
            self.conditions += [
                _testing(*pair, lambda a, b: (a == SKIPPED) == (b == SKIPPED)) for pair in pairwise(own)
            ]
        for (before, _), (after, _) in pairwise(copies[least:]):
            self.conditions.append(_testing(before, after, lambda a, b: (a != SKIPPED) | (b == SKIPPED)))
        for name in copies[0][1]:
            if not name.startswith(PREFIX):
                self.derived[name] = _unless_skipped((first, names[name]) for first, names in copies)


def _testing(first: str, second: str, test: Callable[[Ints, Ints], Mask]) -> Condition:
    return Condition(frozenset([first, second]), test=lambda columns: test(columns[first], columns[second]))


def _differ(first: Ints, second: Ints) -> Mask:
    return (first != second) | (first == SKIPPED)


def as_test(condition: Condition, nodes: Collection[str]) -> Condition:
    """`a <> b` and `a = b` need no Neo4j, nor do they between ids."""
    plain = [
        token.children[0] if token.matches("(") and len(token.children) == 1 else token
        for token in condition.tokens
        if word(token) not in ("ID", "ELEMENTID") or len(condition.tokens) != 5
    ]
    if condition.before or len(plain) != 3 or not plain[1].matches("=", "<>"):
        return condition
    if len(condition.tokens) == 5 and word(condition.tokens[0]) != word(condition.tokens[3]):
        return condition
    if not all(token.is_name and token.name in nodes for token in plain[::2]):
        return condition
    return _testing(plain[0].name, plain[2].name, operator.eq if plain[1].matches("=") else operator.ne)


def _unless_skipped(values: Iterable[tuple[str, str]]) -> str:
    """A list of the second variable of each pair whose first, a relationship, is not null."""
    pairs = ", ".join(f"{{hop: {quote(hop)}, value: {quote(value)}}}" for hop, value in values)
    return f"[_kgX IN [{pairs}] WHERE _kgX.hop IS NOT NULL | _kgX.value]"


def _is_group(token: Token) -> bool:
    """A path in parentheses, and not a node."""
    inside = token.children
    return token.matches("(") and bool(inside) and (inside[0].matches("(") or any(t.matches("=") for t in inside[1:2]))


def conditions_of(tokens: Tokens) -> list[Condition]:
    return [
        Condition(frozenset(mentioned(run)), tokens=run, pins=any(token.matches("=", "IN") for token in run))
        for run in conjuncts(tokens)
    ]


def needs_a_property(condition: Condition, hop: Hop) -> bool:
    """Whether it compares a property that no guess for this hop has."""
    tokens = condition.tokens
    if (
        condition.before
        or len(tokens) < 5
        or not tokens[1].matches(".")
        or not tokens[0].is_name
        or tokens[0].name != hop.variable
    ):
        return False
    compares = tokens[3].matches(*_COMPARISONS) or list(map(word, tokens[3:])) == ["IS", "NOT", "NULL"]
    return compares and tokens[2].name not in dict(hop.properties) and not any(t.matches("OR", "XOR") for t in tokens)


def variables_in(pattern: Tokens) -> list[str]:
    """Those that any pattern binds."""
    head = cut_at(pattern, "WHERE")[0]
    names = [run[0].name for run in split(head, ",") if len(run) > 2 and run[1].matches("=")]
    for at, token in enumerate(head):
        if token.matches("(", "[") and token.children and not (at and head[at - 1].matches(":", "|", "&", "!")):
            if _is_group(token):
                names += variables_in(token.children)
            elif name := _Element.of(token.children).name:
                names.append(name)
    return names


def relationship_variables(tokens: Tokens) -> set[str]:
    """Variables that a whole query uses for relationships."""
    inside = (run[at].children for run, at in walk(tokens) if run[at].matches("[") and at and run[at - 1].matches("-"))
    return {first.name for first, *_ in filter(None, inside) if first.is_name}


def node_variables(tokens: Tokens) -> set[str]:
    """Variables that a whole query clearly uses for nodes."""
    return {
        run[at].children[0].name
        for run, at in walk(tokens)
        if run[at].matches("(")
        and run[at].children
        and (arrow_end(run, at + 1) or (at and run[at - 1].matches("MATCH", ">")))
    }


def _types(tokens: Tokens) -> tuple[tuple[str, ...], bool]:
    """The types that are named, and whether they are those to leave out."""
    marks = "".join("n" if token.is_name else token.text for token in tokens[1:])
    if marks not in ("", "%", "!n") and set(marks.replace("|:", "|").split("|")) != {"n"}:
        raise Unguessable("its type expression is not a list of types")
    return tuple(token.name for token in tokens[1:] if token.is_name), not marks.startswith("n")


def _bounds(length: Tokens, quantifier: Tokens) -> tuple[int, int]:
    numbers = "".join(token.text for token in (quantifier[0].children if quantifier else length[1:]))
    least, ranged, most = numbers.replace("..", ",").partition(",")
    most = most if ranged else least
    if not most.isdecimal() or not (least or "0").isdecimal():
        raise Unguessable("its length has no upper bound")
    bounds = int(least) if least else 0 if quantifier else 1, int(most)
    if not max(bounds[0], 1) <= bounds[1] <= MOST_HOPS:
        raise Unguessable(f"its length is not between 1 and {MOST_HOPS}")
    return bounds
