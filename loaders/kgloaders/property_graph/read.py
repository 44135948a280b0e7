"""Reads node and relationship files into the staged tables `nodes` and `relationships`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from kgloaders.formats import BY_SUFFIX
from kgloaders.isolation import stage_isolated
from kgloaders.property_graph import plain
from kgloaders.property_graph.ends import End, KnownNodes, resolve_ends
from kgloaders.property_graph.files import Group, Table, copy_tables, own_header
from kgloaders.property_graph.header import ROW_KEY, Column, admin_columns, apoc_columns, is_admin, is_apoc
from kgloaders.property_graph.options import GraphOptions
from kgloaders.property_graph.records import NODES, ROWS_OF_RELATIONSHIPS, Records
from kgloaders.report import REPEAT, excerpt
from kgloaders.source import Source
from kgloaders.staging import Staging

_RELATIONSHIPS = "start_space TEXT, start_id TEXT, type TEXT, end_space TEXT, end_id TEXT, properties TEXT"


@dataclass
class GraphFiles:
    nodes: list[Group] = field(default_factory=list)
    relationships: list[Group] = field(default_factory=list)

    def add(self, source: Source, options: GraphOptions) -> bool:
        """Take a file if its header says what it holds."""
        if BY_SUFFIX.get(source.suffix, "table") != "table" or not (found := own_header(source, options.separator)):
            return False
        is_edges = not is_apoc(found[2]) and _with_role(admin_columns(source.name, found[2]), "start")
        (self.relationships if is_edges else self.nodes).append(Group([source]))
        return True

    def inputs(self, options: GraphOptions) -> list[tuple[str | None, Source]]:
        """Each with the type that its relationships are given."""
        typed = [(None, group) for group in self.nodes] + [(g.name or options.relation, g) for g in self.relationships]
        return [(type_, source) for type_, group in typed for source in group.sources]

    def are_bare_edge_lists(self, options: GraphOptions) -> bool:
        """Whether they have no nodes, id spaces or types, so that they are also tables of triples."""
        sources = (group.sources[0] for group in self.relationships)
        headers = (found[2] for source in sources if (found := own_header(source, options.separator)))
        columns = (column for header in headers for column in admin_columns("", header))
        return not self.nodes and not any(column.space or column.type not in (None, "string") for column in columns)


def _with_role(columns: list[Column], role: str) -> list[Column]:
    return [column for column in columns if column.role == role]


def stage_graph(
    files: GraphFiles,
    staging: Staging,
    options: GraphOptions,
    known: KnownNodes = lambda: iter(()),
    known_keys: Collection[str] = (),
    on_progress: Callable[[float], None] = lambda fraction: None,
    isolated: bool = False,
) -> None:
    """`known` and `known_keys` are the database's nodes and the names of their keys. `isolated` parses in a child."""
    groups = files.nodes + files.relationships
    sources, sizes = [source for group in groups for source in group.sources], [len(g.sources) for g in groups]
    copy: Callable[..., Any] = partial(stage_isolated, reader=copy_tables) if isolated else copy_tables
    copied = zip(groups, copy(sources, staging, (), on_progress, sizes=sizes), strict=True)
    check = partial(on_progress, 1)
    tables = [Table(staging, group, header, name, typed, check) for group, (header, name, typed) in copied]
    staging.sql(f"CREATE TABLE nodes ({NODES}); CREATE TABLE relationships ({_RELATIONSHIPS})")
    node_tables, edge_tables = (
        [table for table in some if table.header] for some in (tables[: len(files.nodes)], tables[len(files.nodes) :])
    )
    both = [table for table in node_tables + edge_tables if is_apoc(table.header)]
    for table in both + [table for table in node_tables if table not in both]:
        _stage_nodes(table, options, [table.header for table in edge_tables])
    _drop_repeated_nodes(staging)
    _add_row_keys(staging)
    keys = [*known_keys, *(key for (key,) in staging.sql("SELECT DISTINCT key FROM nodes"))]
    for table in both + [table for table in edge_tables if table not in both]:
        _stage_relationships(table, options, keys, known, bool(files.nodes or both))
    report = staging.report
    report.stored = report.read - report.rejected - report.skipped.total()
    names = ", ".join(source.name for source in sources)
    report.check_rejects(names, 0, 0)
    if not report.stored:
        raise report.nothing_stored(names)


