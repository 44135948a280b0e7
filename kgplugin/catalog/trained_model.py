"""A trained model: its members, how they are blended and calibrated, and the names that it was trained on."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from kgplugin.catalog import archive
from kgplugin.catalog.assembly import decode_assembly, encode_assembly
from kgplugin.catalog.record import Record
from kgplugin.graph.arrays import Floats
from kgplugin.graph.graph import Graph
from kgplugin.graph.packing import pack, unpack
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.splits import Split
from kgplugin.graph.tensors import choose_device
from kgplugin.graph.vocabulary import Vocabulary
from kgplugin.inference.ensemble import Assembly
from kgplugin.inference.scorer import LinkScorer
from kgplugin.models.protocol import Model
from kgplugin.models.registry import model_class
from kgplugin.paths import write_atomically

_PARTS = "train", "valid", "test"
_NO_IDS = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class TrainedModel:
    record: Record
    members: Mapping[str, Model]  # by method
    assembly: Assembly
    vocabulary: Vocabulary
    # Only the catalog stores these two: a saved model holds no facts.
    split: Split | None = None  # what it was trained on
    test_ranks: Floats | None = None  # of the first questions on the test part, before it learned them

    def bind(self, graph: Graph) -> LinkScorer:
        """The scorer for any graph. Entities are matched by key, and types by name."""
        return self.assembly.bind(self.members, graph, self.vocabulary.align(graph))

    def knows_type(self, type_: str) -> bool:
        return type_ in self.vocabulary.types or any(member.knows_any_type for member in self.members.values())

    def save(self, path: Path | str) -> None:
        write_atomically(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: Path | str, device: str = "auto") -> Self:
        return cls.from_bytes(Path(path).read_bytes(), str(path), device)

    def to_bytes(self, with_split: bool = False) -> bytes:
        tensors = {"vocabulary": _graph_tensor(_without_statements(self.vocabulary))}
        for method, model in self.members.items():
            tensors |= archive.prefixed(f"members/{method}", model.state_dict())
        if with_split and self.split:
            tensors |= split_tensors(self.split)
            tensors |= {} if self.test_ranks is None else {"split/test_ranks": torch.tensor(self.test_ranks)}
        document, arrays = encode_assembly(self.assembly)
        return archive.encode({"record": self.record, **document}, tensors | arrays)

    @classmethod
    def from_bytes(cls, content: bytes, what: str, device: str = "auto") -> Self:
        """`what` names the source in errors."""
        chosen = choose_device(device)
        document, tensors = archive.decode(content, what)
        with archive.reading(what):
            record = msgspec.convert(document["record"], Record)
            members = {
                member.method: restore_model(member.method, member.settings, tensors).to(chosen).eval()
                for member in record.members
                if member.used
            }
            names = read_graph_tensor(tensors["vocabulary"])
            assembly = decode_assembly(document, tensors, record, len(names.types))
            split = read_split(tensors) if "split/graph" in tensors else None
            ranks = tensors["split/test_ranks"].numpy() if "split/test_ranks" in tensors else None
            return cls(record, members, assembly, Vocabulary.of(names), split, ranks)


def restore_model(method: str, settings: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Model:
    kind = model_class(method)
    return kind.restore(msgspec.convert(settings, kind.Settings), archive.section(tensors, f"members/{method}"))


def split_tensors(split: Split) -> dict[str, Tensor]:
    parts = {part: torch.tensor(getattr(split, f"{part}_ids"), dtype=torch.int32) for part in _PARTS}
    return archive.prefixed(
        "split", parts | {"graph": _graph_tensor(split.graph), "supplied": torch.tensor(split.supplied)}
    )


def read_split(tensors: Mapping[str, Tensor]) -> Split:
    stored = archive.section(tensors, "split")
    train, valid, test = (stored[part].numpy() for part in _PARTS)
    return Split(read_graph_tensor(stored["graph"]), train, valid, test, bool(stored["supplied"]))


def _without_statements(vocabulary: Vocabulary) -> Graph:
    qualifiers = Qualifiers(names=vocabulary.qualifier_names, literals=vocabulary.literals)
    return Graph(vocabulary.keys.cast(pa.large_string()), vocabulary.types, _NO_IDS, _NO_IDS, _NO_IDS, None, qualifiers)


def _graph_tensor(graph: Graph) -> Tensor:
    return torch.frombuffer(bytearray(pack(graph, _NO_IDS, _NO_IDS)), dtype=torch.uint8)


def read_graph_tensor(packed: Tensor) -> Graph:
    return unpack(packed.numpy().tobytes())[0]
