"""Loads node and relationship files."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from kgloaders.property_graph.files import Group, groups_of
from kgloaders.property_graph.options import GraphOptions
from kgloaders.property_graph.read import GraphFiles
from kgloaders.read import Input, source_of
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgplugin.errors import InputError
from kgplugin.store.database import Database
from kgplugin.store.layout import create_schema, save_keys
from kgplugin.store.loading.nodes import NodeWriter
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.loading.provenance import Provenance
from kgplugin.store.loading.relationships import RelationshipWriter


def graph_files(inputs: list[Input], options: GraphOptions, scratch: Path, has_loaded_nodes: bool) -> GraphFiles | None:
    """None if the inputs are triples."""
    made: list[Source] = []

    def opened(item: Input) -> Source:
        if hasattr(item, "iloc"):
            # Dates and lists in a pandas frame keep their types, unless a column mixes some.
            with suppress(pa.ArrowException):
                item = pa.Table.from_pandas(item, preserve_index=False)
        made.append(source_of(item, scratch / f"input{len(made)}", options.encoding))
        return made[-1]

    def groups(given: object) -> list[Group]:
        return groups_of(given, opened, os.path.exists)

    files = GraphFiles(groups(options.nodes), groups(options.relationships))
    by_flags = bool(files.nodes or files.relationships)
    as_triples = options.format not in (None, "table") or options.subject or options.object or options.header is False
    if as_triples and not by_flags:
        return None
    rest = [item for item in inputs if not (_is_file(item) and files.add(opened(item), options))]
    if not by_flags and files.are_bare_edge_lists(options) and not (has_loaded_nodes and files.relationships):
        return None
    if rest:
        name = rest[0].name if isinstance(rest[0], Source) else rest[0] if _is_file(rest[0]) else "an input"
        raise InputError(
            f"This load has node or relationship files, and the header of {name} does not say which it is. Give it "
            "with --nodes or --relationships, after any header file and a comma. Load triples separately."
        )
    return files


def _is_file(item: Input) -> bool:
    return isinstance(item, Source) or (isinstance(item, str | os.PathLike) and Path(item).is_file())


def write_graph(
    database: Database,
    staging: Staging,
    provenance: Provenance,
    replaces: bool,
    outcome: Outcome,
    on_progress: Callable[[float], None],
) -> None:
    total, written = staging.count("nodes") + staging.count("relationships"), 0

    def on_batch(size: int = 0) -> None:
        nonlocal written
        written += size
        on_progress(written / total)

    nodes = NodeWriter(database, staging, provenance, replaces, outcome)
    on_batch()
    create_schema(database, ["kg_layout"])
    save_keys(database, [key for (key,) in staging.sql("SELECT DISTINCT key FROM nodes ORDER BY 1")])
    nodes.write(on_batch)
    RelationshipWriter(database, staging, provenance, replaces, outcome).write(on_batch)
    nodes.withdraw(on_batch)
