"""Writes the database to a file."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal

from xopen import xopen

from kgloaders.formats import BY_SUFFIX
from kgloaders.property_graph.writer import NODE_COLUMNS, RELATIONSHIP_COLUMNS, write_rows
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
from kgplugin.store.elements import Elements
from kgplugin.store.layout import STATEMENT, Layout

_RDF = "turtle", "ntriples", "nquads", "trig"


class ExportOptions(Options):
    format: Literal["turtle", "ntriples", "nquads", "trig", "table", "statements"] | None = None
    predictions: bool = False
    nodes: Any = None  # with `relationships`, the paths of a property graph's two files
    relationships: Any = None


def export(context: Context, file: str | PathLike[str] | None, options: ExportOptions) -> Row:
    """Write RDF 1.2, a table or statements to a file, compressed as its name says, or to `-`."""
    if file is None or options.nodes or options.relationships:
        if file or not (options.nodes and options.relationships):
            raise InputError("Name one file to export to, or give both --nodes and --relationships.")
        return _export_graph(context, options)
    suffix = _suffix(file)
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


def _suffix(file: str | PathLike[str]) -> str:
    return Source(str(Path(file)), Path(file)).suffix


def _export_graph(context: Context, options: ExportOptions) -> Row:
    """As neo4j-admin's node and relationship files."""
    files, report = (options.nodes, options.relationships), context.progress.report
    if options.format or not {".csv", ".tsv", ".parquet"}.issuperset(map(_suffix, files)):
        raise InputError("Node and relationship files take no --format. End their names in .csv, .tsv or .parquet.")
    if Path(files[0]).resolve() == Path(files[1]).resolve():
        raise InputError("The nodes and the relationships need a file each.")
    if options.predictions:
        raise InputError(
            "A relationship file cannot mark a link as unasserted, so predictions are exported only as RDF."
        )
    Layout.read(context.database)  # refuses a newer one
    elements, counts = Elements(context.database), Counter[str]()
    with _output(files[0]) as node_file, _output(files[1]) as relationship_file:
        rows = elements.nodes(lambda fraction: report(fraction / 2))
        nodes = write_rows(rows, NODE_COLUMNS, _suffix(files[0]), node_file, counts)
        rows = elements.relationships(lambda fraction: report((1 + fraction) / 2))
        relationships = write_rows(rows, RELATIONSHIP_COLUMNS, _suffix(files[1]), relationship_file, counts)
    statements = context.database.read(f"MATCH (s:{STATEMENT}) RETURN count(s) AS n")[0]["n"]
    counts["quoted, denied or annotated literal statements were left out. Only RDF holds them"] = statements
    return {
        "files": list(map(str, files)),
        "nodes": nodes,
        "relationships": relationships,
        "notes": [f"{count:,} {what}." for what, count in counts.items() if count],
    }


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
