"""Loads files into the database."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from kgloaders.isolation import stage_isolated
from kgloaders.limits import MAX_TYPES
from kgloaders.names import RDF_TYPE
from kgloaders.properties import qualifier_key
from kgloaders.property_graph.files import groups_of
from kgloaders.property_graph.options import GraphOptions
from kgloaders.property_graph.read import stage_graph
from kgloaders.read import Input, as_list, stage
from kgloaders.report import Report
from kgloaders.source import Source
from kgloaders.staging import IS_LINK, Staging
from kgplugin.errors import InputError
from kgplugin.operations.load_graph import graph_files, write_graph
from kgplugin.options import Options
from kgplugin.progress import Progress
from kgplugin.runtime.context import Context
from kgplugin.store.database import Database, Row
from kgplugin.store.layout import Layout, check_resources_are_loaded, create_schema, mark_recorded
from kgplugin.store.loading.batches import has_many_types_a_node
from kgplugin.store.loading.bulk import BulkWriter
from kgplugin.store.loading.matching import KnownNodes
from kgplugin.store.loading.node_labels import write_node_labels
from kgplugin.store.loading.origins import origin_of
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.loading.provenance import Provenance
from kgplugin.store.loading.reconcile import Reconciler
from kgplugin.store.loading.versions import Versions
from kgplugin.store.loading.withdrawal import Withdrawal
from kgplugin.store.retry import retrying
from kgplugin.store.sync.defaults import tokens

# Fills an empty database with some of the staged statements. It passes on its counts once they are in place,
# and returns the SQL condition that the rest meet, or None if it does not apply.
Importer = Callable[[Staging, Callable[[Counter[str]], None]], str | None]

_READING_SHARE = 0.3
_LEAVES = "What was committed stays. Run the same load again to finish it."
_COUNTS = [thing + change for thing in ("nodes", "relationships") for change in ("Created", "Updated", "Deleted")]


class LoadOptions(GraphOptions, Options, rename="camel", kw_only=True):
    replace: bool = False  # make the graph match this version of the source
    source: str | None = None  # its name; by default the files' paths
    dry_run: bool = False
    rejects: str | None = None  # where invalid records go; by default a new file named after the first input


class LoadConfig(LoadOptions, rename="camel", kw_only=True):
    labels: list[str] = []  # tables of keys and their labels


def load(context: Context, file: str | list[str] | None, config: LoadConfig) -> list[Row]:
    """Load one file or a list of files from Neo4j's import folder, as a job. Its result is the load's summary."""
    folder = context.database.import_folder
    if folder is None:
        raise InputError(
            "kg.load reads from Neo4j's import folder, which needs the jar and server.directories.import. "
            "`kgplugin load` and Python's kg.load(path) need neither."
        )
    if config.rejects:
        raise InputError("kg.load names the rejects file itself, in the import folder.")

    def confined(name: Any) -> Source:
        if not isinstance(name, str):
            raise InputError("kg.load needs a file's name or a list of them.")
        return Source.confined(folder, name)

    def is_there(name: str) -> bool:
        try:
            return bool(confined(name))
        except InputError:
            return False

    nodes, relationships = (groups_of(given, confined, is_there) for given in (config.nodes, config.relationships))
    config = replace(config, nodes=nodes, relationships=relationships)
    grouped = [source for group in nodes + relationships for source in group.sources]
    sources = list(map(confined, [] if grouped and not file else as_list(file or None)))
    labels = list(map(confined, config.labels))
    names = [source.name for source in sources + grouped]

    def work(job: Context) -> Row:
        summary = load_inputs(job, sources, config, labels, rejects_folder=folder, isolated=True)
        return summary | {"rejectsFile": summary["rejectsFile"] and Path(summary["rejectsFile"]).name}

    return [{"jobId": context.start_job("load", ", ".join(names), work)}]


def load_inputs(
    context: Context | Progress,
    inputs: Input | Sequence[Input],
    options: LoadOptions,
    labels: Sequence[Input] = (),
    importer: Importer | None = None,
    rejects_folder: Path = Path(),
    isolated: bool = False,
) -> Row:
    """Load paths, `-`, binary streams, data frames or rdflib graphs. Returns the summary.

    `isolated` reads them in a child process, as the engine must, since all users share it.
    A dry run needs no database, so a `Progress` can take the place of its context.
    """
    database, progress = (None, context) if isinstance(context, Progress) else (context.database, context.progress)
    started, items, outcome = time.monotonic(), as_list(inputs), Outcome()
    layout = Layout.read(database) if database else Layout()
    report = Report(options.skip_invalid)

    def on_read(fraction: float) -> None:
        progress.report(fraction * _READING_SHARE, "reading")

    with Staging(options, report, layout.predicates) as staging:
        files = graph_files(items, options, staging.folder, bool(layout.keys))
        named = files.inputs(options) if files else [(options.relation, item) for item in [*items, *labels]]
        if not named or (files and labels):
            raise InputError("Name triples and any --labels, or else --nodes and --relationships.")
        report.rejects_path = _rejects_path([item for _, item in named], options, rejects_folder)
        if files:
            provenance = _provenance(database, staging, named, options)
            known = KnownNodes(provenance.database, staging, provenance) if provenance else lambda: iter(())
            stage_graph(files, staging, options, known, layout.keys, on_read, isolated)
            relations = dict(staging.sql("SELECT type, count(*) FROM relationships GROUP BY 1 ORDER BY 2 DESC, 1"))
            _check_types(database, set(relations))
            links = sum(relations.values())
        else:
            if database:
                check_resources_are_loaded(database)
            (stage_isolated if isolated else stage)(inputs, staging, labels, on_read)
            provenance = _provenance(database, staging, named, options)
            relations, links = staging.count_by_relation(), staging.count("statements", IS_LINK)
            _name_everything(database, staging, layout)

        def on_progress(fraction: float) -> None:
            progress.leaves = _LEAVES
            progress.report(_READING_SHARE + (1 - _READING_SHARE) * fraction, "writing")

        if provenance and not options.dry_run:
            if files:
                write_graph(provenance.database, staging, provenance, options.replace, outcome, on_progress)
            else:
                progress.leaves = "Nothing was written."
                _write(provenance, staging, layout, options.replace, outcome, on_progress, importer)
        return {
            "read": report.read,
            "stored": report.stored,
            "skipped": report.skipped.total(),
            "rejected": report.rejected,
            "statements": sum(relations.values()),
            "links": links,
            "nodes": staging.count("nodes") if files else None,
            **{key: outcome.counts[key] for key in _COUNTS},
            "source": provenance and provenance.origin.name,
            "conflicts": len(outcome.conflicts),
            "firstConflicts": list(outcome.conflicts.first.values()),
            "differences": len(outcome.differences),
            "firstDifferences": list(outcome.differences.first.values()),
            "seconds": round(time.monotonic() - started, 2),
            "dryRun": options.dry_run,
            "relations": relations,
            "skippedBecause": dict(report.skipped),
            "warnings": dict(report.warnings),
            "notes": report.notes,
            "firstRejects": report.first_rejects,
            "rejectsFile": str(report.rejects_path) if report.rejected and report.rejects_path else None,
        }


def _provenance(
    database: Database | None, staging: Staging, inputs: Sequence[tuple[str | None, Input]], options: LoadOptions
) -> Provenance | None:
    origin = origin_of(inputs, options.source, options.replace, staging)
    provenance = Provenance(database, staging, origin) if database else None
    if provenance and options.replace:
        provenance.check_replaceable()
    return provenance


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


def _check_types(database: Database | None, types: set[str]) -> None:
    """Refuse more of them than Neo4j can hold."""
    if (total := len(types.union(tokens(database, "relationshipType") if database else ()))) > MAX_TYPES:
        raise InputError(
            f"The database would have {total:,} relationship types, and the limit is {MAX_TYPES:,}. "
            "Check that the relation is in the column that it is read from."
        )


def _name_everything(database: Database | None, staging: Staging, layout: Layout) -> None:
    """Complete the layout's names."""
    types = {name for (name,) in staging.sql(f"SELECT DISTINCT predicate FROM statements WHERE {IS_LINK}")}
    _check_types(database, types)
    classes = f"""SELECT DISTINCT object FROM statements WHERE predicate = ? AND datatype IS NULL
        AND NOT starts_with(object, '_:') ORDER BY 1 LIMIT {MAX_TYPES + 1}"""
    for (key,) in staging.sql(classes, staging.predicates.find(RDF_TYPE)):
        layout.classes.of(key)
    layout.qualifiers = {qualifier_key(name): entity for name, entity in staging.qualifiers.items()}


