"""Reads any mix of inputs into a staging area."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import pyarrow.parquet as pq

from kgloaders.errors import InputError
from kgloaders.formats import format_of
from kgloaders.options import Format
from kgloaders.rdf.documents import RDF_FORMATS, read_rdf
from kgloaders.rdf.fold import fold_reifiers, merge_quoted
from kgloaders.rdf.graphs import write_graph
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgloaders.tables.labels import count_labels, read_labels
from kgloaders.tables.reader import read_table
from kgloaders.tables.typed import frame_table
from kgloaders.wikidata.entities import keep_last_copies, read_entities
from kgloaders.wikidata.nodes import fold_statement_nodes

Input = Any  # a path, `-` for standard input, a binary stream, a data frame, an rdflib graph or a Source


def as_list(inputs: Input | Sequence[Input]) -> list[Input]:
    return list(inputs) if isinstance(inputs, list | tuple) else [inputs]


def stage(
    inputs: Input | Sequence[Input],
    staging: Staging,
    labels: Sequence[Input] = (),
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Read, check and merge the inputs and label files. Afterwards `staging` holds each statement once."""
    options = staging.options
    items = as_list(inputs)
    sources = [
        source_of(item, staging.folder / f"input{index}", options.encoding)
        for index, item in enumerate([*items, *labels])
    ]
    formats: list[Format] = [
        format_of(source, options.format if index < len(items) else "table") for index, source in enumerate(sources)
    ]
    if (options.properties or options.classes) and {"table", "statements"} & set(formats[: len(items)]):
        raise InputError("The filters by property and class apply to Wikidata, not to tables.")
    if options.end_labels and set(formats) - {"table", "statements"}:
        raise InputError("The labels of the subject and the object apply to tables, not to RDF or Wikidata.")
    sizes = [source.path.stat().st_size for source in sources]
    for index, (source, format_) in enumerate(zip(sources, formats, strict=True)):
        source = replace(source, on_read=_tracker(sum(sizes[:index]), sum(sizes), on_progress))
        read_before, rejected_before = staging.report.read, staging.report.rejected
        if index >= len(items):
            read_labels(source, staging)
        elif format_ in RDF_FORMATS:
            read_rdf(source, format_, index, staging)
        elif format_ == "wikidata":
            read_entities(source, staging)
        else:
            read_table(source, staging)
        staging.report.check_rejects(source.name, read_before, rejected_before)
        if staging.report.read == read_before:
            staging.report.note(f"{source.name} holds no records.")
    if (options.properties or options.classes) and "wikidata" not in formats and not staging.count("parts"):
        raise InputError(
            "The filters by property and class apply to Wikidata, and this RDF has none of its statements."
        )
    merge_quoted(staging)
    staging.drop_repeats("statements")
    fold_statement_nodes(staging)
    fold_reifiers(staging)
    keep_last_copies(staging)
    count_labels(staging)
    # RDF's test suites require that an empty document loads.
    empty_rdf = not staging.report.read and set(formats) <= RDF_FORMATS.keys() - {"jsonld"}
    if not empty_rdf and not staging.count("statements") and not staging.count("labels"):
        raise staging.report.nothing_stored(", ".join(source.name for source in sources))


def _tracker(before: int, total: int, on_progress: Callable[[float], None]) -> Callable[[int], None]:
    return lambda position: on_progress((before + position) / max(total, 1))


def source_of(item: Input, scratch: Path, encoding: str | None = None) -> Source:
    source = _source(item, scratch)
    return replace(source, encoding=encoding) if encoding else source


def _source(item: Input, scratch: Path) -> Source:
    """Whatever is not a regular file is copied to one, since some formats are read twice."""
    if isinstance(item, Source):
        return item
    if isinstance(item, str | os.PathLike):
        if item == "-":
            return _spool("standard input", sys.stdin.buffer, scratch)
        path = Path(item)
        if path.is_file():
            return Source(str(item), path, path.absolute().as_uri())
        if path.is_dir() or not path.exists():
            raise InputError(f"{item} is a folder; name its files." if path.is_dir() else f"There is no file {item}.")
        with path.open("rb") as pipe:
            return _spool(str(item), pipe, scratch)
    if "rdflib" in sys.modules and isinstance(item, sys.modules["rdflib"].Graph):
        write_graph(item, scratch)
        return Source("rdflib graph.nq", scratch)
    if hasattr(type(item), "readinto"):
        return _spool("stream", item, scratch)
    pq.write_table(frame_table(item), scratch)
    return Source("data frame.parquet", scratch)


def _spool(name: str, stream: IO[bytes], scratch: Path) -> Source:
    with scratch.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return Source(name, scratch)
