"""What the processes of a training send each other: JSON and tensors, so that no message can run code."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kgplugin.catalog import archive


def encode(value: Any) -> Tensor:
    """uint8 [bytes], from JSON's values, tuples, bytes, arrays and tensors. Tensors arrive on the CPU."""
    tensors: dict[str, Tensor] = {}

    def stored(kind: str, tensor: Tensor) -> dict[str, str]:
        tensors[name := str(len(tensors))] = tensor
        return {kind: name}

    def tagged(item: Any) -> Any:
        match item:
            case np.generic():
                return tagged(item.item())
            case float() if not math.isfinite(item):
                return {"float": str(item)}
            case None | int() | float() | str():
                return item
            case list():
                return list(map(tagged, item))
            case tuple():
                return {"tuple": list(map(tagged, item))}
            case dict():
                return {"dict": [[tagged(key), tagged(part)] for key, part in item.items()]}
            case bytes():
                return stored("bytes", torch.tensor(np.frombuffer(item, np.uint8)))
            case np.ndarray():
                return stored("array", torch.from_numpy(item.copy()))
            case Tensor():
                return stored("tensor", item.detach().to("cpu", copy=True))  # the format refuses shared memory
        raise TypeError(f"A {type(item).__name__} cannot be sent to another process.")

    return torch.frombuffer(bytearray(archive.encode(tagged(value), tensors)), dtype=torch.uint8)


def decode(message: Tensor) -> Any:
    document, tensors = archive.decode(message.numpy().tobytes(), "A message from another process")

    def untagged(item: Any) -> Any:
        match item:
            case list():
                return list(map(untagged, item))
            case {"float": text}:
                return float(text)
            case {"tuple": parts}:
                return tuple(untagged(parts))
            case {"dict": pairs}:
                return dict(untagged(pairs))
            case {"bytes": name}:
                return tensors[name].numpy().tobytes()
            case {"array": name}:
                return tensors[name].numpy()
            case {"tensor": name}:
                return tensors[name]
        return item

    return untagged(document)
