"""What each column holds, and the headers that say so themselves: neo4j-admin's and APOC's."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

from kgloaders.errors import InputError
from kgloaders.property_graph.values import TYPES, options_in

Role = Literal["id", "start", "end", "label", "type", "property", "ignore", "negated", "key", "exact"]

# An export has these two columns, which neo4j-admin ignores.
KEY_COLUMN = "_kgKey:IGNORE"  # the name of the property that is the node's key
EXACT_COLUMN = "_kgExact:IGNORE"  # as JSON, the properties that the other columns cannot hold
EXACT_LABELS = "_kgLabels"
# The property that identifies a node whose file gives it no key.
ROW_KEY = "_kgRowKey"

_ROLES: dict[str, Role] = {
    "id": "id",
    "start_id": "start",
    "end_id": "end",
    "label": "label",
    "type": "type",
    "ignore": "ignore",
}
_APOC_ROLES: dict[str, Role] = {"_id": "id", "_labels": "label", "_start": "start", "_end": "end", "_type": "type"}
_FIELD = re.compile(r"([^{]*):\s*(\w+(?:\[\])?)\s*(\{[^}]*\})?(?:\(([^)]*)\))?(\{[^}]*\})?")


@dataclass(frozen=True)
class Column:
    position: int
    name: str
    role: Role = "property"
    type: str | None = None  # None if the values decide
    space: str | None = None  # of an id or an end; None if it is yet to be found
    options: dict[str, str] = field(default_factory=dict)


def _admin_column(position: int, cell: str) -> Column:
    cell = cell.strip()
    if cell in (KEY_COLUMN, EXACT_COLUMN):
        return Column(position, cell, "key" if cell == KEY_COLUMN else "exact")
    if not (match := _FIELD.fullmatch(cell)):
        return Column(position, cell, "property" if cell else "ignore", "string")
    name, type_, before, space, after = match.groups()
    role = _ROLES.get(type_.lower(), "property")
    options = options_in(before or after or "")
    return Column(position, name.strip(), role, type_.lower() if role == "property" else None, space or "", options)


def _is_known(column: Column) -> bool:
    return not column.type or column.type.removesuffix("[]") in TYPES


def is_admin(header: list[str]) -> bool:
    """A plain table may have a column such as `dc:id`, so one like that is not enough."""
    columns = [_admin_column(*pair) for pair in enumerate(header)]
    if any(re.search(r":(START_|END_)?ID\b|^:LABEL$", cell) and _FIELD.fullmatch(cell.strip()) for cell in header):
        return True
    ids = [column for column in columns if column.role in ("id", "start")]
    return any(column.space or not (column.name and column.position) for column in ids) and all(map(_is_known, columns))


def admin_columns(file: str, header: list[str]) -> list[Column]:
    columns = [_admin_column(*pair) for pair in enumerate(header)]
    if wrong := next((column for column in columns if not _is_known(column)), None):
        raise InputError(
            f"{file}: the column '{header[wrong.position][:100]}' has the unknown type '{wrong.type}'. "
            f"The types are {', '.join(sorted(TYPES))}, and arrays such as string[]. "
            "If the colon belongs to the name, add :string."
        )
    return columns


def _apoc_role(cell: str) -> Role | None:
    return _APOC_ROLES.get(cell.strip().lower().partition(":")[0])


def is_apoc(header: list[str]) -> bool:
    return set(map(_apoc_role, header)) >= set(_APOC_ROLES.values())


def apoc_columns(header: list[str]) -> tuple[list[Column], list[Column]]:
    """Those of the nodes, and from `_start` on those of the relationships."""
    columns = []
    for position, cell in enumerate(header):
        if role := _apoc_role(cell):
            columns.append(Column(position, "", role, space="", options={"delimiter": ":"}))
        elif (typed := _admin_column(position, cell)).role == "property" and typed.name != cell and _is_known(typed):
            columns.append(replace(typed, type="double") if typed.type == "float" else typed)
        else:
            columns.append(Column(position, cell, "property" if cell else "ignore", options={"lists": "json"}))
    start = next(column.position for column in columns if column.role == "start")
    return columns[:start], columns[start:]
