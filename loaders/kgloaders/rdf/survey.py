"""A quick pass over Turtle or TriG, for the limits and for what must be known before it is parsed."""

import hashlib
import re
from dataclasses import dataclass

import pyoxigraph as ox

from kgloaders.errors import InputError
from kgloaders.limits import MAX_DEPTH, MAX_NESTING, MAX_RECORD_BYTES
from kgloaders.report import place
from kgloaders.source import Source

# Wikidata has tags such as `zh-classical`, whose parts are longer than BCP 47 allows.
LOOSE_LANGUAGE = re.compile(r"[a-zA-Z]{1,8}(-[a-zA-Z0-9]{1,20})*")
# These dumps hold IRIs that are not valid, and their users cannot mend them.
REAL_DUMP = r"https?://(www\.wikidata\.org/entity|(\w+\.)?dbpedia\.org/resource)/"
# The parser recurses over triple terms, and a few thousand levels would overflow its stack.
TOO_DEEP = re.compile(rb"\)>>(?:\s*+\)>>){%d}" % MAX_NESTING)

_COMPOUND_LANGUAGE = re.compile(rb"@(?<=[\"']@)([a-zA-Z]{1,8}+(?:-[a-zA-Z0-9]{1,20})+)")
_VERSION = re.compile(rb"(?im)^[ \t]*+@?version[ \t]++[\"']1\.2")
_STRING = rb"QQQ(?:[^Q\\]++|\\.|Q(?!QQ))*+QQQ | Q(?!QQ)(?:[^Q\\\n\r]++|\\.)*+[Q\n\r]"
# Skips names, strings, IRIs and comments. Then it gives a piece of punctuation, or else the unfinished rest.
_PUNCTUATION = re.compile(
    rb"""(?: [^"'<>\#\\\[\](){}~.]++ | <(?!<)[^>]*+> | %b | %b
           | \.(?=[\w:%%.\\\x80-\xff-]) | \\. | \#[^\n\r]*+[\n\r] | >(?!>) )*+
         ( <<\(? | \)?>> | \{\|? | [][()}~.] | .* )"""
    % (_STRING.replace(b"Q", b'"'), _STRING.replace(b"Q", b"'")),
    re.VERBOSE | re.DOTALL,
)
_OPENING = frozenset((b"[", b"(", b"{", b"{|"))
_CLOSING = frozenset((b"]", b")", b"}"))
# No mark or name reaches across these, so text can be cut before them.
_BREAKS = b" ", b"\t", b"\r", b",", b";", b"[", b"(("
# Whole lines with none of these hold nothing of interest, as in most large files.
_NOTABLE = b"[", b"(", b"{", b"~", b"<<", b'"""', b"'''"


@dataclass
class Survey:
    digest: str = ""
    has_blocks: bool = False  # has `{| ... |}`
    is_rdf12: bool = False  # has syntax that 2021's RDF-star lacks
    needs_leniency: bool = False


def too_deep(source: Source, line: int | None = None) -> InputError:
    return InputError(
        f"{place(source.name, line)}: triples are nested more than {MAX_NESTING} deep, which is the limit."
    )


def is_language(tag: str) -> bool:
    try:
        ox.Literal("", language=tag)
    except ValueError:
        return False
    return True


class _Lexer:
    """Follows the depth of brackets, each level of which the parser holds in memory."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._depth = self._quoted = 0
        self._rest = b""
        self.seen: set[bytes] = set()

    def feed(self, chunk: bytes) -> bytes:
        """Returns the text, joined to what the last chunk left unfinished."""
        text = self._rest + chunk
        end = text.rfind(b"\n") + 1
        if self._depth or self._quoted or not end or any(mark[:1] in text and mark in text for mark in _NOTABLE):
            end = max(end, *map(text.rfind, _BREAKS))
            end -= len(self._follow(_PUNCTUATION.findall(text, 0, end)))
        self._rest = text[end:]
        if len(self._rest) > MAX_RECORD_BYTES:
            raise self._source.too_long(None)
        return text

    def _follow(self, marks: list[bytes]) -> bytes:
        """Returns the unfinished rest."""
        depth, quoted, rest = self._depth, self._quoted, b""
        for mark in marks:
            if mark == b".":  # ends a statement, even a broken one
                depth = quoted = 0
            elif mark in _OPENING:
                if (depth := depth + 1) > MAX_DEPTH:
                    raise InputError(f"{self._source.name} is nested more than {MAX_DEPTH:,} deep, which is the limit.")
            elif mark in _CLOSING:
                depth -= depth > 0
            elif mark in (b"<<", b"<<("):
                if (quoted := quoted + 1) > MAX_NESTING:
                    raise too_deep(self._source)
            elif mark in (b">>", b")>>"):
                quoted -= quoted > 0
            elif mark != b"~":
                rest += mark
        self._depth, self._quoted = depth, quoted
        self.seen.update({b"~", b")>>", b"{|"}.intersection(marks))
        return rest


def survey(source: Source) -> Survey:
    digest, lexer, versioned = hashlib.sha256(), _Lexer(source), False
    tags: set[bytes] = set()
    for chunk in source.blocks():
        digest.update(chunk)
        text = lexer.feed(chunk)
        # A lenient parser takes line ends inside quotes, so it may see terms where the lexer sees text.
        if b")" in text and TOO_DEEP.search(text):
            raise too_deep(source)
        tags.update(_COMPOUND_LANGUAGE.findall(text))
        versioned = versioned or bool(b"1.2" in text and _VERSION.search(text))
    lexer.feed(b"\n")
    lenient = any(not is_language(tag.decode()) for tag in tags) or re.search(REAL_DUMP.encode(), source.head())
    return Survey(digest.hexdigest(), b"{|" in lexer.seen, versioned or bool(lexer.seen - {b"{|"}), bool(lenient))