def _apoc_rows(table: Table) -> str:
    """The condition that a row is a node."""
    return f"coalesce(c{_with_role(apoc_columns(table.header)[1], 'start')[0].position}, '') = ''"


def _stage_nodes(table: Table, options: GraphOptions, edge_headers: list[list[str]]) -> None:
    labels = [label for label in (table.group.name or "").split(":") if label]
    if is_apoc(table.header):
        Records(table, apoc_columns(table.header)[0], options, False).stage_nodes(labels, _apoc_rows(table))
    elif is_admin(table.header):
        columns = admin_columns(table.name, table.header)
        if _with_role(columns, "start"):
            raise table.question("this is a relationship file", "Give it with --relationships")
        Records(table, columns, options, True).stage_nodes(labels)
    else:
        columns, labels = plain.node_columns(table, options, edge_headers)
        Records(table, columns, options, False).stage_nodes(labels)


def _stage_relationships(
    table: Table, options: GraphOptions, keys: list[str], known: KnownNodes, has_node_files: bool
) -> None:
    where, default_type = "true", table.group.name or options.relation
    if is_apoc(table.header):
        columns, where = apoc_columns(table.header)[1], f"NOT {_apoc_rows(table)}"
    elif is_admin(table.header):
        columns = admin_columns(table.name, table.header)
        if not _with_role(columns, "start") or not _with_role(columns, "end"):
            raise table.question("there is no :START_ID and :END_ID", "Give a file of nodes with --nodes")
        if not _with_role(columns, "type") and not default_type:
            raise table.question("there is no :TYPE", f"Give the type with --relationships TYPE={table.name}")
    else:
        columns = plain.relationship_columns(table, options, keys)
    table.staging.sql(f"CREATE OR REPLACE TABLE edges ({ROWS_OF_RELATIONSHIPS})")
    Records(table, columns, options, is_admin(table.header) and where == "true").stage_relationships(
        "edges", default_type, where
    )
    shared = options.shared_ids and not is_admin(table.header)
    columns = [replace(column, space="") if shared else column for column in columns]
    start = End(_with_role(columns, "start")[0], options.subject_label)
    end = End(_with_role(columns, "end")[0], options.object_label)
    resolve_ends(table, "edges", start, end, known, has_node_files)


def _drop_repeated_nodes(staging: Staging) -> None:
    """The first row of an id counts."""
    repeats = """
        SELECT later.rowid AS row, later.file, later.line, later.id, first.file AS first_file,
            first.line AS first_line, (later.labels, later.properties) = (first.labels, first.properties) AS same
        FROM (SELECT space, id, min(rowid) AS row FROM nodes GROUP BY ALL HAVING count(*) > 1) repeated
        JOIN nodes later USING (space, id) JOIN nodes first ON first.rowid = repeated.row
        WHERE later.rowid > repeated.row"""
    staging.replace("repeats", repeats)
    staging.report.skip(REPEAT, staging.count("repeats", "same"))
    for _, file, line, id_, first_file, first_line, _ in staging.rows("FROM repeats WHERE NOT same ORDER BY row"):
        advice = "" if file == first_file else "; to keep files apart, give each a label with --nodes LABEL=FILE"
        reason = f"the id {excerpt(id_)} is also that of {first_file}, line {first_line}{advice}"
        staging.report.reject(file, line, reason, id_)
    staging.sql("DELETE FROM nodes WHERE rowid IN (SELECT row FROM repeats)")


def _add_row_keys(staging: Staging) -> None:
    """An id that is not stored means something only in its own files, so the key has a digest of those."""
    staging.sql("""UPDATE nodes SET key = NULL WHERE (key, value, labels) IN (
        SELECT (key, value, labels) FROM nodes WHERE key IS NOT NULL
        GROUP BY key, value, labels HAVING count(*) > 1)""")
    rows = "SELECT md5(coalesce(bit_xor(md5_number(id || labels::TEXT || properties)), 0)::TEXT)[:10] FROM nodes"
    digest = staging.value(f"{rows} WHERE key IS NULL")
    staging.sql(
        "UPDATE nodes SET key = ?, value = concat_ws(':', nullif(space, ''), id) || '@' || ? WHERE key IS NULL",
        ROW_KEY,
        digest,
    )
