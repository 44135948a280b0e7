"""A stand-in for a CUDA GPU. Its tensors hold real values on the CPU, report `cuda:0`, and refuse what CUDA refuses.

It finds tensors on the wrong device. It says nothing of CUDA's kernels, numerics or speed.
"""

from contextlib import contextmanager

import pytest
import torch
import torch._dynamo  # optimizers import it, and it must not remember a GPU
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_ACROSS_DEVICES = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}
_PRODUCTS = {"matmul", "__matmul__", "mm", "bmm", "mv", "dot", "linear"}


@contextmanager
def simulated_gpu(free=2**34):
    """For the calling thread. `free` is the bytes that the GPU says are free."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: True)
        patch.setattr(torch.cuda, "device_count", lambda: 1)
        patch.setattr(torch.cuda, "mem_get_info", lambda device: (free, 2 * free))
        patch.setattr(torch.cuda, "memory_stats", lambda device: {})
        patch.setattr(torch.accelerator, "current_accelerator", lambda **_: None)  # else optimizers ask the driver
        patch.setattr("kgplugin.kernels.operations._HAS_TRITON", False)
        with _Placement():
            yield


class _Placement(TorchFunctionMode):
    """The mark is on the storage, so that views and `.data` share it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        if name == "__get__":
            return _attribute(function, args[0])
        if name in _ACROSS_DEVICES:
            return function(*args, **kwargs)
        if name in ("to", "cpu", "cuda"):
            return _move(name, *args, **kwargs)
        tensors = _tensors((args, kwargs))
        placed = any(map(_on_gpu, tensors))
        if placed:
            _check(name, args, kwargs, tensors)
        if kwargs.get("device") is not None:
            placed = torch.device(kwargs["device"]).type == "cuda"
            made = function(*args, **kwargs | {"device": "cpu"})
            return (
                _mark(made.clone(), placed) if name == "as_tensor" and placed != _on_gpu(made) else _mark(made, placed)
            )
        result = function(*args, **kwargs)
        for tensor in _tensors(result) if placed else ():
            _mark(tensor, True)
        return result


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def _on_gpu(tensor):
    return tensor.layout == torch.strided and getattr(tensor.untyped_storage(), "on_gpu", False)


def _mark(tensor, placed):
    tensor.untyped_storage().on_gpu = placed
    return tensor


def _attribute(getter, tensor):
    if not _on_gpu(tensor):
        return getter(tensor)
    value = {"device": GPU, "is_cuda": True, "is_cpu": False}.get(getter.__self__.__name__, getter(tensor))
    return _mark(value, True) if isinstance(value, Tensor) else value


def _move(name, tensor, *args, copy=False, **kwargs):
    device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs) if name == "to" else (name, None, None, None)
    if args and isinstance(args[0], Tensor):
        placed = _on_gpu(args[0])
    else:
        placed = _on_gpu(tensor) if device is None else torch.device(device).type == "cuda"
    copy = copy or placed != _on_gpu(tensor)
    return _mark(tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format), placed)


def _check(name, args, kwargs, tensors):
    """Of a call that involves the GPU."""
    if name in ("numpy", "__array__"):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")
    if name in _PRODUCTS and not (tensors[0].is_floating_point() or tensors[0].is_complex()):
        raise RuntimeError(f"{name} is not implemented for integers on cuda:0")
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{name} got a generator on cpu for a tensor on cuda:0")
    if name in _INDEXING:  # a GPU tensor takes indexes from the CPU, but not the reverse
        tensors = _tensors((args[0], args[2:]))
    changed = args[0] if name in _INDEXING or (name.endswith("_") and not name.endswith("__")) else None
    # A single number on the CPU may take part, unless the result is written to it.
    if any(not _on_gpu(tensor) and (tensor.dim() or tensor is changed) for tensor in tensors):
        raise RuntimeError(f"{name} expected all tensors to be on the same device, but found cuda:0 and cpu")
