"""A quick pass over a document's bytes, for what must be known before it is parsed."""

import hashlib
import re
from dataclasses import dataclass

import pyoxigraph as ox

from kgloaders.errors import InputError
from kgloaders.limits import MAX_NESTING
from kgloaders.source import CHUNK, Source

# Wikidata has tags such as `zh-classical`, whose parts are longer than BCP 47 allows.
LOOSE_LANGUAGE = re.compile(r"[a-zA-Z]{1,8}(-[a-zA-Z0-9]{1,20})*")
# These dumps hold IRIs that are not valid, and their users cannot mend them.
REAL_DUMP = r"https?://(www\.wikidata\.org/entity|(\w+\.)?dbpedia\.org/resource)/"

_OVERLAP = 4096
_COMPOUND_LANGUAGE = re.compile(rb"[\"']@([a-zA-Z]{1,8}(?:-[a-zA-Z0-9]{1,20})+)")
_VERSION = re.compile(rb"(?im)^[ \t]*@?version[ \t]+[\"']1\.2")
_TEXT = re.compile(rb""" "(?:[^"\\\n]|\\.)*+" | '(?:[^'\\\n]|\\.)*+' | <[^<>\s]++> | \\. | \#.* """, re.VERBOSE)
# The parser recurses over triple terms, and a few thousand levels would overflow its stack.
TOO_DEEP = re.compile(rb"\)>>(?:(?:\s|#[^\n]*\n)*+\)>>){%d}" % MAX_NESTING)


@dataclass(frozen=True)
class Survey:
    digest: str
    has_blocks: bool  # has `{| ... |}`
    is_rdf12: bool  # has syntax that 2021's RDF-star lacks
    needs_leniency: bool


def too_deep(source: Source, line: int | None = None) -> InputError:
    where = f"{source.name}, line {line}" if line else source.name
    return InputError(f"{where}: triples are nested more than {MAX_NESTING} deep, which is the limit.")


def is_language(tag: str) -> bool:
    try:
        ox.Literal("", language=tag)
    except ValueError:
        return False
    return True


def survey(source: Source) -> Survey:
    digest = hashlib.sha256()
    blocks = rdf12 = False
    tags: set[bytes] = set()
    text = b""
    with source.open() as stream:
        while chunk := stream.read(CHUNK) + stream.readline(CHUNK):
            digest.update(chunk)
            text = text[-_OVERLAP:].partition(b"\n")[2] + chunk
            tags.update(_COMPOUND_LANGUAGE.findall(text))
            if b")>>" in text and TOO_DEEP.search(text):
                raise too_deep(source)
            if not rdf12 and (b"~" in text or b")>>" in text or (not blocks and b"{|" in text)):
                syntax = _TEXT.sub(b"", text)
                rdf12, blocks = b"~" in syntax or b")>>" in syntax, blocks or b"{|" in syntax
            rdf12 = rdf12 or bool(b"1.2" in text and _VERSION.search(text))
    lenient = any(not is_language(tag.decode()) for tag in tags) or re.search(REAL_DUMP.encode(), source.head())
    return Survey(digest.hexdigest(), blocks, rdf12, bool(lenient))
