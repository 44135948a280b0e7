"""Cypher text as tokens nested by their brackets.

Conditions on single nodes go to Neo4j as they were written, so the grammar need not know Cypher's expressions.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import lark

from kgplugin.errors import InputError

MAX_CHARACTERS = 20_000
MAX_DEPTH = 24

_GRAMMAR = r"""
start: _item*
_item: NAME | QUOTED | STRING | NUMBER | PARAMETER | SYMBOL | group
!group: "(" _item* ")" | "[" _item* "]" | "{" _item* "}"
NAME: /[^\W\d]\w*/
QUOTED: /(`[^`]*`)+/
STRING: /'([^'\\]|\\.)*'|"([^"\\]|\\.)*"/s
NUMBER: /\d\w*(\.\d\w*)?/
PARAMETER: /\$(\w+|(`[^`]*`)+)/
SYMBOL: /\$(?=\()|\.\.|<>|<=|>=|=~|!=|\/(?![*\/])|[-+*%^=<>.,:;|&!?]/
%ignore /\s+|\/\/[^\n\r]*|\/\*.*?\*\//s
"""
# A word that follows one of these is an operand, even if it is spelt like a keyword.
_BEFORE_OPERAND = {"RETURN", "WITH", "DISTINCT", "AS", "WHERE", "AND", "OR", "XOR", "NOT", "IN", "STARTS", "ENDS"}
_NEVER_OPERANDS = {"NOT", "DISTINCT", "CASE", "RETURN"}
_HINTS = {
    "'": "This string is never closed",
    '"': "This string is never closed",
    "`": "This backtick is never closed",
    "/": "This comment is never closed",
}


@dataclass(frozen=True)
class Place:
    """A position in a pattern."""

    text: str
    offset: int

    def __str__(self) -> str:
        line = self.text.count("\n", 0, self.offset) + 1
        column = self.offset - self.text.rfind("\n", 0, self.offset)
        return f"line {line}, column {column}"

    def error(self, problem: str, hint: str = "") -> InputError:
        excerpt = " ".join(self.text[self.offset : self.offset + 40].split())
        where = f"near '{excerpt}'" if excerpt else "the end of the pattern"
        return InputError(f"{problem} at {self} ({where}). {hint}".strip())


@dataclass(frozen=True)
class Token:
    kind: str  # a terminal of the grammar, or the opening bracket of a group
    place: Place
    end: int
    children: tuple["Token", ...] = ()
    keyword: str = ""  # in upper case, for a word that stands where a keyword can

    @property
    def text(self) -> str:
        return self.place.text[self.place.offset : self.end]

    @property
    def is_name(self) -> bool:
        return self.kind in ("NAME", "QUOTED")

    @property
    def name(self) -> str:
        """A name or a parameter without its backticks and escapes."""
        text = self.text.removeprefix("$")
        if not text.startswith("`"):
            return text
        return re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), text[1:-1].replace("``", "`"))

    def matches(self, *symbols: str) -> bool:
        """Whether this is one of the given symbols, keywords or opening brackets."""
        return (self.text if self.kind == "SYMBOL" else self.keyword if self.kind == "NAME" else self.kind) in symbols


Tokens = Sequence[Token]


def tokenize(text: str) -> Tokens:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"The pattern has {len(text):,} characters, over the limit of {MAX_CHARACTERS:,}. "
            "Pass long values and lists as parameters."
        )
    try:
        return _nest(_parser().parse(text).children, text, 0)
    except lark.UnexpectedCharacters as error:
        raise Place(text, error.pos_in_stream or 0).error(_HINTS.get(error.char, "Unexpected character")) from None
    except lark.UnexpectedToken as error:
        if error.token.type == "$END":
            raise Place(text, len(text)).error("A bracket is still open") from None
        raise Place(text, error.token.start_pos).error("This bracket closes nothing, or another kind") from None


def walk(tokens: Tokens) -> Iterator[tuple[Tokens, int]]:
    """Every token at every depth in reading order, as (its siblings, its position among them)."""
    for position, token in enumerate(tokens):
        yield tokens, position
        yield from walk(token.children)


def split(tokens: Tokens, separator: str) -> list[Tokens]:
    """The runs between a symbol or keyword, where it stands outside brackets and CASE ... END."""
    runs: list[Tokens] = []
    start = open_cases = 0
    for position, token in enumerate(tokens):
        open_cases += token.matches("CASE") - (open_cases > 0 and token.matches("END"))
        if token.matches(separator) and not open_cases:
            if position in (start, len(tokens) - 1):
                raise token.place.error(f"Something is missing beside '{token.text}'")
            runs.append(tokens[start:position])
            start = position + 1
    return [*runs, tokens[start:]]


@cache
def _parser() -> lark.Lark:
    return lark.Lark(_GRAMMAR, parser="lalr", lexer="basic")


def _nest(items: list, text: str, depth: int) -> tuple[Token, ...]:
    tokens = []
    for item in items:
        if isinstance(item, lark.Token):
            tokens.append(Token(item.type, Place(text, item.start_pos or 0), item.end_pos or 0))
            continue
        opening, *inside, closing = item.children
        place = Place(text, opening.start_pos)
        if depth == MAX_DEPTH:
            raise place.error(f"Brackets are nested more than {MAX_DEPTH} deep", "Simplify the pattern.")
        tokens.append(Token(str(opening), place, closing.end_pos, _nest(inside, text, depth + 1)))
    for position, token in enumerate(tokens):
        if token.kind == "NAME" and _may_be_keyword(tokens, position):
            tokens[position] = replace(token, keyword=token.text.upper())
    return tuple(tokens)


def _may_be_keyword(tokens: Tokens, position: int) -> bool:
    """Cypher reserves no words: `order`, `end` and `match` are good names for variables, labels and properties."""
    if any(token.matches(".") for token in tokens[position + 1 : position + 2]):
        return False
    if position == 0:
        return True
    before = tokens[position - 1]
    if before.matches(".", ":", "|", "&", "!"):
        return False
    expects_operand = before.matches(*_BEFORE_OPERAND) or (before.kind == "SYMBOL" and not before.matches("*", ";"))
    return not expects_operand or tokens[position].text.upper() in _NEVER_OPERANDS
