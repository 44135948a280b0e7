"""Node and relationship patterns."""

from collections.abc import Callable

from kgplugin.query.cypher.expressions import read_expression, read_map
from kgplugin.query.cypher.formula import Condition, Expression, Formula, Link, Variable
from kgplugin.query.cypher.tokens import Place, Token, Tokens, split

MAX_LENGTH = 8
_LENGTH_HINT = f"Give a bounded length of at most {MAX_LENGTH}, such as *1..3."

Scope = dict[str, Variable | None]


class _Cursor:
    """Reads a run of tokens from the left."""

    def __init__(self, tokens: Tokens, end: Place) -> None:
        self.rest = list(tokens)
        self._end = end

    @classmethod
    def inside(cls, group: Token) -> "_Cursor":
        return cls(group.children, Place(group.place.text, group.end - 1))

    @property
    def place(self) -> Place:
        return self.rest[0].place if self.rest else self._end

    def take(self, *symbols: str) -> Token | None:
        return self.rest.pop(0) if self.rest and self.rest[0].matches(*symbols) else None

    def take_name(self) -> Token | None:
        return self.rest.pop(0) if self.rest and self.rest[0].is_name else None

    def take_count(self) -> int | None:
        if not self.rest or not self.rest[0].text.isdecimal():
            return None
        return int(self.rest.pop(0).text[:9])

    def expect(self, symbol: str, what: str, hint: str = "") -> Token:
        if (token := self.take(symbol)) is None:
            raise self.place.error(f"Expected {what}", hint)
        return token

    def finish(self, where: str, hint: str = "") -> None:
        if self.rest:
            raise self.place.error(f"Unexpected '{self.rest[0].text[:20]}' in {where}", hint)


