"""The one interface to Neo4j. Bolt and the jar's bridge both implement it, so logic above it is written once."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kgplugin.graph.arrays import Ints

Row = dict[str, Any]
Parameters = Mapping[str, Any] | None


@dataclass(frozen=True)
class NodeRef:
    """A node in a verb's arguments or rows, by its internal id. Each face turns it into a real node."""

    id: int


@dataclass(frozen=True)
class RelationshipRef:
    id: int


@dataclass(frozen=True)
class Topology:
    """Relationships as packed columns of internal ids."""

    ids: "Ints"
    starts: "Ints"
    ends: "Ints"
    type: "Ints"  # into `types`
    types: tuple[str, ...]


@dataclass(frozen=True)
class Changes:
    """What was touched since a cursor. Without `complete`, anything may have been."""

    cursor: Any
    complete: bool
    nodes: list[int]
    relationships: list[int]


class Database(ABC):
    """Statements run as Cypher 5. Send and return plain values: ids through `id(n)`, times as text."""

    identity: str  # stable across restarts, different for every database
    user: str
    import_folder: Path | None = None  # where `kg.load` may read

    @abstractmethod
    def read(self, query: str, parameters: Parameters = None) -> list[Row]:
        """Read committed data, in a transaction of its own that cannot write."""

    @abstractmethod
    def write(self, query: str, parameters: Parameters = None) -> list[Row]:
        """Run in the open transaction (a procedure's caller's, or `transaction()`), else in one of its own."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Make the enclosed writes atomic. Inside a procedure call they already are, with the caller."""

    @abstractmethod
    def topology(self) -> Topology:
        """Every committed relationship."""

    def changes(self, cursor: Any) -> Changes:
        """What changed since `cursor` (None at first). Only the jar can tell."""
        return Changes(None, False, [], [])


def quote(name: str) -> str:
    """A label, type or property key as Cypher text."""
    # Cypher expands \\uXXXX before it reads names, so a backslash is itself sent as such an escape.
    return "`" + name.replace("`", "``").replace("\\", "\\u005C") + "`"