def _write(
    provenance: Provenance,
    staging: Staging,
    layout: Layout,
    replaces: bool,
    outcome: Outcome,
    on_progress: Callable[[float], None],
    importer: Importer | None,
) -> None:
    database, by_type = provenance.database, has_many_types_a_node(staging)

    def imported(counts: Counter[str]) -> None:
        outcome.counts.update(counts)
        on_progress(0)

    rest = (not by_type and importer and importer(staging, imported)) or "true"
    total, written = staging.count("statements", rest) + staging.count("labels"), 0
    if not total and rest == "true":
        return

    def on_batch(size: int = 0) -> None:
        nonlocal written
        written += size
        on_progress(written / max(total, 1))

    on_batch()
    create_schema(database)
    retrying(lambda: layout.save(database))
    versions, reconciler = Versions(staging, provenance), Reconciler(layout, staging.options)
    if rest != "true":
        versions.own(f"NOT ({rest})")
        mark_recorded(database)
    if replaces:
        Withdrawal(database, staging, versions, reconciler, outcome).run(on_batch)
    writer = BulkWriter(database, staging, versions, reconciler, outcome)
    if by_type:
        writer.write("statements", staging.bare_links(), on_batch, by_type=True)
        rest = f"NOT {staging.bare_links()}"
    writer.write("statements", rest, on_batch)
    write_node_labels(database, staging)
    writer.write("labels", "true", on_batch)
    versions.report_dropped(outcome)
    if not layout.recorded:
        versions.adopt(outcome)
    for reason, count_ in outcome.skipped.items():
        staging.report.skip_stored(reason, count_)
    if not staging.report.stored and not staging.count("statements"):
        raise staging.report.nothing_stored("the label files")
