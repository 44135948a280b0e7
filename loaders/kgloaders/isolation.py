"""Reads files in a child process with a memory limit, so that no input can take the calling process down."""

import io
import os
import pickle
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from kgloaders.errors import InputError, KgError
from kgloaders.limits import MAX_READER_BYTES
from kgloaders.read import Input, as_list, stage
from kgloaders.staging import Staging

_POLL_SECONDS = 0.02
_OUT_OF_MEMORY = re.compile(r"memory allocation of|MemoryError|OutOfMemory|bad_alloc|annot allocate memory")
_TABLES = "SELECT table_name FROM duckdb_tables()"


def stage_isolated(
    inputs: Input | Sequence[Input],
    staging: Staging,
    labels: Sequence[Input] = (),
    on_progress: Callable[[float], None] = lambda fraction: None,
    memory: int = MAX_READER_BYTES,
    reader: Callable[..., Any] = stage,
    **more: Any,
) -> Any:
    """As `reader`, for paths and sources. `on_progress` is called many times a second, and cancels by raising."""
    folder = staging.folder / "reader"
    folder.mkdir()
    _save(folder / "request", (_state(staging), reader, inputs, labels, more))
    fraction = np.memmap(folder / "progress", np.float64, "w+", shape=1)
    memory = min(memory, psutil.virtual_memory().available // 2)
    status = _run(folder, memory, lambda: on_progress(float(fraction[0])))
    if status != 0:
        names = ", ".join(str(getattr(item, "name", item)) for item in as_list(inputs))
        raise _failure(names, status, memory, (folder / "log").read_text(errors="replace"))
    result = pickle.loads((folder / "result").read_bytes())
    if isinstance(result, KgError):
        raise result
    state, tables, returned = result
    _restore(staging, state)
    for (table,) in staging.sql(_TABLES):
        staging.sql(f'DROP TABLE "{table}"')
    for number, table in enumerate(tables):
        on_progress(float(fraction[0]))
        path = folder / f"{number}.parquet"
        staging.replace(f'"{table}"', "FROM read_parquet(?, hive_partitioning = false)", str(path))
        path.unlink()
    return returned


def _run(folder: Path, memory: int, on_poll: Callable[[], None]) -> int | None:
    """The child's exit status, or None if it passed the limit.

    Resident memory is watched, because a limit on address space would count what allocators merely reserve.
    """
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "TMPDIR": str(folder)}
    with (
        (folder / "log").open("wb") as log,
        psutil.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment) as child,
    ):
        try:
            while (status := child.poll()) is None:
                on_poll()
                with suppress(psutil.NoSuchProcess):
                    if child.memory_info().rss > memory:
                        return None
                time.sleep(_POLL_SECONDS)
            return status
        finally:
            with suppress(psutil.NoSuchProcess):
                child.kill()


def _failure(names: str, status: int | None, memory: int, log: str) -> KgError:
    if status is None or _OUT_OF_MEMORY.search(log):
        return InputError(
            f"Reading {names} needs more memory than it may take in the shared engine (at most {memory >> 20:,} MiB). "
            "Nothing was loaded. Split the input, or use `kgplugin load`."
        )
    cause = f"signal {-status}" if status < 0 else (log.strip().splitlines() or [f"exit status {status}"])[-1][:300]
    return KgError(f"The process that was reading {names} crashed ({cause}). Nothing was loaded.")


def _state(staging: Staging) -> dict[str, Any]:
    """All that a staging area knows besides its tables."""
    return {name: value for name, value in vars(staging).items() if name[0] != "_" and name != "folder"}


def _restore(staging: Staging, state: dict[str, Any]) -> None:
    for name, value in state.items():
        if name in ("report", "predicates"):  # the caller holds these too
            vars(getattr(staging, name)).update(vars(value))
        else:
            setattr(staging, name, value)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """The report's open file stays behind."""
        return (type(None), ()) if isinstance(value, io.IOBase) else NotImplemented


def _save(path: Path, value: object) -> None:
    with path.open("wb") as file:
        _Pickler(file).dump(value)


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _serve(folder: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with suppress(OSError):  # when a container runs out of memory, Linux then ends this process and not its parent
        Path("/proc/self/oom_score_adj").write_text("1000")
    state, reader, inputs, labels, more = pickle.loads((folder / "request").read_bytes())
    fraction = np.memmap(folder / "progress", np.float64, "r+")
    try:
        with Staging(state["options"]) as staging:
            _restore(staging, state)
            returned = reader(inputs, staging, labels, fraction.fill, **more)
            tables = [table for (table,) in staging.sql(_TABLES)]
            for number, table in enumerate(tables):
                # Small row groups keep within the memory that staging has.
                path = str(folder / f"{number}.parquet")
                staging.sql(f'COPY "{table}" TO ? (FORMAT parquet, ROW_GROUP_SIZE 16384)', path)
            _save(folder / "result", (_state(staging), tables, returned))
    except KgError as error:
        _save(folder / "result", error)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
