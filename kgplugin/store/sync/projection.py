"""The definition of a subgraph, and the folder of named ones."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from kgplugin.errors import InputError, unknown
from kgplugin.options import Options
from kgplugin.paths import checked_name, name_of, stem_of, write_atomically

FORMAT_VERSION = 1


class Selection(Options):
    """What a user can say of a subgraph."""

    labels: list[str] | None = None
    types: list[str] | None = None
    cypher: str | None = None  # every node, relationship and path that it returns
    params: dict[str, Any] = {}
    around: list[Any] | None = None  # keys; `kg.graph.project` also takes nodes
    hops: Annotated[int, msgspec.Meta(ge=0, le=20)] = 2
    key: str | dict[str, str] | None = None  # one property, or one per label
    qualifiers: list[str] | None = None
    confidence: str | None = None


class Projection(Selection):
    """What the user left out is found from the data when a model is trained, and stays fixed for that model."""

    resolved: bool = False
    notes: list[str] = []  # what was found from the data

    @property
    def selects(self) -> bool:
        """Whether its nodes are chosen by more than their labels."""
        return bool(self.cypher or self.around)

    def configuration(self) -> dict[str, Any]:
        """What the user set or was chosen for them."""
        given = msgspec.to_builtins(self)
        unused = {"resolved", "notes"} | (set() if self.around else {"hops"})
        return {key: value for key, value in given.items() if key not in unused and value not in (None, {}, [])}


class ProjectionFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def names(self) -> list[str]:
        return sorted(map(name_of, self._folder.glob("*.json")))

    def read(self, name: str) -> Projection:
        if name not in self.names():
            raise unknown("graph", name, self.names())
        stored = msgspec.json.decode(self._file(name).read_bytes())
        if stored["format"] > FORMAT_VERSION:
            raise InputError(f"Graph '{name}' was projected by a newer kgplugin. Upgrade to use it.")
        return msgspec.convert(stored["projection"], Projection)

    def write(self, name: str, projection: Projection) -> None:
        write_atomically(self._file(name), msgspec.json.encode({"format": FORMAT_VERSION, "projection": projection}))

    def remove(self, name: str) -> None:
        self._file(name).unlink()

    def move(self, name: str, to: "ProjectionFolder") -> None:
        to.write(name, self.read(name))
        self.remove(name)

    def _file(self, name: str) -> Path:
        return self._folder / f"{stem_of(checked_name('graph', name))}.json"
