"""Names the source that a load's inputs are."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from kgloaders.read import Input
from kgloaders.source import Source
from kgloaders.staging import Staging
from kgplugin.errors import InputError
from kgplugin.store.loading.provenance import Origin


def _address(item: Input, scratch: Path) -> str | None:
    """None for what is no file, or only a copy of a stream."""
    if isinstance(item, Source):
        if item.path.is_relative_to(scratch):
            return None
        # A file in Neo4j's import folder goes by its name there, which gives away none of the server's folders.
        return str(item.path.resolve()) if item.base == item.path.absolute().as_uri() else item.base
    return str(Path(item).resolve()) if isinstance(item, str | os.PathLike) and Path(item).is_file() else None


def origin_of(inputs: Sequence[tuple[str | None, Input]], name: str | None, replace: bool, staging: Staging) -> Origin:
    """Each input comes with the type that the options give its rows, since one table can be read for several."""
    if name:
        return Origin(name, [])
    addresses = [(type_, _address(item, staging.folder)) for type_, item in inputs]
    if all(address for _, address in addresses):
        files = sorted({f"{type_}={address}" if type_ else str(address) for type_, address in addresses})
        return Origin(", ".join(files), files)
    if replace:
        raise InputError("This input has no file name, so --replace needs --source NAME, here and on its first load.")
    # Streams and data frames are known by their content.
    digest = hashlib.sha256()
    for path in sorted(staging.folder.glob("input*")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    digest.update(repr(addresses).encode())
    return Origin(f"input {digest.hexdigest()[:16]}", [])
