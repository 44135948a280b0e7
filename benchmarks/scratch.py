"""What the benchmarks share: a throwaway Neo4j, the data folder, a stopwatch and a line of output."""

import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kgplugin.client.client import Client, connect

DATA = Path(os.environ.get("KGPLUGIN_DATA", "../shared/data"))


@contextmanager
def scratch_client() -> Iterator[Client]:
    """A client of an empty local Neo4j, which commands started from here also use."""
    from kgplugin.local.server import LocalServer  # a GPU host may lack its Java

    with tempfile.TemporaryDirectory() as home:
        os.environ.update(KGPLUGIN_HOME=home, NEO4J_URI="")
        try:
            with connect() as kg:
                yield kg
        finally:
            LocalServer().stop()


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_seconds(work: Callable[[], object], runs: int, before: Callable[[], object] = lambda: None) -> float:
    times = []
    for _ in range(runs):
        before()
        times.append(seconds(work))
    return statistics.median(times)


def show(**row: object) -> None:
    """One line of JSON, to four decimals."""
    print(json.dumps(json.loads(json.dumps(row, default=float), parse_float=lambda x: round(float(x), 4))), flush=True)
