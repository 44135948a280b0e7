"""Turtle, TriG, RDF/XML and JSON-LD. The parser is given no way to fetch a context or an external entity."""

import hashlib
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

import pyoxigraph as ox

from kgloaders.errors import InputError
from kgloaders.limits import MAX_RECORD_BYTES
from kgloaders.options import Format
from kgloaders.rdf.contexts import ADVICE, with_contexts
from kgloaders.rdf.lines import read_lines, reason_of, take_simple_lines
from kgloaders.rdf.sink import Sink
from kgloaders.rdf.survey import Survey, survey
from kgloaders.rdf.xml import checked_xml
from kgloaders.report import place
from kgloaders.source import Source, stream_of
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
_NOT_UTF8 = re.compile(r"(invalid|incomplete|decode input using) utf-8", re.IGNORECASE)


def read_rdf(source: Source, format_: Format, document: int, staging: Staging) -> None:
    if format_ in ("turtle", "trig"):
        found = survey(source.untracked())
        sink = Sink(source, document, staging, lambda: found.digest)
        _read_turtle(sink, format_, found)
    else:
        sink = Sink(source, document, staging, lambda: _digest(source.untracked(), format_))
        if format_ in ("ntriples", "nquads"):
            read_lines(sink, quads=format_ == "nquads")
        else:
            sink.is_xml = format_ == "rdfxml"
            chunks = checked_xml(source, sink.count) if sink.is_xml else with_contexts(source, staging.options.context)
            sink.add(_parse(sink, stream_of(chunks), format_, False), merge=staging.options.reifiers == "merge")
    sink.close()


def _digest(source: Source, format_: Format) -> str:
    """This pass runs ahead of the parser, so it too stops at a record that is plainly too long."""
    end = {"rdfxml": rb"<", "jsonld": rb'"(?<!\\")'}.get(format_, rb"[\n\r]")
    digest, record = hashlib.sha256(), 0
    for chunk in source.blocks():
        digest.update(chunk)
        record = 0 if re.search(end, chunk) else record + len(chunk)
        if record > MAX_RECORD_BYTES:
            raise source.too_long(None)
    return digest.hexdigest()


def _read_turtle(sink: Sink, format_: Format, found: Survey) -> None:
    lenient, merge = found.needs_leniency, _reads_as_2021(sink, found)
    with sink.source.open() as stream:
        quads = _parse(sink, stream, format_, lenient)
        while True:
            batch, text = _next_batch(quads)
            if not batch:
                return
            # Writing quads out and splitting the text is faster than asking each for its terms.
            others = [batch[index] for index in take_simple_lines(sink, text)[0]]
            sink.add(sink.checked(others) if lenient else others, merge=merge)


def _next_batch(quads: Iterator[Any]) -> tuple[list[Any], str]:
    """Some quads, and the same as lines. A prefix makes a long IRI of a few bytes, so their size is watched."""
    batch: list[Any] = []
    text = io.BytesIO()

    def take() -> Iterator[Any]:
        keep, size = batch.append, text.tell
        for quad in islice(quads, _QUADS_AT_ONCE):
            keep(quad)
            yield quad
            if size() > MAX_RECORD_BYTES:
                return

    ox.serialize(take(), text, ox.RdfFormat.N_QUADS)
    return batch, str(text.getbuffer()[:-1], "utf-8")


def _reads_as_2021(sink: Sink, found: Survey) -> bool:
    """Both generations share `<< s p o >>`. Blocks are taken as 1.2 unless the name says otherwise, because
    merging two of them could fuse two terms of office."""
    chosen = sink.staging.options.reifiers
    if chosen != "auto":
        return chosen == "merge"
    return not found.is_rdf12 and (sink.source.suffix in _STAR_SUFFIXES or not found.has_blocks)


def _parse(sink: Sink, stream: IO[bytes], format_: Format, lenient: bool) -> Iterator[Any]:
    source = sink.source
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
        except MemoryError as error:
            if "buffer" in str(error):  # the parser's own limit
                raise source.too_long(None) from None
            raise InputError(f"{source.name} does not fit in memory. Split it, or save it as N-Quads.") from None
        except SyntaxError as error:
            reason, where = reason_of(error), place(source.name, error.lineno)
            if _ENDS_EARLY.search(reason):
                raise InputError(
                    f"{where}: the input is cut short, or a quote or bracket is open ({reason})."
                ) from None
            if _NOT_UTF8.search(reason) and not (sink.report.skip_invalid and format_ in ("turtle", "trig")):
                raise source.undecodable() from None
            if "LoadDocumentCallback" in reason or "remote context" in reason:
                reason = f"it names a remote @context, {ADVICE}"
            if format_ not in ("turtle", "trig"):
                raise InputError(f"{where}: {reason.rstrip('.')}.") from None
            # The parser resumes at the next statement, and may stumble several times on the way there.
            if error.lineno != last_line:
                sink.reject(error.lineno, reason, "")
                sink.report.note(f"{source.name}: each syntax error also drops the rest of its statement.")
            last_line = error.lineno
