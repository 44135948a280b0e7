"""Keys for blank nodes that are private to a document and the same each time it is read."""

import hashlib
import re
import sqlite3
from collections.abc import Callable
from functools import cached_property

# The parser labels anonymous nodes at random, like this.
_RANDOM_LABEL = re.compile(r"[a-f][0-9a-f]{23,31}")
_HELD = 100_000
_SCOPE_DIGITS = 16


def scope_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_SCOPE_DIGITS]


class Blanks:
    """A written label is kept: `_:scope-label`. Anonymous nodes are numbered as they appear: `_:scope_7`."""

    def __init__(self, digest: Callable[[], str], dump: str | None) -> None:
        self._digest, self._dump = digest, dump
        self._numbers: dict[str, int] = {}
        self._count = 0
        self._spilled: sqlite3.Connection | None = None

    @cached_property
    def _document_scope(self) -> str:
        return self._digest()[:_SCOPE_DIGITS]

    @cached_property
    def _label_scope(self) -> str:
        return scope_of(self._dump) if self._dump else self._document_scope

    def key(self, label: str, written: bool) -> str:
        """`written` says that the syntax has no anonymous nodes, whatever the label looks like."""
        if written or not _RANDOM_LABEL.fullmatch(label):
            return f"_:{self._label_scope}-{label}"
        return f"_:{self._document_scope}_{self._numbers.get(label) or self._number(label)}"

    def _number(self, label: str) -> int:
        if self._spilled and (row := self._spilled.execute("SELECT n FROM t WHERE label = ?", [label]).fetchone()):
            return row[0]
        if len(self._numbers) >= _HELD:
            if not self._spilled:
                self._spilled = sqlite3.connect("")  # a temporary file
                self._spilled.execute("CREATE TABLE t (label TEXT PRIMARY KEY, n INTEGER) WITHOUT ROWID")
            self._spilled.executemany("INSERT INTO t VALUES (?, ?)", sorted(self._numbers.items()))
            self._numbers.clear()
        self._count += 1
        self._numbers[label] = self._count
        return self._count

    def close(self) -> None:
        if self._spilled:
            self._spilled.close()
