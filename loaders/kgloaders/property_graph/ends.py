"""Finds the node that each end of a relationship names: in the node files, else in the database."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from kgloaders.errors import InputError
from kgloaders.property_graph.files import Table
from kgloaders.property_graph.header import Column
from kgloaders.property_graph.plain import fold, has_general_ends, kind_in
from kgloaders.report import excerpt

# Yields the names of staged tables of the database's nodes, each with `space`, `id`, `key`, `value` and `labels`.
KnownNodes = Callable[[], Iterator[str]]

_FOLDED = "regexp_replace(lower({}), '[^\\pL\\pN]', '', 'g')"
_ADVICE = "Give each end's label with --subject-label and --object-label"


def _literal(text: str) -> str:
    return f"decode(from_hex('{text.encode().hex()}'))"


@dataclass(frozen=True)
class End:
    column: Column
    label: str | None  # from a flag

    @property
    def space(self) -> str:
        return self.column.space or self.label or ""

    @property
    def is_explicit(self) -> bool:
        return self.column.space is not None or self.label is not None

    def conditions(self, general: bool) -> list[str]:
        """On the nodes that it could name, best first."""
        if self.space:
            return [f"space = {_literal(self.space)}", f"list_contains(labels, {_literal(self.space)})"]
        if self.column.space == "":
            return ["space = ''", "true"]
        if general:
            return ["true"]
        name, kind = (
            _literal(fold(text)) for text in (self.column.name, kind_in(self.column.name) or self.column.name)
        )
        by_label = f"list_contains([{_FOLDED.format('label')} FOR label IN labels], {kind})"
        return [f"{_FOLDED.format('key')} = {name}", by_label]


def resolve_ends(table: Table, rows: str, start: End, end: End, known: KnownNodes, has_node_files: bool) -> None:
    """Move the rows to `relationships`. Without node files, an id that names no node makes one."""
    staging = table.staging
    general = has_general_ends(table.header, start.column.position, end.column.position)
    sides = {"start": start, "end": end}
    recognised = {side: _match(table, rows, side, sides[side].conditions(general), known) for side in sides}
    vague = [side for side, each in sides.items() if not (recognised[side] or general or each.is_explicit)]
    if vague and (len(vague) == 1 or not has_node_files):
        name = sides[vague[0]].column.name
        raise table.question(
            f"cannot tell what kind of node '{name}' names", f"{_ADVICE}, or --shared-ids if both are of one kind"
        )
    for side in vague:
        _match(table, rows, side, ["true"], known)
    for side in () if has_node_files else sides:
        _imply(table, side, sides[side].space)
    joined = f"{rows} JOIN start_ids s ON s.id = start_id JOIN end_ids e ON e.id = end_id"
    dangling = f"""SELECT file, line, start_id, type, end_id, s.space IS NULL FROM {joined}
        WHERE s.space IS NULL OR e.space IS NULL ORDER BY file, line"""
    for file, line, *cells, no_start in staging.rows(dangling):
        side, id_ = ("start", cells[0]) if no_start else ("end", cells[2])
        where = f" among the {sides[side].space} nodes" if sides[side].space else ""
        staging.report.reject(file, line, f"no node has the {side}'s id {excerpt(id_)}{where}", "\t".join(cells))
    staging.sql(f"""INSERT INTO relationships SELECT s.space, start_id, type, e.space, end_id, properties
        FROM {joined} WHERE s.space IS NOT NULL AND e.space IS NOT NULL""")


def _match(table: Table, rows: str, side: str, conditions: list[str], known: KnownNodes) -> bool:
    """Make the table `<side>_ids` of each id and its node's space. Returns whether any node meets a condition."""
    staging, ids, recognised = table.staging, f"{side}_ids", False
    staging.replace(ids, f"SELECT DISTINCT {side}_id AS id, NULL::TEXT AS space FROM {rows}")
    for nodes in chain(["nodes"], known()):
        usable = "NOT implied" if nodes == "nodes" else "true"
        if condition := next((each for each in conditions if staging.count(nodes, f"{usable} AND {each}")), None):
            recognised = True
            staging.replace(
                "named",
                f"""SELECT DISTINCT ON (space, id, key, value) space, id, key, value, labels FROM {nodes}
                WHERE {usable} AND {condition} AND id IN (SELECT id FROM {ids} WHERE space IS NULL)""",
            )
            _refuse_ambiguous(table, side)
            staging.sql(f"UPDATE {ids} SET space = named.space FROM named WHERE named.id = {ids}.id")
            _add_implied(table, "FROM named")
        if not staging.count(ids, "space IS NULL"):
            return True
    return recognised


def _refuse_ambiguous(table: Table, side: str) -> None:
    query = (
        "SELECT id, list(array_to_string(labels, ':')) FROM named GROUP BY id HAVING count(*) > 1 ORDER BY 1 LIMIT 1"
    )
    for id_, labels in table.staging.sql(query):
        if len(set(labels)) == 1:
            raise InputError(
                f"{table.name}: the {side} {excerpt(id_)} names nodes of several earlier loads. Nothing was loaded. "
                "Give their node file too, with --nodes."
            )
        raise table.question(f"the {side} {excerpt(id_)} could be a {' or a '.join(sorted(labels))}", _ADVICE)


def _imply(table: Table, side: str, space: str) -> None:
    label = _literal(space) if space else ""
    _add_implied(
        table,
        f"""SELECT {_literal(space)} AS space, id, 'id' AS key, id AS value, [{label}]::TEXT[] AS labels
        FROM {side}_ids WHERE space IS NULL""",
    )
    table.staging.sql(f"UPDATE {side}_ids SET space = ? WHERE space IS NULL", space)


def _add_implied(table: Table, query: str) -> None:
    table.staging.sql(f"""INSERT INTO nodes BY NAME
        SELECT *, json_object(key, value)::TEXT AS properties, true AS implied FROM ({query})
        ANTI JOIN nodes USING (space, id)""")
