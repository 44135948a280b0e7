"""Loads files into the database."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, count
from pathlib import Path

from kgloaders.isolation import stage_isolated
from kgloaders.limits import MAX_TYPES
from kgloaders.names import RDF_TYPE
from kgloaders.options import ReadOptions
from kgloaders.properties import qualifier_key
from kgloaders.read import Input, as_list, stage
from kgloaders.report import Report
from kgloaders.source import Source
from kgloaders.staging import IS_LINK, Staging
from kgplugin.errors import InputError
from kgplugin.options import Options
from kgplugin.progress import Progress
from kgplugin.runtime.context import Context
from kgplugin.store.database import Database, Row
from kgplugin.store.layout import Layout, create_schema
from kgplugin.store.loading.batches import has_many_types_a_node
from kgplugin.store.loading.bulk import BulkWriter
from kgplugin.store.loading.node_labels import write_node_labels
from kgplugin.store.retry import retrying

# Fills an empty database with some of the staged statements. Returns its counts and the SQL condition that the rest
# meet, or None if it does not apply.
Importer = Callable[[Staging], tuple[Counter[str], str] | None]

_READING_SHARE = 0.3
_COUNTS = "nodesCreated", "relationshipsCreated", "relationshipsUpdated", "relationshipsDeleted"


class LoadOptions(ReadOptions, Options, rename="camel", kw_only=True):
    dry_run: bool = False
    rejects: str | None = None  # where invalid records go; by default a new file named after the first input


class LoadConfig(LoadOptions, rename="camel", kw_only=True):
    labels: list[str] = []  # tables of keys and their labels


def load(context: Context, file: str | list[str], config: LoadConfig) -> list[Row]:
    """Load one file or a list of files from Neo4j's import folder, as a job. Its result is the load's summary."""
    folder = context.database.import_folder
    if folder is None:
        raise InputError(
            "kg.load reads from Neo4j's import folder, which needs the jar and server.directories.import. "
            "`kgplugin load` and Python's kg.load(path) need neither."
        )
    if config.rejects:
        raise InputError("kg.load names the rejects file itself, in the import folder.")
    names = as_list(file)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("kg.load needs a file's name or a list of them.")
    sources = [Source.confined(folder, name) for name in names]
    labels = [Source.confined(folder, name) for name in config.labels]

    def work(job: Context) -> Row:
        summary = load_inputs(job, sources, config, labels, rejects_folder=folder, isolated=True)
        return summary | {"rejectsFile": summary["rejectsFile"] and Path(summary["rejectsFile"]).name}

    return [{"jobId": context.start_job("load", ", ".join(names), work)}]


def load_inputs(
    context: Context,
    inputs: Input | Sequence[Input],
    options: LoadOptions,
    labels: Sequence[Input] = (),
    importer: Importer | None = None,
    rejects_folder: Path = Path(),
    isolated: bool = False,
) -> Row:
    """Load paths, `-`, binary streams, data frames or rdflib graphs. Returns the summary.

    `isolated` reads them in a child process, as the engine must, since all users share it.
    """
    started, database, progress = time.monotonic(), context.database, context.progress
    layout = Layout.read(database)
    report = Report(options.skip_invalid, _rejects_path([*as_list(inputs), *labels], options, rejects_folder))
    with Staging(options, report, layout.predicates) as staging:
        read = stage_isolated if isolated else stage
        read(inputs, staging, labels, lambda fraction: progress.report(fraction * _READING_SHARE, "reading"))
        relations = staging.count_by_relation()
        _name_everything(database, staging, layout)
        counts = Counter[str]() if options.dry_run else _write(database, staging, layout, progress, importer)
        return {
            "read": report.read,
            "stored": report.stored,
            "skipped": report.skipped.total(),
            "rejected": report.rejected,
            "statements": sum(relations.values()),
            "links": staging.count("statements", IS_LINK),
            **{key: counts[key] for key in _COUNTS},
            "seconds": round(time.monotonic() - started, 2),
            "dryRun": options.dry_run,
            "relations": relations,
            "skippedBecause": dict(report.skipped),
            "warnings": dict(report.warnings),
            "notes": report.notes,
            "firstRejects": report.first_rejects,
            "rejectsFile": str(report.rejects_path) if report.rejected and report.rejects_path else None,
        }


def _rejects_path(inputs: list[Input], options: LoadOptions, folder: Path) -> Path | None:
    """The default never takes the name of a file that exists."""
    if options.rejects:
        path = Path(options.rejects)
        if any(isinstance(item, str | Path) and Path(item).resolve() == path.resolve() for item in inputs):
            raise InputError(f"The rejects file {path} is one of the inputs.")
        return path
    if not options.skip_invalid or options.dry_run or not inputs:
        return None
    first = inputs[0].name if isinstance(inputs[0], Source) else inputs[0]
    stem = Path(first).name[:200] if isinstance(first, str | Path) and first != "-" else "input"
    paths = (folder / f"{stem}.rejects{number}.jsonl" for number in chain([""], count(2)))
    return next(path for path in paths if not os.path.lexists(path))


def _name_everything(database: Database, staging: Staging, layout: Layout) -> None:
    """Complete the layout's names, and refuse more of them than Neo4j can hold."""
    types = {name for (name,) in staging.sql(f"SELECT DISTINCT predicate FROM statements WHERE {IS_LINK}")}
    existing = database.read("CALL db.relationshipTypes() YIELD relationshipType AS type RETURN collect(type) AS types")
    if (total := len(types.union(existing[0]["types"]))) > MAX_TYPES:
        raise InputError(
            f"The database would have {total:,} relationship types, and the limit is {MAX_TYPES:,}. "
            "Check that the relation is in the column that it is read from."
        )
    classes = f"""SELECT DISTINCT object FROM statements WHERE predicate = ? AND datatype IS NULL
        AND NOT starts_with(object, '_:') ORDER BY 1 LIMIT {MAX_TYPES + 1}"""
    for (key,) in staging.sql(classes, staging.predicates.find(RDF_TYPE)):
        layout.classes.of(key)
    layout.qualifiers = {qualifier_key(name): entity for name, entity in staging.qualifiers.items()}


def _write(
    database: Database, staging: Staging, layout: Layout, progress: Progress, importer: Importer | None
) -> Counter[str]:
    progress.leaves = "What was committed stays. Run the same load again to finish it."
    by_type = has_many_types_a_node(staging)
    counts, rest = (not by_type and importer and importer(staging)) or (Counter[str](), "true")
    total, written = staging.count("statements", rest) + staging.count("labels"), 0
    if not total and not counts:
        return counts

    def on_batch(size: int) -> None:
        nonlocal written
        written += size
        progress.report(_READING_SHARE + (1 - _READING_SHARE) * written / total, "writing")

    create_schema(database)
    retrying(lambda: layout.save(database))
    writer = BulkWriter(database, staging, layout)
    if by_type:
        writer.write("statements", staging.bare_links(), on_batch, by_type=True)
        rest = f"NOT {staging.bare_links()}"
    writer.write("statements", rest, on_batch)
    write_node_labels(database, staging)
    writer.write("labels", "true", on_batch)
    if not staging.report.stored and not staging.count("statements"):
        raise staging.report.nothing_stored("the label files")
    return counts + writer.counts
