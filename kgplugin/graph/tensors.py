"""A graph as torch tensors, in the layouts that PyTorch Geometric and PyKEEN read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

from kgplugin.errors import InputError, unknown
from kgplugin.graph.arrays import Ints
from kgplugin.graph.graph import Graph


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """The named device, checked to be present and to work. `auto` is a CUDA GPU where torch can use one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and not gpu_fault() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise unknown("device", name, ["auto", "cpu", "cuda", "mps"]) from None
    present = {"cpu": 1, "meta": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= present.get(device.type, 0):
        raise InputError(f"There is no '{device}' device on this machine. Use device 'cpu' or 'auto'.")
    if device.type == "cuda" and (fault := gpu_fault(device.index)):
        raise InputError(f"torch cannot use the '{device}' device: {fault}. Use device 'cpu' or 'auto'.")
    return device


def gpu_fault(index: int | None = None) -> str | None:
    """Why torch cannot compute on a GPU that it lists, such as one that is too old for its build."""
    try:
        return _probe_gpu(index)
    except RuntimeError as error:
        return str(error)


@cache
def _probe_gpu(index: int | None) -> str | None:
    def compute() -> None:
        ones = torch.ones(2, 2, device="cuda" if index is None else f"cuda:{index}")
        (ones @ ones).sum().item()

    return fault_of(compute)


def fault_of(probe: Callable[[], None]) -> str | None:
    """The first line of the probe's error, if any. A full GPU raises instead, so that nobody remembers it."""
    try:
        probe()
    except Exception as error:
        if "out of memory" in str(error):
            raise RuntimeError("it is out of memory") from None
        return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
    return None


@dataclass(frozen=True, eq=False)
class GraphTensors:
    graph: Graph  # the id mapping: keys, types, qualifier names and literals
    triples: torch.Tensor  # int64 [statements, 3]: head, type, tail
    qualifiers: torch.Tensor  # int64 [3, entries]: name, value, statement
    confidence: torch.Tensor  # float32 [statements]; NaN is unknown
    node_ids: Ints | None = None  # [entities], Neo4j's own, for a graph that came from it
    relationship_ids: Ints | None = None  # [statements]

    @classmethod
    def of(cls, graph: Graph, device: str | torch.device, *database_ids: Ints) -> "GraphTensors":
        device = choose_device(device)
        qualifiers = graph.qualifiers
        confidence = np.full(graph.num_statements, np.nan) if graph.confidence is None else graph.confidence
        return cls(
            graph,
            torch.as_tensor(np.stack([graph.head, graph.type, graph.tail], 1), dtype=torch.int64, device=device),
            torch.as_tensor(
                np.stack([qualifiers.name, qualifiers.value, qualifiers.statement]), dtype=torch.int64, device=device
            ),
            torch.tensor(confidence, dtype=torch.float32, device=device),
            *database_ids,
        )

    @property
    def edge_index(self) -> torch.Tensor:
        """int64 [2, statements]"""
        return self.triples[:, [0, 2]].T.contiguous()

    @property
    def edge_type(self) -> torch.Tensor:
        """int64 [statements]"""
        return self.triples[:, 1]
