"""Where state lives, and how it is written."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs

from kgplugin.errors import InputError

_NAME = re.compile(r"\w[\w .-]{0,63}")
_SAFE_STEM = re.compile(r"[a-z0-9_ .-]+")
_DRAFT = ".kgdraft-"


def home() -> Path:
    return Path(os.environ.get("KGPLUGIN_HOME") or platformdirs.user_data_path("kgplugin")).absolute()


def cache() -> Path:
    """Downloads, shared by all homes."""
    return platformdirs.user_cache_path("kgplugin")


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def checked_name(kind: str, name: object) -> str:
    """A user's name for something that becomes a file name."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"Bad {kind} name {name!r}: use up to 64 letters, digits, spaces, '_', '-' and '.'.")
    return name


def stem_of(name: str) -> str:
    """A checked name as a file's stem, which is its own even where files ignore case and Unicode's normal forms."""
    return name if _SAFE_STEM.fullmatch(name) else f"{name}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def name_of(file: Path) -> str:
    return file.stem.partition("~")[0]


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, even after a crash. Only the owner can read the file."""
    folder = private_folder(path.parent)
    sweep_drafts(folder)
    with _locked(folder, alone=False) as opened:
        handle, draft = tempfile.mkstemp(dir=folder, prefix=_DRAFT)
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(handle)
            Path(draft).replace(path)
        except BaseException:
            Path(draft).unlink(missing_ok=True)
            raise
        os.fsync(opened)


def sweep_drafts(folder: Path, pattern: str = f"{_DRAFT}*") -> None:
    """Remove the partial files of writers that were killed, unless a writer is at work in the folder."""
    if drafts := list(folder.glob(pattern)):
        with suppress(OSError), _locked(folder, alone=True):
            for draft in drafts:
                draft.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path, alone: bool) -> Iterator[int]:
    """The system frees the lock when its process dies."""
    import fcntl  # here, so that the commands can start on Windows and say that it is not supported

    opened = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        yield opened
    finally:
        os.close(opened)
