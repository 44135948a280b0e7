"""Files for the user to read, which appear only when they are whole."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def draft_of(path: Path, suffix: str | None = None) -> Iterator[Path]:
    """A file to write, by default with the same suffix. It takes the place of `path`, unless the block fails."""
    if path.exists() and not path.is_file():  # a pipe or a device
        yield path
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}{suffix or path.suffix}")
    try:
        yield draft
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
