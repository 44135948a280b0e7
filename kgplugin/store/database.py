"""The one interface to Neo4j. Bolt and the jar's bridge both implement it, so logic above it is written once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import TYPE_CHECKING, Any

from kgplugin.errors import DatabaseError, KgError, RetryableError

if TYPE_CHECKING:
    from kgplugin.graph.arrays import Ints, Mask

Row = dict[str, Any]
Parameters = Mapping[str, Any] | None

_ASSIGNING_ROLES = "assign_role", "role_management", "dbms_actions"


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

    def select(self, rows: "Ints | Mask") -> "Topology":
        return Topology(self.ids[rows], self.starts[rows], self.ends[rows], self.type[rows], self.types)


@dataclass(frozen=True)
class Changes:
    """What was touched since a cursor. Without `complete`, anything may have been."""

    cursor: Any
    complete: bool
    nodes: list[int]
    relationships: list[int]


@dataclass(frozen=True)
class Identity:
    """What a database and its user are known by, apart from their names. Only the jar can tell the last two."""

    server: str  # of the installation or cluster
    store: str  # goes with the data into a dump or a backup; an import makes a new one
    database: str | None = None  # lasts from CREATE DATABASE to DROP DATABASE
    user: str | None = None  # lasts through a renaming; a user of LDAP or single sign-on has none


class Database(ABC):
    """Statements run as Cypher 5. Send and return plain values: ids through `id(n)`, times as text."""

    name: str
    user: str
    import_folder: Path | None = None  # where `kg.load` may read
    accounts_version: Hashable = None  # changes whenever `identity()` or `users()` may have
    privileges: Hashable = None  # what was read may be kept only for as long as this stays equal

    @abstractmethod
    def read(self, query: str, parameters: Parameters = None) -> list[Row]:
        """Read committed data, in a transaction of its own that cannot write."""

    @abstractmethod
    def write(self, query: str, parameters: Parameters = None) -> list[Row]:
        """Run in the open transaction (a procedure's caller's, or `transaction()`), else in one of its own."""

    @abstractmethod
    def write_apart(self, query: str, parameters: Parameters = None) -> list[Row]:
        """Run and commit at once, whatever becomes of the open transaction. It must need none of that one's locks."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[None]:
        """Make the enclosed writes atomic. Inside a procedure call they already are, with the caller."""

    def topology(self, types: Sequence[str] | None) -> Topology | None:
        """The committed relationships of these types (None for all), if there is a faster way than Cypher."""
        return None

    def changes(self, cursor: Any) -> Changes:
        """What changed since `cursor` (None at first). Only the jar can tell."""
        return Changes(None, False, [], [])

    @abstractmethod
    def constraints(self) -> list[Row]:
        """The `label` and `properties` of each constraint that makes nodes unique."""

    def is_blocking_others(self) -> bool:
        """Whether a procedure's caller holds locks that other transactions may be waiting for."""
        return False

    def identity(self) -> Identity:
        return Identity(*(self.read(f"CALL {scope}.info() YIELD id")[0]["id"] for scope in ("dbms", "db")))

    def users(self) -> dict[str, str] | None:
        """The id of each of the server's own users, by name. Only the jar can tell."""
        return None

    def is_admin(self) -> bool:
        """Whether the user may assign roles, and so take any privilege. On a server with no roles, everyone is one."""
        if all(row["roles"] is None for row in self.read("SHOW CURRENT USER YIELD roles")):
            return True
        rows = self.read("SHOW USER PRIVILEGES YIELD access, action")
        return {row["access"] for row in rows if row["action"] in _ASSIGNING_ROLES} == {"GRANTED"}


def quote(name: str) -> str:
    """A label, type or property key as Cypher text."""
    # Cypher expands \\uXXXX before it reads names, so a backslash is itself sent as such an escape.
    return "`" + name.replace("`", "``").replace("\\", "\\u005C") + "`"


def server_error(code: str, message: str) -> KgError:
    """Our error for one of Neo4j's."""
    # Reads are not isolated, so they can meet an entity that another transaction has just deleted.
    passing = code.endswith(("DeadlockDetected", "EntityNotFound", "Transaction.Outdated", "LockAcquisitionTimeout"))
    return RetryableError(message) if passing else DatabaseError(message)


class _Array(ABC):  # noqa: B024 - it recognises NumPy's values without importing NumPy
    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return hasattr(other, "tolist")


def plain(values: Parameters) -> dict[str, Any]:
    """With arrays as lists, and their scalars as Python's own."""
    return replace_within(dict(values or {}), _Array, lambda array: array.tolist())


def replace_within(value: Any, kinds: UnionType | type, replace: Callable[[Any], Any]) -> Any:
    """A copy of a Cypher value in which everything of the given kinds is replaced."""
    if isinstance(value, kinds):
        return replace(value)
    if isinstance(value, dict):
        return {key: replace_within(item, kinds, replace) for key, item in value.items()}
    if isinstance(value, list | tuple):
        # Bulk parameters are long lists of plain values, and not worth a call each.
        flat = {int, float, str, bool, type(None)}.issuperset(map(type, value))
        return list(value) if flat else [replace_within(item, kinds, replace) for item in value]
    return value
