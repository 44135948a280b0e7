"""What the values of a table's first rows look like, a column at a time."""

import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

import numpy as np

from kgloaders.names import local_name
from kgloaders.tables.cells import NUMBER
from kgloaders.tables.rows import Rows

MANY = 30  # values, from which their counts say more than chance
_MOST_ROWS, _FIRST_ROWS = 10_000, 200
_MOST_MATCHED = 300
_NUMBER = re.compile(NUMBER)
_TIME = re.compile(r"-?[\d#]{1,4}([/.-])[\d#]{1,2}\1[\d#]{1,4}([T ].*)?|[12]\d{3}(-\d\d)?|\d{9,13}")
_TYPE_NAME = re.compile(
    r"P\d{1,4}|[a-z]{2,}([A-Z][a-z]*)+|(?i:(is|has|was)[_ ].*|.*[_ ](of|in|by|to|at|for|with|on|from))"
    r"|(Is|Has)[A-Z]\w*|\w+(Of|In|By|To|For|With)"
)


def form_of(cell: str) -> str:
    """What ids of one kind share: `Q0` for `Q42`, `#` for a number, and for words their case."""
    if _NUMBER.match(cell) or _TIME.fullmatch(cell):
        return "#"
    if coded := re.match(r"(\D*)\d", cell):
        return coded[1] + "0"
    if spaced := re.match(r"/[^/]+/|\w+:(?=\S)", cell):
        return spaced[0] + ":" * cell.count(":")
    return "A" if cell.isupper() else "Aa" if cell[:1].isupper() else "a"


def is_type_name(cell: str) -> bool:
    """Whether it is spelled as only relations are, like `bornIn`, `part_of` and `P31`."""
    return bool(_TYPE_NAME.fullmatch(local_name(cell)))


class Values:
    """One column's filled cells. Its length is the number of distinct ones."""

    def __init__(self, cells: list[str]) -> None:
        self.counts = Counter(filter(None, cells))
        self.rows = self.counts.total()
        self._some = [cell[:200] for cell in list(self.counts)[:: len(self.counts) // _MOST_MATCHED + 1]]

    def __len__(self) -> int:
        return len(self.counts)

    def mostly(self, test: Callable[[str], object], share: float = 0.9) -> bool:
        return bool(self._some) and sum(map(bool, map(test, self._some))) >= share * len(self._some)

    @cached_property
    def form(self) -> str | None:
        form, count = (Counter(map(form_of, self._some)).most_common(1) or [("", 0)])[0]
        return form if form and count >= 0.8 * len(self._some) else None

    @property
    def numeric(self) -> bool:
        """Numbers or dates."""
        return self.form == "#"

    @property
    def coded(self) -> bool:
        """Ids such as `Q42`."""
        return (self.form or "").endswith("0")

    @cached_property
    def integer(self) -> bool:
        return self.mostly(str.isdecimal, 1)

    @cached_property
    def largest(self) -> int:
        return max(int(cell[:30]) for cell in self._some) if self.integer else 0

    @cached_property
    def temporal(self) -> bool:
        return self.mostly(_TIME.fullmatch, 0.8)

    @cached_property
    def type_names(self) -> bool:
        return self.mostly(is_type_name, 0.5)

    @property
    def nearly_distinct(self) -> bool:
        """Phrases are exempt, since relations that were extracted from text seldom repeat."""
        return self.rows >= MANY and len(self) >= 0.9 * self.rows and not self.phrases

    @property
    def phrases(self) -> bool:
        return self.form == "a" and self.mostly(lambda cell: " " in cell, 0.5)

    def shared(self, other: "Values") -> float:
        """Jaccard's index."""
        both = len(self.counts.keys() & other.counts.keys())
        return both / max(len(self) + len(other) - both, 1)


class Sample:
    """The first of some rows, and others spread evenly, since files are often sorted."""

    def __init__(self, rows: Rows) -> None:
        index = np.arange(len(rows))
        self.rows = rows.select((index < _FIRST_ROWS) | (index % (len(rows) // _MOST_ROWS + 1) == 0))
        self._columns: dict[int, Values] = {}

    def __getitem__(self, at: int) -> Values:
        if at not in self._columns:
            self._columns[at] = Values(self.rows.column(at).to_pylist())
        return self._columns[at]
