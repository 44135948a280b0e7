"""Expressions that only Neo4j evaluates. We need to know just which variables and parameters they use."""

from collections.abc import Mapping

from kgplugin.query.cypher.formula import Condition, Expression, Parameter, Variable
from kgplugin.query.cypher.tokens import Token, Tokens, split, walk

# What each name in scope stands for. None is a relationship or a path, which may be named but not used.
Scope = Mapping[str, Variable | None]


def starts_path(tokens: Tokens, position: int = 0) -> bool:
    """Whether a node pattern and a relationship start here."""
    after = list(tokens[position + 1 : position + 4])
    if after and after[0].matches("<"):
        del after[0]
    return tokens[position].matches("(") and len(after) > 1 and after[0].matches("-") and after[1].matches("-", "[")


def find_subpattern(tokens: Tokens) -> Token | None:
    """The first path or subquery at any depth."""
    for siblings, position in walk(tokens):
        token = siblings[position]
        opens_subquery = token.kind == "NAME" and token.text.upper() in ("EXISTS", "COUNT", "COLLECT")
        if starts_path(siblings, position) or (opens_subquery and _followed_by(siblings, position, "{")):
            return token
    return None


def variables_in(tokens: Tokens, scope: Scope) -> dict[Variable, Token]:
    """Each variable that an expression uses, with its first use."""
    found: dict[Variable, Token] = {}
    for token in _operand_names(tokens, in_map=False):
        if token.name in scope:
            if (variable := scope[token.name]) is None:
                raise token.place.error(
                    f"'{token.name}' is a relationship or a path, and only nodes can be tested",
                    "To match a relationship's properties, use a map: -[:TYPE {key: value}]->.",
                )
            found.setdefault(variable, token)
    return found


def read_expression(tokens: Tokens) -> Expression:
    if subpattern := find_subpattern(tokens):
        raise subpattern.place.error(
            "A pattern inside an expression cannot be answered",
            "Use it as a predicate of its own or as EXISTS { }, joined by AND, OR and NOT.",
        )
    text, start = tokens[0].place.text, tokens[0].place.offset
    parts: list[str | Parameter] = []
    calls = False
    for siblings, position in walk(tokens):
        token = siblings[position]
        if token.kind == "PARAMETER":
            parts += text[start : token.place.offset], Parameter(token.name, token.place)
            start = token.end
        elif token.is_name and _followed_by(siblings, position, "("):
            calls |= not token.matches("AND", "OR", "XOR", "NOT", "IN")
    return Expression((*parts, text[start : tokens[-1].end]), repeatable=not calls)


def read_condition(tokens: Tokens, scope: Scope, negated: bool) -> Condition:
    expression = read_expression(tokens)
    variables = variables_in(tokens, scope)
    variable, place = next(iter(variables), None), tokens[0].place
    if others := frozenset(other for other in variables if other is not variable):
        return Condition(variable, place, expression.within("NOT " * negated + "(", ")"), others=others)
    if negated:
        return Condition(variable, place, expression.within("NOT (", ")"))
    pins = variable is not None and any(token.matches("=", "IN") for token in tokens)
    label = node = None
    if len(tokens) == 3 and variable:
        left, operator, right = tokens
        if operator.matches(":") and right.is_name:
            label = right.name
        elif left.is_name and operator.matches("=", "IN") and right.kind == "PARAMETER":
            node = Parameter(right.name, right.place)
        elif left.kind == "PARAMETER" and operator.matches("=") and right.is_name:
            node = Parameter(left.name, left.place)
    among = bool(node) and tokens[1].matches("IN")
    return Condition(variable, place, expression, label=label, node=node, among=among, pins=pins)


def read_map(group: Token, scope: Scope) -> list[tuple[Token, Expression, dict[Variable, Token]]]:
    """A property map, as (key, value, the variables that the value uses)."""
    entries = []
    for entry in split(group.children, ",") if group.children else ():
        if len(entry) < 3 or not entry[0].is_name or not entry[1].matches(":"):
            raise entry[0].place.error("Expected 'key: value' in the property map")
        entries.append((entry[0], read_expression(entry[2:]), variables_in(entry[2:], scope)))
    return entries


def _followed_by(tokens: Tokens, position: int, *symbols: str) -> bool:
    return position + 1 < len(tokens) and tokens[position + 1].matches(*symbols)


def _operand_names(tokens: Tokens, in_map: bool) -> list[Token]:
    """The names that are not properties, labels, map keys or functions."""
    names = []
    in_labels = False
    for position, token in enumerate(tokens):
        before = tokens[position - 1] if position else None
        is_key = in_map and (before is None or before.matches(",")) and _followed_by(tokens, position, ":")
        if token.matches(":"):
            in_labels = not (in_map and (position == 1 or tokens[position - 2].matches(",")))
        elif in_labels and before and not before.matches(":", "|", "&", "!") and not token.matches("|", "&"):
            in_labels = False
        if in_labels or is_key or (before and before.matches(".")):
            continue
        if token.is_name and not _followed_by(tokens, position, "("):
            names.append(token)
        names += _operand_names(token.children, token.matches("{"))
    return names
