"""What this machine's GPU can run. Each part is tried once, so that a fault costs speed and not the job."""

from functools import cache
from importlib import import_module

import torch

from kgplugin.graph.tensors import choose_device, fault_of, gpu_fault
from kgplugin.kernels.edges import Edges, Messages

_OLDEST_FOR_TRITON = 7, 0  # below this compute capability, its compiler can abort the process


def device_note(name: str = "auto") -> str | None:
    """For a training's notes: what falls back on the named device, and why."""
    if name == "auto" and torch.cuda.is_available() and (fault := gpu_fault()):
        return f"The CPU is used, because torch cannot use the GPU: {fault}."
    if choose_device(name).type == "cuda" and (fault := triton_fault()):
        return f"Message passing uses plain torch, which is slower, because Triton cannot run: {fault}."
    return None


def describe_device() -> str:
    """What `auto` means here."""
    device = choose_device()
    name = f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
    return f"{name}. {note}" if (note := device_note()) else name


@cache
def triton_fault() -> str | None:
    """Why the Triton kernels cannot run, such as that there is no C compiler to build their launcher."""
    return fault_of(_run_triton)


def _run_triton() -> None:
    functions = import_module("kgplugin.kernels.gpu.functions")
    if torch.cuda.get_device_capability() < _OLDEST_FOR_TRITON:
        raise RuntimeError("the GPU is too old for it")
    ones, first = torch.ones(1, 1, 16, device="cuda"), torch.zeros(1, 1, dtype=torch.int32)
    loop = Edges(torch.tensor([[0, 1]]), first, first, torch.ones(1, 1), 1).to(ones.device)
    functions.aggregate(loop, Messages(ones, ones, ones[:, :, 0], ones[0]), "sum").sum().item()
