"""A trained model: its members, how they are blended and calibrated, and the names that it was trained on."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from kgplugin.catalog import archive
from kgplugin.catalog.record import Record
from kgplugin.graph.graph import Graph
from kgplugin.graph.packing import pack, unpack
from kgplugin.graph.qualifiers import Qualifiers
from kgplugin.graph.splits import Split
from kgplugin.graph.tensors import choose_device
from kgplugin.graph.vocabulary import Alignment, Vocabulary
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.calibration.curve import Calibration
from kgplugin.models.protocol import Model, Predictor
from kgplugin.models.registry import model_class
from kgplugin.paths import write_atomically

_PARTS = "train", "valid", "test"
_NO_IDS = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Head:
    """One way to turn the members into a calibrated predictor."""

    members: tuple[str, ...]
    weights: np.ndarray | None = None  # a blend's; None for one member as it is
    calibration: Calibration = field(default_factory=Calibration)

    def bind(self, members: Mapping[str, Predictor], alignment: Alignment, fallback: str | None = None) -> Predictor:
        if self.weights is None:
            predictor = copy.copy(members[self.members[0]])
        else:
            spare = members[fallback] if fallback else None
            predictor = BlendPredictor(members, self.members, self.weights[alignment.relations], spare)
        predictor.calibration = self.calibration.aligned(alignment.relations)
        return predictor


@dataclass(frozen=True, eq=False)
class TrainedModel:
    record: Record
    members: Mapping[str, Model]  # by method
    heads: tuple[Head, ...]  # the whole model; then, if a member is slow, one without it for bulk work
    vocabulary: Vocabulary
    split: Split | None = None  # what it was trained on. Only the catalog stores it: a saved model holds no facts.

    def bind(self, graph: Graph) -> Predictor:
        """The predictor for any graph. Entities are matched by key, and types by name."""
        return bind_heads(self.members, self.heads, self.record.fallback, graph, self.vocabulary.align(graph))

    def save(self, path: Path | str) -> None:
        write_atomically(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: Path | str, device: str = "auto") -> Self:
        return cls.from_bytes(Path(path).read_bytes(), str(path), device)

    def to_bytes(self, with_split: bool = False) -> bytes:
        tensors = {"vocabulary": _graph_tensor(_without_statements(self.vocabulary))}
        for method, model in self.members.items():
            tensors |= archive.prefixed(f"members/{method}", model.state_dict())
        tensors |= {
            f"heads/{n}": torch.tensor(head.weights) for n, head in enumerate(self.heads) if head.weights is not None
        }
        if with_split and self.split:
            tensors |= split_tensors(self.split)
        heads = [{"members": head.members, "calibration": head.calibration} for head in self.heads]
        return archive.encode({"record": self.record, "heads": heads}, tensors)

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
            weights = {number: value.numpy() for number, value in archive.section(tensors, "heads").items()}
            heads = tuple(
                Head(tuple(head["members"]), weights.get(str(n)), msgspec.convert(head["calibration"], Calibration))
                for n, head in enumerate(document["heads"])
            )
            split = read_split(tensors) if "split/graph" in tensors else None
            return cls(record, members, heads, Vocabulary.of(read_graph_tensor(tensors["vocabulary"])), split)


def bind_heads(
    models: Mapping[str, Model], heads: Sequence[Head], fallback: str | None, graph: Graph, alignment: Alignment
) -> Predictor:
    members = {method: model.bind(graph, alignment) for method, model in models.items()}
    predictor, *bulk = (head.bind(members, alignment, fallback) for head in heads)
    if bulk and isinstance(predictor, BlendPredictor):
        predictor.bulk = bulk[0]
    return predictor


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
