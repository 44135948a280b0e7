"""Sugiyama's layered layout, for items whose columns are given."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

_SWEEPS = 4
_GAP = 8


@dataclass(eq=False)
class Slot:
    """A node, an edge's label, or the room for an edge to pass through a column."""

    column: int
    width: float
    height: float
    x: float = 0  # of its centre
    y: float = 0
    neighbours: list["Slot"] = field(default_factory=list)

    def side(self, direction: int) -> float:
        return self.x + direction * self.width / 2


def arrange(slots: Sequence[Slot], lanes: Iterable[Sequence[Slot]], gutter: float) -> tuple[float, float]:
    """Give every slot its place, and return the size of the whole. Ties keep the order of `slots`.

    A lane is the slots of one edge. It is made straight if nothing lies above it.
    """
    columns = [[slot for slot in slots if slot.column == number] for number in sorted({s.column for s in slots})]
    left = _GAP / 2
    for column in columns:
        width = max(slot.width for slot in column)
        for slot in column:
            slot.x = left + width / 2
            slot.width = slot.width or width
        left += width + gutter
    for sweep in range(2 * _SWEEPS + 1):
        direction = -1 if sweep % 2 else 1
        for column in columns[::direction]:
            wanted = {slot: _barycentre(slot, direction if sweep < _SWEEPS else 0) for slot in column}
            column.sort(key=wanted.__getitem__)
            _stack(column, wanted)
    uppermost = {column[0] for column in columns}
    for lane in filter(uppermost.issuperset, lanes):
        level = min(slot.y for slot in lane)
        for slot in lane:
            slot.y = level
    top = min(slot.y - slot.height / 2 for slot in slots) - _GAP / 2
    for slot in slots:
        slot.y -= top
    return left - gutter + _GAP / 2, max(slot.y + slot.height / 2 for slot in slots) + _GAP / 2


def _barycentre(slot: Slot, direction: int) -> float:
    """Of the neighbours that the sweep has passed; with no direction, of all."""
    passed = [other.y for other in slot.neighbours if (slot.column - other.column) * direction >= 0]
    return round(fmean(passed), 3) if passed else slot.y


def _stack(column: Sequence[Slot], wanted: Mapping[Slot, float]) -> None:
    """As near to the wanted heights as can be without overlap, by pooling adjacent violators."""
    offsets, bottom, pools = [], 0.0, list[list[float]]()
    for slot in column:
        offsets.append(bottom + slot.height / 2)
        bottom += slot.height + _GAP
        pools.append([wanted[slot] - offsets[-1]])
        while len(pools) > 1 and fmean(pools[-2]) > fmean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    shifts = (shift for pool in pools for shift in [fmean(pool)] * len(pool))
    for slot, offset, shift in zip(column, offsets, shifts, strict=True):
        slot.y = offset + shift


def columns_by_distance[Key: Hashable](nodes: Iterable[Key], edges: Iterable[tuple[Key, Key]]) -> dict[Key, int]:
    """How far each node is from the best connected one of its component."""
    neighbours, columns = defaultdict[Key, list[Key]](list), dict[Key, int]()
    for source, target in edges:
        neighbours[source].append(target)
        neighbours[target].append(source)
    for root in sorted(nodes, key=lambda node: -len(set(neighbours[node]))):
        reached = [] if root in columns else [root]
        columns.setdefault(root, 0)
        for node in reached:
            for other in neighbours[node]:
                if other not in columns:
                    columns[other] = columns[node] + 1
                    reached.append(other)
    return columns
