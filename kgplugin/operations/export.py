"""Writes the database to a file."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Literal

from xopen import xopen

from kgloaders.formats import BY_SUFFIX
from kgloaders.rdf.writer import write_rdf
from kgloaders.source import Source
from kgloaders.statements import Statement
from kgloaders.tables.writer import write_statements, write_table
from kgplugin.drafts import draft_of
from kgplugin.errors import InputError
from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.store.contents import read_contents
from kgplugin.store.database import Row
from kgplugin.store.layout import Layout

_RDF = "turtle", "ntriples", "nquads", "trig"


class ExportOptions(Options):
    format: Literal["turtle", "ntriples", "nquads", "trig", "table", "statements"] | None = None
    predictions: bool = False


def export(context: Context, file: str | PathLike[str], options: ExportOptions) -> Row:
    """Write RDF 1.2, a table or statements to a file, compressed as its name says, or to `-`."""
    suffix = Source(str(Path(file)), Path(file)).suffix
    format_ = options.format or ("nquads" if file == "-" else BY_SUFFIX.get(suffix))
    if format_ not in (*_RDF, "table", "statements"):
        raise InputError(
            f"Cannot tell what to write to {file}. Give --format, or end it in .ttl, .trig, .nt, .nq, .tsv or .csv."
        )
    if options.predictions and format_ not in _RDF:
        raise InputError("A table cannot mark a link as unasserted, so predictions are exported only as RDF.")
    layout, total = Layout.read(context.database), 0
    left_out: Counter[str] = Counter()

    def subjects() -> Iterator[list[Statement]]:
        nonlocal total
        for statements in read_contents(context.database, layout, options.predictions, context.progress.report):
            total += len(statements) if format_ in _RDF else sum(statement.is_link for statement in statements)
            yield statements

    with _output(file) as output:
        if format_ == "table":
            write_table(subjects(), sorted(layout.qualifiers), suffix, output, left_out)
        elif format_ == "statements":
            write_statements(subjects(), output, left_out)
        else:
            write_rdf(subjects(), layout.predicates, format_, output)
    notes = [f"Left out {count:,} {what}, which only RDF holds." for what, count in left_out.items() if count]
    return {"file": str(file), "format": format_, "statements": total, "notes": notes}


@contextmanager
def _output(file: str | PathLike[str]) -> Iterator[IO[bytes]]:
    """A file appears only when it is whole."""
    if file == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(file)
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {file}: it is a folder, or its folder does not exist.")
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as stream:
            yield stream
        return
    with draft_of(path) as draft, xopen(draft, "wb", threads=0) as output:
        yield output
