"""The file format of models and checkpoints: safetensors, with one JSON document in its metadata. Never pickle."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO
from typing import TYPE_CHECKING, Any, BinaryIO

import msgspec
from safetensors import SafetensorError

from kgplugin.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

FORMAT_VERSION = 2
_FIRST_WITH_CHECKSUM = 2
# The SHA-256 of the whole file, taken while its own place holds zeros.
_CHECKSUM = re.compile(rb'"kgplugin_sha256": ?"([0-9a-f]{64})"')
_BLANK = "0" * 64
_LONGEST_HEADER = 10**8


def encode(document: object, tensors: Mapping[str, "Tensor"]) -> bytes:
    from safetensors.torch import save

    metadata = {"kgplugin_format": str(FORMAT_VERSION), "kgplugin": msgspec.json.encode(document).decode()}
    arrays = {name: value.detach().cpu().contiguous() for name, value in tensors.items()}
    content = save(arrays, metadata | {"kgplugin_sha256": _BLANK})
    before, _, after = _around_checksum(content)
    return b"".join([before, _checksum(before, after), after])


def read_document(file: BinaryIO, what: str) -> Any:
    """Without reading the tensors, or importing torch. The checksum is not checked."""
    with reading(what):
        return json.loads(_read_metadata(file, what)["kgplugin"])


def decode(content: bytes, what: str) -> tuple[Any, dict[str, "Tensor"]]:
    from safetensors.torch import load

    with reading(what):
        metadata = _read_metadata(BytesIO(content), what)
        if "kgplugin_sha256" in metadata or int(metadata["kgplugin_format"]) >= _FIRST_WITH_CHECKSUM:
            before, stated, after = _around_checksum(content)
            if stated != _checksum(before, after):
                raise InputError(f"{what} is damaged, or is not a kgplugin model: its checksum does not match.")
        return json.loads(metadata["kgplugin"]), load(content)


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


def _read_metadata(file: BinaryIO, what: str) -> dict[str, str]:
    length = int.from_bytes(file.read(8), "little")
    metadata = json.loads(file.read(length if length < _LONGEST_HEADER else 0))["__metadata__"]
    if (version := int(metadata["kgplugin_format"])) > FORMAT_VERSION:
        raise InputError(f"{what} has format {version}, from a newer kgplugin. Upgrade to use it.")
    return metadata


def _around_checksum(content: bytes) -> tuple[memoryview, bytes, memoryview]:
    if not (found := _CHECKSUM.search(content)):
        raise ValueError("there is no checksum")
    return memoryview(content)[: found.start(1)], found[1], memoryview(content)[found.end(1) :]


def _checksum(before: memoryview, after: memoryview) -> bytes:
    digest = hashlib.sha256(before)
    digest.update(_BLANK.encode())
    digest.update(after)
    return digest.hexdigest().encode()