class PathReader:
    """Reads the paths of one clause. New variables join `scope`."""

    def __init__(self, scope: Scope, read_predicate: Callable[[Tokens, Scope], Formula]) -> None:
        self.scope = scope
        self.declared: list[Variable] = []
        self._read_predicate = read_predicate

    def read(self, tokens: Tokens) -> list[Formula]:
        """Comma-separated paths, as the links and conditions that must all hold."""
        parts: list[Formula] = []
        groups: list[tuple[Variable, _Cursor]] = []
        for path in split(tokens, ","):
            if len(path) > 2 and path[0].is_name and path[1].matches("="):
                self._declare_other(path[0])
                path = path[2:]
            cursor = _Cursor(path, Place(path[-1].place.text, path[-1].end))
            groups.append(self._node(cursor))
            while cursor.rest:
                parts.append(self._link(cursor, groups, tokens[0].place))
        # A node's condition may name a variable to its right, so conditions are read once all are declared.
        return parts + [part for variable, inside in groups for part in self._conditions(variable, inside)]

    def _node(self, cursor: _Cursor) -> tuple[Variable, _Cursor]:
        hint = "Path functions and selectors are not supported." if cursor.rest and cursor.rest[0].is_name else ""
        group = cursor.expect("(", "a node such as (n:Label)", hint)
        inside = _Cursor.inside(group)
        if inside.rest and inside.rest[0].matches("("):
            raise group.place.error("A parenthesized path is not supported", "For a repeated hop, use -[:TYPE*1..3]->.")
        nameless = len(inside.rest) > 1 and inside.rest[0].matches("WHERE", "IS") and inside.rest[1].kind == "NAME"
        name = None if nameless else inside.take_name()
        if name and name.name in self.scope:
            if (known := self.scope[name.name]) is None:
                raise name.place.error(f"'{name.name}' is already a relationship or a path")
            return known, inside
        written = name.name if name else " ".join(group.text.split())
        variable = Variable(written if name else None, written, group.place)
        self.declared.append(variable)
        if name:
            self.scope[name.name] = variable
        return variable, inside

    def _conditions(self, variable: Variable, inside: _Cursor) -> list[Formula]:
        parts: list[Formula] = []
        if inside.take(":", "IS"):
            parts += self._labels(variable, inside)
        if properties := inside.take("{"):
            for key, value, used in read_map(properties, self.scope):
                others = frozenset(used) - {variable}
                parts.append(Condition(variable, key.place, value, key=key.name, pins=not used, others=others))
        if where := inside.take("WHERE"):
            if not inside.rest:
                raise where.place.error("WHERE needs a condition")
            return [*parts, self._read_predicate(inside.rest, self.scope)]
        inside.finish("a node pattern", "Write it as (name:Label {key: value}).")
        return parts

    def _labels(self, variable: Variable, inside: _Cursor) -> list[Formula]:
        tokens: list[Token] = []
        while inside.rest and not inside.rest[0].matches("{", "WHERE"):
            tokens.append(inside.rest.pop(0))
        if not tokens or any(token.kind == "PARAMETER" for token in tokens):
            raise (tokens[-1].place if tokens else inside.place).error("Expected a label")
        names, separators = tokens[::2], tokens[1::2]
        if len(tokens) % 2 and all(n.is_name for n in names) and all(s.matches(":", "&") for s in separators):
            return [Condition(variable, name.place, Expression(()), label=name.name) for name in names]
        return [Condition(variable, tokens[0].place, read_expression(tokens), labels=True)]

    def _link(self, cursor: _Cursor, groups: list[tuple[Variable, _Cursor]], clause: Place) -> Link:
        place = cursor.place
        leftwards = cursor.take("<")
        cursor.expect("-", "a relationship such as -[:TYPE]->, a comma or the next clause")
        details = cursor.take("[")
        cursor.expect("-", "'-' to end the relationship")
        rightwards = cursor.take(">")
        types, lengths, properties = self._details(_Cursor.inside(details)) if details else ((), None, ())
        if repeat := cursor.take("+", "*"):
            raise repeat.place.error("A path of unbounded length cannot be answered", _LENGTH_HINT)
        if lengths is None and (quantifier := cursor.take("{")):
            bounds = _Cursor.inside(quantifier)
            lengths = _read_lengths(bounds, ",", default_least=0)
            bounds.finish("a quantifier")
        groups.append(self._node(cursor))
        ends = [groups[-2][0], groups[-1][0]]
        source, target = reversed(ends) if leftwards else ends
        directed = bool(leftwards) != bool(rightwards)
        return Link(source, target, place, directed, types, lengths or range(1, 2), properties, clause)

    def _details(
        self, inside: _Cursor
    ) -> tuple[tuple[tuple[str, Place], ...], range | None, tuple[tuple[str, Expression], ...]]:
        if name := inside.take_name():
            self._declare_other(name)
        types: dict[str, Place] = {}
        more = inside.take(":")
        while more:
            if (type_ := inside.take_name()) is None:
                raise inside.place.error("Expected a relationship type", "List the types as [:A|B].")
            types[type_.name] = type_.place
            if more := inside.take("|"):
                inside.take(":")
        lengths = _read_lengths(inside, "..", default_least=1) if inside.take("*") else None
        group = inside.take("{")
        entries = read_map(group, self.scope) if group else []
        for use in (use for *_, used in entries for use in used.values()):
            raise use.place.error(
                f"A relationship's property cannot be compared with the variable '{use.name}'", "Use kg.match."
            )
        properties = tuple((key.name, value) for key, value, _ in entries)
        inside.finish("a relationship pattern", "Write it as -[:TYPE*1..3 {key: value}]->; each part is optional.")
        return tuple(types.items()), lengths, properties

    def _declare_other(self, name: Token) -> None:
        if name.name in self.scope:
            raise name.place.error(f"'{name.name}' is already in use", "Give each relationship its own name, or none.")
        self.scope[name.name] = None


def _read_lengths(cursor: _Cursor, separator: str, default_least: int) -> range:
    place = cursor.place
    least = cursor.take_count()
    most = cursor.take_count() if cursor.take(separator) else least
    if most is None:
        raise place.error("A path of unbounded length cannot be answered", _LENGTH_HINT)
    lengths = range(default_least if least is None else least, most + 1)
    if most > MAX_LENGTH or not lengths:
        raise place.error(f"The length is {'over the limit' if lengths else 'an empty range'}", _LENGTH_HINT)
    return lengths
