"""Rows as a table, JSON lines or CSV. Whatever they hold stays text."""

import csv
import json
import math
import re
import sys
from typing import Any

import click

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_MOST_FOLDED_ROWS = 300  # fitting a table to the terminal takes long
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"


def show(rows: list[dict[str, Any]], style: str, empty: str) -> None:
    if style == "json":
        for row in rows:
            # JSON escapes only the controls below the space.
            line = json.dumps(_jsonable(row), ensure_ascii=False)
            click.echo(_CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", line))
    elif not rows:
        click.echo(printable(empty), err=True)
    elif style == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        shown = printable if sys.stdout.isatty() else str
        writer.writerow(shown(_spreadsheet_cell(column)) for column in rows[0])
        writer.writerows([shown(_spreadsheet_cell(row.get(column))) for column in rows[0]] for row in rows)
    else:
        _print_table([_in_brief(row) for row in rows])


def printable(text: str) -> str:
    """Text that cannot drive a terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _in_brief(row: dict[str, Any]) -> dict[str, Any]:
    """`reasons` says in words what these columns hold."""
    if "reasons" not in row:
        return row
    brief = {column: value for column, value in row.items() if column not in ("evidence", "paths", "elsewhere")}
    return brief | {"reasons": " | ".join(row["reasons"] or ())}


def _print_table(rows: list[dict[str, Any]]) -> None:
    columns = [column for column in rows[0] if any(row.get(column) not in (None, [], "") for row in rows)] or [*rows[0]]
    lines = [[printable(column) for column in columns]]
    lines += [[printable(_text(row.get(column), digits=4)) for column in columns] for row in rows]
    if len(rows) > _MOST_FOLDED_ROWS:
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))
        return
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 1000)
    table = Table(box=None, pad_edge=False, header_style="bold")
    if len(rows) == 1 and len(columns) > 4:
        table.show_header, lines = False, [["", ""], *map(list, zip(*lines, strict=True))]
    for heading in lines[0]:
        table.add_column(heading, overflow="fold")
    for line in lines[1:]:
        table.add_row(*line)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _text(value: Any, digits: int | None = None) -> str:
    if _is_entity(value):
        from kgplugin.client.values import readable

        return str(readable(value))
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if digits and math.isfinite(value):
            return str(round(value, digits)) if abs(value) >= 0.01 else f"{value:.2g}"
        case list():
            return ", ".join(_text(item, digits) for item in value)
        case dict():
            return "{" + ", ".join(f"{key}: {_text(item, digits)}" for key, item in value.items()) + "}"
    return str(value)


def _spreadsheet_cell(value: Any) -> str:
    text = _text(value)
    return f"'{text}" if not isinstance(value, int | float) and text.lstrip(" ").startswith(_FORMULA_STARTS) else text


def _is_entity(value: Any) -> bool:
    return hasattr(value, "element_id")


def _jsonable(value: Any) -> Any:
    if _is_entity(value):
        kind = (
            {"labels": sorted(value.labels), "name": _text(value)} if hasattr(value, "labels") else {"type": value.type}
        )
        return {"elementId": value.element_id, **kind, "properties": _jsonable(dict(value))}
    match value:
        case float() if not math.isfinite(value):
            return None
        case None | str() | int() | float():
            return value
        case dict():
            return {key: _jsonable(item) for key, item in value.items()}
        case list():
            return [_jsonable(item) for item in value]
    return str(value)
