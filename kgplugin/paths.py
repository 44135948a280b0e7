"""Where state lives, and how it is written."""

import hashlib
import os
import re
import tempfile
from pathlib import Path

import platformdirs

from kgplugin.errors import InputError

_NAME = re.compile(r"\w[\w .-]{0,63}")


def home() -> Path:
    return Path(os.environ.get("KGPLUGIN_HOME") or platformdirs.user_data_path("kgplugin")).absolute()


def cache() -> Path:
    """Downloads, shared by all homes."""
    return platformdirs.user_cache_path("kgplugin")


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def owner_folder(root: Path, database: str, user: str) -> Path:
    """The folder of one user's projections, models and jobs in one database."""
    return private_folder(root / "catalogs") / hashlib.sha256(f"{database}\0{user}".encode()).hexdigest()[:20]


def checked_name(kind: str, name: object) -> str:
    """A user's name for something that becomes a file name."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise InputError(f"Bad {kind} name {name!r}: use up to 64 letters, digits, spaces, '_', '-' and '.'.")
    return name


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, even after a crash. Only the owner can read the file."""
    with tempfile.NamedTemporaryFile(dir=private_folder(path.parent), prefix=".", delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
