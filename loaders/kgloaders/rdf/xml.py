"""RDF/XML's bytes, checked for the limits that its parser does not keep itself."""

import re
from collections.abc import Callable, Iterator

from kgloaders.errors import InputError
from kgloaders.limits import MAX_DEPTH, MAX_KEY_BYTES, MAX_RECORD_BYTES
from kgloaders.source import XML_ENCODING, Source

_PIECE = 2**16
_ENTITY = re.compile(rb"""<!ENTITY\s*+(?:%\s*+)?([^\s<]++)\s++("[^"<]*+"|'[^'<]*+')""")
_REFERENCE = re.compile(rb"&([^;&]++);")
_START_TAG = rb"""<[^/!?](?:[^>"']++|"[^"]*+"|'[^']*+')*+>"""
# Skips all that leaves the depth as it is. Then it gives a start or end tag, or else the unfinished rest.
_TAGS = re.compile(
    rb"""(?: [^<]++(?=<)
           | %b (?: (?<=/>) | [^<]*+</[^>]*+> )
           | <!--(?:[^-]++|-(?!->))*+-->
           | <!\[CDATA\[(?:[^]]++|](?!]>))*+]]>
           | <\?(?:[^?]++|\?(?!>))*+\?>
           | <!(?!-|\[)(?:[^<>"']++|"[^"]*+"|'[^']*+')*+(?=[<>])
         )*+ (?: (%b | </[^>]*+>) | (.*) )"""
    % (_START_TAG, _START_TAG),
    re.VERBOSE | re.DOTALL,
)


def checked_xml(source: Source, triples: Callable[[], int]) -> Iterator[bytes]:
    """`triples` tells how many the parser has given so far. It holds all that it was fed since the last one, with
    entities expanded, so that is a record, whether it is made of text, sections or elements."""
    entities: dict[bytes, int] = {}
    given, held = 0, 0
    for chunk in _checked_chunks(source, entities):
        for start in range(0, len(chunk), _PIECE):
            piece = chunk[start : start + _PIECE]
            if given != (given := triples()):
                held = 0
            if held > MAX_RECORD_BYTES:
                raise source.too_long(None)
            held += len(piece) + _expansion(piece, entities)
            yield piece


def _checked_chunks(source: Source, entities: dict[bytes, int]) -> Iterator[bytes]:
    depth, rest = 0, b""
    for number, chunk in enumerate(source.blocks()):
        # The source has decoded the text, and the parser would refuse the name of any other encoding.
        if not number and (declared := XML_ENCODING.match(chunk)) and declared[1].lower() != b"utf-8":
            chunk = chunk[: declared.start(1)] + b"utf-8" + chunk[declared.end(1) :]
        text, rest = rest + chunk, b""
        # Entities abbreviate IRIs. Made of each other, a few of them could fill all memory.
        for name, value in _ENTITY.findall(text):
            entities[name] = len(value) + _expansion(value, entities)
            if entities[name] > MAX_KEY_BYTES:
                raise InputError(f"{source.name} has an XML entity longer than the limit of {MAX_KEY_BYTES:,} bytes.")
        for tag, unfinished in _TAGS.findall(text):
            if not tag:
                rest += unfinished
            elif tag[1] == ord("/"):
                depth -= 1
            elif (depth := depth + 1) > MAX_DEPTH:
                raise InputError(f"{source.name} is nested more than {MAX_DEPTH:,} deep, which is the limit.")
        if len(rest) > MAX_RECORD_BYTES + _PIECE:
            raise source.too_long(None)
        yield chunk
    if depth > 0 or rest.startswith(b"<"):
        raise source.cut_short()


def _expansion(text: bytes, entities: dict[bytes, int]) -> int:
    return sum([entities.get(name, 0) for name in _REFERENCE.findall(text)]) if entities else 0
