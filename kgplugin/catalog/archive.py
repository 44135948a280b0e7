"""The file format of models and checkpoints: safetensors, with one JSON document in its metadata. Never pickle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec
from safetensors import SafetensorError

from kgplugin.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 1
_LONGEST_HEADER = 10**8


def encode(document: object, tensors: Mapping[str, "Tensor"]) -> bytes:
    from safetensors.torch import save

    metadata = {"kgplugin_format": str(FORMAT_VERSION), "kgplugin": msgspec.json.encode(document).decode()}
    return save({name: value.detach().cpu().contiguous() for name, value in tensors.items()}, metadata)


def read_document(file: BinaryIO, what: str) -> Any:
    """Without reading the tensors, or importing torch."""
    with reading(what):
        length = int.from_bytes(file.read(8), "little")
        metadata = json.loads(file.read(length if length < _LONGEST_HEADER else 0))["__metadata__"]
        if (version := int(metadata["kgplugin_format"])) > FORMAT_VERSION:
            raise InputError(f"{what} has format {version}, from a newer kgplugin. Upgrade to use it.")
        return json.loads(metadata["kgplugin"])


def decode(content: bytes, what: str) -> tuple[Any, dict[str, "Tensor"]]:
    from safetensors.torch import load

    document = read_document(BytesIO(content), what)
    with reading(what):
        return document, load(content)


def section(tensors: Mapping[str, "Tensor"], prefix: str) -> dict[str, "Tensor"]:
    """The tensors named `prefix/...`, without the prefix."""
    return {name.removeprefix(f"{prefix}/"): value for name, value in tensors.items() if name.startswith(f"{prefix}/")}


def prefixed(prefix: str, tensors: Mapping[str, "Tensor"]) -> dict[str, "Tensor"]:
    return {f"{prefix}/{name}": value for name, value in tensors.items()}


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Whatever does not fit together in here is the file's fault."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{what} is damaged, or is not a kgplugin model.") from error
