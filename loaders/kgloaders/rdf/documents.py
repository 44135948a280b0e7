"""Turtle, TriG, RDF/XML and JSON-LD. The parser is given no way to fetch a context or an external entity."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyoxigraph as ox

from kgloaders.errors import InputError
from kgloaders.options import Format
from kgloaders.rdf.guards import check_json_nesting, check_xml_entities
from kgloaders.rdf.lines import read_lines, reason_of, take_simple_lines
from kgloaders.rdf.sink import Sink
from kgloaders.report import place
from kgloaders.source import Source
from kgloaders.staging import Staging

RDF_FORMATS: dict[Format, ox.RdfFormat] = {
    "turtle": ox.RdfFormat.TURTLE,
    "trig": ox.RdfFormat.TRIG,
    "ntriples": ox.RdfFormat.N_TRIPLES,
    "nquads": ox.RdfFormat.N_QUADS,
    "rdfxml": ox.RdfFormat.RDF_XML,
    "jsonld": ox.RdfFormat.JSON_LD,
}
_QUADS_AT_ONCE = 20_000
_STAR_SUFFIXES = (".ttls", ".trigs")
_ENDS_EARLY = re.compile(r"unexpected end|end of (file|input)", re.IGNORECASE)


def read_rdf(source: Source, format_: Format, document: int, staging: Staging) -> None:
    sink = Sink(source, document, staging)
    if format_ in ("ntriples", "nquads"):
        read_lines(sink, quads=format_ == "nquads")
    elif format_ in ("turtle", "trig"):
        lenient = sink.survey.needs_leniency
        quads, merge = _parse(sink, format_, lenient), _reads_as_2021(sink)
        while batch := list(islice(quads, _QUADS_AT_ONCE)):
            # Writing quads out and splitting the text is faster than asking each for its terms.
            text = ox.serialize(batch, format=ox.RdfFormat.N_QUADS) or b""
            others = [batch[index] for index in take_simple_lines(sink, text[:-1].decode())[0]]
            sink.add(sink.checked(others) if lenient else others, merge=merge)
    else:
        sink.is_xml = format_ == "rdfxml"
        (check_xml_entities if sink.is_xml else check_json_nesting)(source)
        sink.add(_parse(sink, format_, False), merge=staging.options.reifiers == "merge")
    sink.close()


def _reads_as_2021(sink: Sink) -> bool:
    """Both generations share `<< s p o >>`. Blocks are taken as 1.2 unless the name says otherwise, because
    merging two of them could fuse two terms of office."""
    chosen, survey = sink.staging.options.reifiers, sink.survey
    if chosen != "auto":
        return chosen == "merge"
    return not survey.is_rdf12 and (sink.source.suffix in _STAR_SUFFIXES or not survey.has_blocks)


def _parse(sink: Sink, format_: Format, lenient: bool) -> Iterator[Any]:
    source = sink.source
    with source.open() as stream:
        try:
            base = sink.staging.options.base or source.base
            parser = ox.parse(stream, RDF_FORMATS[format_], base_iri=base, lenient=lenient)
        except ValueError as error:
            raise InputError(f"Bad base IRI: {error}.") from None
        last_line: int | None = 0
        while True:
            try:
                yield from parser
                return
            except MemoryError:
                raise source.too_long(None) from None
            except SyntaxError as error:
                reason, where = reason_of(error), place(source.name, error.lineno)
                if _ENDS_EARLY.search(reason):
                    raise InputError(
                        f"{where}: the input is cut short, or a quote or bracket is open ({reason})."
                    ) from None
                if "LoadDocumentCallback" in reason or "remote context" in reason:
                    reason = "it names a remote @context, and nothing is fetched. Put the context in the file"
                if format_ not in ("turtle", "trig"):
                    raise InputError(f"{where}: {reason.rstrip('.')}.") from None
                # The parser resumes at the next statement, and may stumble several times on the way there.
                if error.lineno != last_line:
                    sink.reject(error.lineno, reason, "")
                    sink.report.note(f"{source.name}: each syntax error also drops the rest of its statement.")
                last_line = error.lineno
