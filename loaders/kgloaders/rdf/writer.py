"""Statements as RDF 1.2."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import count, islice
from typing import IO, Any

import msgspec
import pyoxigraph as ox

from kgloaders.errors import InputError
from kgloaders.merge import is_wikidata
from kgloaders.names import PLAIN_NAME, RDF, RDF_TYPE, XSD, Names, plain_name_iri
from kgloaders.options import Format
from kgloaders.rdf.classic import VOCABULARIES
from kgloaders.rdf.documents import RDF_FORMATS
from kgloaders.rdf.sink import REIFIES
from kgloaders.statements import NO_VALUE, SOME_VALUE, TRIPLE, Statement
from kgloaders.wikidata.triples import Triple, statement_triples, truthy_triple
from kgloaders.wikidata.values import DIRECT

_BLANK = re.compile(r"_:[0-9a-f]{16}.*", re.DOTALL)
_BARE = Statement("", "", "")[3:]
_LINES_AT_ONCE = 20_000
_PREFIXES = {"rdf": RDF, "xsd": XSD, "kg": PLAIN_NAME}


def write_rdf(subjects: Iterable[list[Statement]], predicates: Names, format_: Format, output: IO[bytes]) -> None:
    """`subjects` gives the statements of one subject at a time."""
    lines = _lines(subjects, predicates, format_)
    chunks = iter(lambda: "".join(islice(lines, _LINES_AT_ONCE)), "")
    if format_ in ("ntriples", "nquads"):
        output.writelines(chunk.encode() for chunk in chunks)
        return
    # Lenient, because Wikidata's language tags must come out as they went in.
    quads = (quad for chunk in chunks for quad in ox.parse(chunk, ox.RdfFormat.N_QUADS, lenient=True))
    ox.serialize(quads, output, RDF_FORMATS[format_], prefixes=_PREFIXES)


def _lines(subjects: Iterable[list[Statement]], predicates: Names, format_: Format) -> Iterator[str]:
    blanks = (f"_:{0:016}r{number}" for number in count())
    predicate = cache(lambda name: _node(predicates.iri(name)))
    for statements in subjects:
        others = [statement for statement in statements if statement[3:] != _BARE]
        if all(statement.datatype for statement in others):  # as in most graphs, nothing is said about any link
            bare = (statement for statement in statements if statement[3] is None)
            yield from dict.fromkeys(f"{_node(s[0])} {predicate(s[1])} {_node(s[2])} .\n" for s in bare)
            statements = others
        annotated = {statement.triple for statement in statements if not statement.is_plain and statement.asserted}
        lines: dict[str, None] = {}
        for statement in statements:
            if statement.graph and format_ in ("turtle", "ntriples"):
                raise InputError(f"The data has named graphs, which {format_} cannot hold. Export trig or nquads.")
            end = f" {_node(statement.graph)} .\n" if statement.graph else " .\n"
            for subject, iri, text, datatype in _triples(statement, predicates, blanks, statement.triple in annotated):
                lines[f"{_node(subject)} {_node(iri)} {_term(text, datatype)}{end}"] = None
        yield from lines


def _triples(statement: Statement, predicates: Names, blanks: Iterator[str], reified: bool) -> Iterator[Triple]:
    if is_wikidata(statement):
        yield from statement_triples(statement, predicates, blanks)
        return
    subject, iri = statement.subject, predicates.iri(statement.predicate)
    is_truthy_url = statement.datatype == "anyURI" and iri.startswith(DIRECT) and statement.is_plain
    if statement.datatype in (SOME_VALUE, NO_VALUE) or is_truthy_url:
        yield truthy_triple(subject, iri, statement.object, statement.datatype, blanks)
        return
    if statement.asserted:
        yield subject, iri, statement.object, statement.datatype
    # A bare statement beside annotated ones of the same triple needs a reifier too, or it would merge into them.
    if statement.is_plain and not reified:
        return
    reifier = next(blanks) if statement.id is None or statement.id[0] == "#" else statement.id
    detail = statement.details()
    if detail.classic:
        class_, roles = VOCABULARIES[detail.classic]
        if class_:
            yield reifier, RDF_TYPE, class_, None
        yield reifier, roles[0], subject, None
        yield reifier, roles[1], iri, None
        yield reifier, roles[2], statement.object, statement.datatype
    else:
        value = msgspec.json.decode(statement.object) if statement.datatype == TRIPLE else statement.object
        yield reifier, REIFIES, msgspec.json.encode([subject, iri, value, statement.datatype]).decode(), TRIPLE
    for name, text, datatype in [*detail.qualifiers, *filter(None, [detail.confidence])]:
        yield reifier, predicates.iri(name), text, datatype
    if statement.confidence is not None and not detail.confidence and (statement.id is None or not detail.qualifiers):
        yield reifier, plain_name_iri("confidence"), repr(statement.confidence), "double"


@lru_cache(maxsize=2**16)
def _node(key: str) -> str:
    if _BLANK.fullmatch(key):
        label = (
            key[2:].lstrip("0")
            if re.fullmatch(r"_:[\w-]+", key, re.ASCII)
            else hashlib.sha256(key.encode()).hexdigest()
        )
        return f"_:b{label}"
    try:
        return str(ox.NamedNode(key))
    except ValueError:
        return f"<{plain_name_iri(key)}>"


def _term(value: Any, datatype: str | None) -> str:
    if datatype is None:
        return _node(value)
    if datatype == TRIPLE:
        subject, iri, *inner = msgspec.json.decode(value) if isinstance(value, str) else value
        return f"<<( {_node(subject)} {_node(iri)} {_term(*inner)} )>>"
    text = str(ox.Literal(value))
    if datatype == "string":
        return text
    return (
        text + datatype if datatype[0] == "@" else f"{text}^^{_node(datatype if ':' in datatype else XSD + datatype)}"
    )
