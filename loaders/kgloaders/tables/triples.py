"""A small file of triples as text, for commands that are asked about links."""

from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from kgloaders.errors import InputError
from kgloaders.formats import format_of
from kgloaders.options import ReadOptions
from kgloaders.read import source_of
from kgloaders.report import excerpt, place
from kgloaders.tables.columns import choose_columns
from kgloaders.tables.doubts import Doubt
from kgloaders.tables.layout import Layout
from kgloaders.tables.reader import first_rows, open_table

_EXPECTED = "Give rows of source, type and target, in that order or under a header with those names."


def read_triples(file: str | PathLike[str], encoding: str | None = None) -> list[tuple[str, str, str]]:
    """(source, type, target) of each row of a table or of `-`, in order and with repeats. Other columns are ignored.

    Such rows are questions and need not look like a graph, so their values cast no doubt on the columns' order.
    """
    options = ReadOptions(encoding=encoding, confidence="none", negated="none", qualifiers=[])
    with TemporaryDirectory() as folder:
        source = source_of(file, Path(folder, "input"), encoding)
        if format_of(source, None) not in ("table", "statements"):
            raise InputError(f"{source.name} is not a table. {_EXPECTED}")
        separator, batches = open_table(source, None, 3)
        if (first := first_rows(batches, separator)) is None:
            return []
        layout = Layout.of(source, separator, first, options)
        if layout.has_unknown_header(sure=True):
            raise InputError(
                f"{source.name}: the header {excerpt(', '.join(layout.rows.row(0)))} is not known. {_EXPECTED}"
            )
        try:
            columns = choose_columns(source.name, layout.header, max(layout.width, 3), options, layout.sample)
        except Doubt as doubt:
            raise InputError(f"{source.name}: {doubt}. {_EXPECTED}") from None
        triples = []
        for rows in map(layout.unguarded, chain([layout.rows], batches)):
            cells = (rows.column(at or 0).to_pylist() for at in (columns.subject, columns.predicate, columns.object))
            for line, width, *triple in zip(rows.lines.tolist(), rows.widths, *cells, strict=True):
                if not all(triple) or (width > columns.width and not layout.is_list):
                    found = excerpt(" | ".join(triple))
                    raise InputError(
                        f"{place(source.name, line)}: the {width} fields at {found} do not fit. {_EXPECTED}"
                    )
                triples.append(tuple(triple))
        return triples
