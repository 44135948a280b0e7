"""A folder of named models. Each is one file, replaced atomically.

Beside it lie the checkpoint that it was made from and, apart from that, the pending one of a training that is not live.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from safetensors import safe_open

from kgplugin.catalog import archive
from kgplugin.catalog.health import check_weights
from kgplugin.catalog.record import Member, Record
from kgplugin.catalog.trained_model import TrainedModel, read_graph_tensor, read_split
from kgplugin.errors import InputError, RetryableError, unknown
from kgplugin.graph.graph import Graph
from kgplugin.graph.splits import Split
from kgplugin.paths import checked_name, name_of, private_folder, stem_of, write_atomically

_MODEL, _CHECKPOINT, _PENDING = ".kgmodel", ".checkpoint", ".pending"


@dataclass(frozen=True)
class Catalog:
    folder: Path

    def names(self) -> list[str]:
        return self._names(_MODEL)

    def has(self, name: str) -> bool:
        return self._file(name, _MODEL).exists()

    def resumable(self) -> list[str]:
        return self._names(_CHECKPOINT, _PENDING)

    def pending(self) -> list[str]:
        """The names with a training that has not become their model."""
        return self._names(_PENDING)

    def version(self, name: str) -> tuple[int, ...]:
        """Changes whenever the model is replaced."""
        status = self._existing(name).stat()
        return status.st_ino, status.st_mtime_ns, status.st_size

    def record(self, name: str) -> Record:
        with self._existing(name).open("rb") as file, archive.reading(_title(name)):
            return msgspec.convert(archive.read_document(file, _title(name))["record"], Record)

    def load(self, name: str, device: str | None = None) -> TrainedModel:
        """By default on the CPU if it was trained so by choice, else on the best device."""
        device = device or ("cpu" if self.record(name).recipe.device == "cpu" else "auto")
        model = TrainedModel.from_bytes(self._existing(name).read_bytes(), _title(name), device)
        check_weights(model, _title(name))
        return model

    def verify(self, name: str) -> None:
        """Raises what `load` would. A sound file is read only once."""
        _verify(self, name, self.version(name))

    def training_data(self, name: str) -> tuple[Graph, Split | None]:
        """The names that it was trained on, as a graph, and its split unless it was imported. Keeps no weights."""
        self.verify(name)
        with archive.reading(_title(name)), safe_open(self._existing(name), "pt") as file:
            tensors = {key: file.get_tensor(key) for key in list(file.keys()) if not key.startswith("members/")}
            return read_graph_tensor(tensors["vocabulary"]), read_split(tensors) if "split/graph" in tensors else None

    def save(self, name: str, model: TrainedModel) -> None:
        """Make a training live, with the checkpoint that it left. A model with no split has none."""
        self._write(name, model)
        if model.split is None:
            self._remove(name, _CHECKPOINT, _PENDING)
        else:
            self._promote(name)

    def update(self, name: str, model: TrainedModel) -> None:
        """Rewrite a live model whose members are unchanged. Its split and its checkpoints stay."""
        self._existing(name)
        self._write(name, model if model.split else replace(model, split=self.training_data(name)[1]))

    def checkpoint(self, name: str) -> bytes:
        """To resume from: that of the last training, whether or not it became the model."""
        for suffix in _PENDING, _CHECKPOINT:
            if (file := self._file(name, suffix)).exists():
                return file.read_bytes()
        self._existing(name)
        raise InputError(f"{_title(name)} was imported, so it has no checkpoint to resume from. Train it anew.")

    def load_with_checkpoint(self, name: str) -> tuple[TrainedModel, bytes]:
        """A model and the checkpoint that it was made from: its members before they learned the held-out edges."""
        version, model = self.version(name), self.load(name)
        content = None
        # In this order, since `save` may turn the first into the second at any moment.
        for suffix in _PENDING, _CHECKPOINT:
            with suppress(FileNotFoundError):
                if self._led_to_model(name, file := self._file(name, suffix)):
                    content = file.read_bytes()
        if version != self.version(name):
            raise RetryableError(f"{_title(name)} was replaced during the call. Try again.")
        if content is None:
            cause = "has lost its checkpoint" if model.split else "was imported"
            raise InputError(f"{_title(name)} {cause}, so it has no held-out edges. Give some as 'test' (--test).")
        return model, content

    def save_checkpoint(self, name: str, content: bytes) -> None:
        """It stays pending until `save`."""
        # A kill in the middle of `save` leaves the live model's checkpoint where this one goes.
        if not self._led_to_model(name, self._file(name, _CHECKPOINT)):
            self._promote(name)
        write_atomically(self._file(name, _PENDING), content)

    def drop(self, name: str) -> None:
        if name not in self.resumable():
            self._existing(name)
        self._remove(name, _MODEL, _CHECKPOINT, _PENDING)

    def move(self, name: str, to: "Catalog") -> None:
        private_folder(to.folder)
        for suffix in _PENDING, _CHECKPOINT, _MODEL:
            if (file := self._file(name, suffix)).exists():
                file.rename(to._file(name, suffix))

    def _names(self, *suffixes: str) -> list[str]:
        return sorted({name_of(file) for suffix in suffixes for file in self.folder.glob(f"*{suffix}")})

    def _file(self, name: str, suffix: str) -> Path:
        return self.folder / (stem_of(checked_name("model", name)) + suffix)

    def _write(self, name: str, model: TrainedModel) -> None:
        check_weights(model, _title(name))
        write_atomically(self._file(name, _MODEL), model.to_bytes(with_split=True))

    def _promote(self, name: str) -> bool:
        if is_own := self._led_to_model(name, pending := self._file(name, _PENDING)):
            pending.replace(self._file(name, _CHECKPOINT))
        return is_own

    def _led_to_model(self, name: str, checkpoint: Path) -> bool:
        """Judged by content, so that neither a kill nor an overwrite by version 0.1.0 can pair the wrong files."""
        try:
            with archive.reading(_title(name)):
                (saved, saved_split), (live, live_split) = map(_outline, (checkpoint, self._file(name, _MODEL)))
                before, after = (msgspec.convert(part["members"], list[Member]) for part in (saved, live["record"]))
        except (FileNotFoundError, InputError):
            return False
        return (
            saved_split == live_split
            and len(before) == len(after)
            and all(
                (old.method, old.settings, old.validation) == (new.method, new.settings, new.validation)
                and old.steps <= new.steps
                for old, new in zip(before, after, strict=True)
            )
        )

    def _remove(self, name: str, *suffixes: str) -> None:
        for suffix in suffixes:
            self._file(name, suffix).unlink(missing_ok=True)

    def _existing(self, name: str) -> Path:
        if (file := self._file(name, _MODEL)).exists():
            return file
        if name in self.resumable():
            raise InputError(
                f"{_title(name)} has not finished training. Wait for it, or carry on with kg.model.resume."
            )
        raise unknown("model", name, self.names())


def _outline(path: Path) -> tuple[Any, dict[str, bytes]]:
    """A file's document, and the ids of its held-out statements."""
    with safe_open(path, "np") as file:
        held_out = {part: file.get_tensor(f"split/{part}").tobytes() for part in ("valid", "test")}
        return json.loads(file.metadata()["kgplugin"]), held_out


@lru_cache(maxsize=1024)
def _verify(catalog: Catalog, name: str, version: tuple[int, ...]) -> None:
    catalog.load(name, "cpu")


def _title(name: str) -> str:
    return f"Model '{name}'"
