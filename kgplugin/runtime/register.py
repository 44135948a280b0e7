"""The file that says whose each catalog folder is, and which models are published."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from kgplugin.errors import InputError, KgError
from kgplugin.paths import private_folder, write_atomically
from kgplugin.store.sync.projection import ProjectionFolder

FORMAT_VERSION = 1
MODELS, GRAPHS = "models", "graphs"  # within an owner's folder


class Owner(msgspec.Struct, rename="camel"):
    """One user in one database."""

    id: str  # what the graph's runs and predictions know them by
    folder: str
    user: str
    user_id: str | None = None  # Neo4j's
    dropped: bool = False
    published: dict[str, str | None] = {}  # each model, with the Cypher that its projection may run as other users


class DatabaseEntry(msgspec.Struct, rename="camel"):
    """One database of one server, and its owners."""

    server: str
    name: str
    id: str | None
    store: str
    owners: list[Owner] = []
    dropped: bool = False
    migrated: bool = False  # all the server's users have been given the folders that version 0.1.0 filed by name


class _Versioned(msgspec.Struct):
    format: int = FORMAT_VERSION


class Contents(_Versioned):
    databases: list[DatabaseEntry] = []

    def folders(self) -> dict[str, tuple[DatabaseEntry, Owner]]:
        return {owner.folder: (database, owner) for database in self.databases for owner in database.owners}


class Register:
    """Several processes may share it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._file = root / "owners.json"
        self._last = b"", Contents()

    def read(self) -> Contents:
        """The same object until the file changes. Do not alter it."""
        stored, last = self._stored(), self._last
        if stored != last[0]:
            last = self._last = stored, self._decode(stored)
        return last[1]

    @contextmanager
    def editing(self) -> Iterator[Contents]:
        with FileLock(private_folder(self.root) / "owners.lock"):
            stored = self._stored()
            contents = self._decode(stored)
            yield contents
            if (changed := msgspec.json.format(msgspec.json.encode(contents))) != stored:
                write_atomically(self._file, changed)

    def _stored(self) -> bytes:
        with suppress(FileNotFoundError):
            return self._file.read_bytes()
        return b""

    def _decode(self, stored: bytes) -> Contents:
        try:
            if msgspec.json.decode(stored or b"{}", type=_Versioned).format > FORMAT_VERSION:
                raise InputError(f"{self._file} was written by a newer kgplugin. Upgrade to use it.")
            return msgspec.json.decode(stored or b"{}", type=Contents)
        except msgspec.DecodeError:
            raise KgError(f"{self._file} is damaged. Restore it, or remove it and see kg.model.owners.") from None


def projections_in(folder: Path) -> ProjectionFolder:
    return ProjectionFolder(folder / GRAPHS)
