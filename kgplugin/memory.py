"""Fitting work into free memory, and refusing what would not fit. With no device, or any but CUDA, it is the host's."""

from typing import TYPE_CHECKING

import psutil

from kgplugin.cgroups import memory_limits
from kgplugin.errors import InputError

if TYPE_CHECKING:
    import torch

_BATCH_SHARE = 0.5  # of a GPU's free memory: estimates are rough, and other calls run beside this one


def total_memory() -> int:
    """The host's, or less in a container."""
    return min([psutil.virtual_memory().total, *(limit.total for limit in memory_limits())])


def free_memory(device: "torch.device | None" = None) -> int:
    if not _is_gpu(device):
        return min([psutil.virtual_memory().available, *(limit.free for limit in memory_limits())])
    from torch import cuda

    # The driver counts the blocks that torch keeps for reuse as taken.
    return cuda.mem_get_info(device)[0] + cuda.memory_reserved(device) - cuda.memory_allocated(device)


def require_memory(size: int, what: str, device: "torch.device | None" = None) -> None:
    if size > (free := free_memory(device)):
        kind, otherwise = ("GPU memory", ", or use device 'cpu'") if _is_gpu(device) else ("memory", "")
        raise InputError(
            f"{what[0].upper()}{what[1:]} needs about {size / 2**30:,.1f} GB of {kind} and {free / 2**30:,.1f} GB is "
            f"free. Narrow the graph with kg.graph.project{otherwise}."
        )


def fitting_batch(wanted: int, bytes_each: int, device: "torch.device") -> int:
    """`wanted`, or on a GPU as many as fit, and at least one. It can differ from call to call."""
    if not _is_gpu(device):
        return wanted
    return max(min(wanted, int(_BATCH_SHARE * free_memory(device)) // max(bytes_each, 1)), 1)


def _is_gpu(device: "torch.device | None") -> bool:
    return device is not None and device.type == "cuda"
