"""Small graphs as SVG. The page and `explain --html` both draw with this."""

import textwrap
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Literal

from markupsafe import Markup
from rich.cells import cell_len

from kgplugin.ui.layout import Slot, arrange
from kgplugin.ui.rendering import render

# In pixels, for the fonts of drawing.css.
_NAME_CELL, _SMALL_CELL, _LINE, _PADDING, _GUTTER = 7.6, 6.8, 16, 10, 30
_CELLS_A_LINE, _LONGEST_LABEL = 22, 28


@dataclass(frozen=True)
class Vertex:
    name: str
    caption: str = ""
    style: Literal["plain", "main", "absence"] = "plain"


@dataclass(frozen=True)
class Edge:
    source: Hashable
    label: str
    target: Hashable
    style: Literal["stored", "guessed", "negated"] = "stored"
    note: str = ""
    values: Mapping[str, Any] | None = None  # make it a button, which the page gets these from


def draw(vertices: Mapping[Any, Vertex], edges: Sequence[Edge], columns: Mapping[Any, int], title: str) -> Markup:
    """Nodes stand in their columns. Each label has a slot of its own between those, so nothing overlaps."""
    lines = {key: _lines(vertex.name) for key, vertex in vertices.items()}
    boxes = {key: _box(2 * columns[key], lines[key], vertex.caption) for key, vertex in vertices.items()}
    routes = [_route(edge, boxes[edge.source], boxes[edge.target]) for edge in edges]
    lanes = [route[1:-1] for route, _ in routes]
    width, height = arrange([*chain(*lanes), *boxes.values()], lanes, _GUTTER)
    return render(
        "drawing.html",
        "graph",
        title=title,
        width=round(width),
        height=round(height),
        line=_LINE,
        vertices=[(vertex, boxes[key], lines[key], _brief(vertex.caption)) for key, vertex in vertices.items()],
        edges=[
            (edge, label, _brief(edge.label), *_paths(route, label))
            for edge, (route, label) in zip(edges, routes, strict=True)
        ],
    )


def _brief(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 1]}…"


def _lines(name: str) -> list[str]:
    return textwrap.wrap(name[: 4 * _CELLS_A_LINE], _CELLS_A_LINE, max_lines=3, placeholder="…") or [""]


def _box(column: int, lines: Sequence[str], caption: str) -> Slot:
    width = max(_NAME_CELL * max(map(cell_len, lines)), _SMALL_CELL * cell_len(_brief(caption)))
    return Slot(column, width + 2 * _PADDING, _LINE * (len(lines) + bool(caption)) + _PADDING)


def _route(edge: Edge, source: Slot, target: Slot) -> tuple[list[Slot], Slot]:
    """The slots from source to target, and the one among them that holds the label."""
    step = 1 if target.column >= source.column else -1
    between = [Slot(column, 0, 2) for column in range(source.column + step, target.column, step)]
    between = between or [Slot(source.column + 1, 0, 2)]
    label = between[len(between) // 4 * 2]
    label.width = _SMALL_CELL * max(cell_len(_brief(edge.label)), cell_len(edge.note)) + 2 * _PADDING
    label.height = 2 * _LINE + 2
    route = [source, *between, target]
    for first, second in pairwise(route):
        first.neighbours.append(second)
        second.neighbours.append(first)
    return route, label


def _paths(route: Sequence[Slot], label: Slot) -> tuple[str, str]:
    """The line and its arrowhead. That stands by the label, since at a node it would be lost among other edges."""
    source, *between, target = route
    step = 1 if target.column >= source.column else -1
    points = [(source.side(step), source.y), *((slot.side(side), slot.y) for slot in between for side in (-step, step))]
    if source.column == target.column:  # it turns back, on the side of the label where its target lies
        turn = label.y + (_LINE + 2) * (1 if target.y >= source.y else -1)
        points += [(label.side(1), turn), (label.side(-1), turn), (target.side(1), target.y)]
    else:
        points.append((target.side(-step), target.y))
    curves = (
        f"C{(x1 + x2) / 2 + bulge:.1f} {y1:.1f} {(x1 + x2) / 2 + bulge:.1f} {y2:.1f} {x2:.1f} {y2:.1f}"
        for (x1, y1), (x2, y2) in pairwise(points)
        for bulge in [_PADDING * (x1 == x2)]
    )
    line = f"M{points[0][0]:.1f} {points[0][1]:.1f}{''.join(curves)}"
    return line, f"M{label.side(step):.1f} {label.y:.1f}l{-9 * step} -5v10z"
