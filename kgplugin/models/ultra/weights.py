"""The published checkpoints. No other file is ever loaded."""

import contextlib
import hashlib
import http.client
import io
import urllib.request
from pathlib import Path

import torch
from torch import Tensor

from kgplugin import paths
from kgplugin.errors import InputError, RetryableError

PUBLISHER = "https://raw.githubusercontent.com/DeepGraphLearning/ULTRA/427966ad8ed60420eef034063d44f3153addff90/ckpts"
SHA256 = {
    "ultra_3g": "fdedc01b0045fc089d2ad5da08569466b7b221691fe978a18e91082bbb133c18",
    "ultra_4g": "48a046e708adf5632d87c30eacae01f5f51466b2301effdc2cb42358d22854e0",
    "ultra_50g": "f1c5377b2cf547aaa67520ffb6fce27b75b6eb3417b86dc9cf9dba89964ed10f",
    "ultraquery": "9b6dc20801c35e7c9ebe65764acb4ed9cb5bffc6b0a0a727bd48935589e9388d",
}
_MOST_BYTES = 3_000_000


def load_weights(name_or_path: str) -> tuple[str, dict[str, Tensor]]:
    """The checkpoint's published name and its tensors. A name is downloaded once, into the cache folder."""
    content = _fetch(name_or_path) if name_or_path in SHA256 else _read(Path(name_or_path))
    if not (name := _identify(content)):
        # One message for every cause, so that a caller learns nothing about the server's other files.
        raise InputError(
            f"The weights '{name_or_path}' are neither one of {', '.join(SHA256)} nor the path of an unchanged copy "
            "of one on the engine's machine."
        )
    tensors = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)["model"]
    return name, {key.removeprefix("model.model."): tensor for key, tensor in tensors.items()}


def is_downloaded(name: str) -> bool:
    return _identify(_read(_cached(name))) == name


def _cached(name: str) -> Path:
    return paths.cache() / "ultra" / f"{name}.pth"


def _identify(content: bytes) -> str | None:
    digest = hashlib.sha256(content).hexdigest()
    return next((name for name, published in SHA256.items() if published == digest), None)


def _read(path: Path) -> bytes:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and 0 < path.stat().st_size <= _MOST_BYTES:
            return path.read_bytes()
    return b""


def _fetch(name: str) -> bytes:
    cached, url = _cached(name), f"{PUBLISHER}/{name}.pth"
    if _identify(content := _read(cached)) == name:
        return content
    advice = "Try again, or fetch it yourself and give its path as the setting `weights`."
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, http.client.HTTPException) as error:
        raise RetryableError(f"Could not download {url}: {error}. {advice}") from None
    if _identify(content) != name:
        raise RetryableError(f"The download of {url} does not have the published hash. {advice}")
    paths.write_atomically(cached, content)
    return content
