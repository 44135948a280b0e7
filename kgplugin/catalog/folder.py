"""A folder of named models. Each is one file, replaced atomically, with its training's last checkpoint beside it."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
from safetensors import safe_open

from kgplugin.catalog import archive
from kgplugin.catalog.record import Record
from kgplugin.catalog.trained_model import TrainedModel, read_graph_tensor, read_split
from kgplugin.errors import InputError, unknown
from kgplugin.graph.graph import Graph
from kgplugin.graph.splits import Split
from kgplugin.paths import checked_name, write_atomically

_MODEL, _CHECKPOINT = ".kgmodel", ".checkpoint"


@dataclass(frozen=True)
class Catalog:
    folder: Path

    def names(self) -> list[str]:
        return self._names(_MODEL)

    def resumable(self) -> list[str]:
        return self._names(_CHECKPOINT)

    def version(self, name: str) -> tuple[int, ...]:
        """Changes whenever the model is replaced."""
        status = self._existing(name).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def record(self, name: str) -> Record:
        with self._existing(name).open("rb") as file, archive.reading(_title(name)):
            return msgspec.convert(archive.read_document(file, _title(name))["record"], Record)

    def load(self, name: str) -> TrainedModel:
        """On the CPU if it was trained so by choice, else on the best device."""
        device = "cpu" if self.record(name).recipe.device == "cpu" else "auto"
        return TrainedModel.from_bytes(self._existing(name).read_bytes(), _title(name), device)

    def training_data(self, name: str) -> tuple[Graph, Split | None]:
        """The names that it was trained on, as a graph, and its split unless it was imported. Reads no weights."""
        with archive.reading(_title(name)), safe_open(self._existing(name), "pt") as file:
            tensors = {key: file.get_tensor(key) for key in list(file.keys()) if not key.startswith("members/")}
            return read_graph_tensor(tensors["vocabulary"]), read_split(tensors) if "split/graph" in tensors else None

    def save(self, name: str, model: TrainedModel) -> None:
        write_atomically(self._file(name, _MODEL), model.to_bytes(with_split=True))

    def checkpoint(self, name: str) -> bytes:
        if name not in self.resumable():
            self._existing(name)
            raise InputError(f"{_title(name)} was imported, so it has no checkpoint to resume from. Train it anew.")
        return self._file(name, _CHECKPOINT).read_bytes()

    def save_checkpoint(self, name: str, content: bytes) -> None:
        write_atomically(self._file(name, _CHECKPOINT), content)

    def drop_checkpoint(self, name: str) -> None:
        self._file(name, _CHECKPOINT).unlink(missing_ok=True)

    def drop(self, name: str) -> None:
        if name not in self.resumable():
            self._existing(name)
        self._file(name, _MODEL).unlink(missing_ok=True)
        self.drop_checkpoint(name)

    def _names(self, suffix: str) -> list[str]:
        return sorted(file.name.removesuffix(suffix) for file in self.folder.glob(f"*{suffix}"))

    def _file(self, name: str, suffix: str) -> Path:
        return self.folder / (checked_name("model", name) + suffix)

    def _existing(self, name: str) -> Path:
        if (file := self._file(name, _MODEL)).exists():
            return file
        if name in self.resumable():
            raise InputError(
                f"{_title(name)} has not finished training. Wait for it, or carry on with kg.model.resume."
            )
        raise unknown("model", name, self.names())


def _title(name: str) -> str:
    return f"Model '{name}'"
