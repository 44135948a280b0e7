"""Compiled loops that release the GIL, and the threads that run them.

numba's own `parallel` is not used: its portable threading layer aborts when two callers enter it at once.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numba
import torch

Task = TypeVar("Task")
Function = TypeVar("Function", bound=Callable[..., Any])

_helpers = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="kernel")


def compiled(function: Function) -> Function:
    """Compile on first use and cache on disk. No fast-math: a recomputed message must round as it did before."""
    return numba.njit(function, nogil=True, cache=True, error_model="numpy")


def compiled_fast_math(function: Function) -> Function:
    """As `compiled`, but the compiler may reorder sums so as to vectorise them."""
    return numba.njit(function, nogil=True, cache=True, fastmath=True, error_model="numpy")


def share_out(work: Callable[[Task], None], tasks: Sequence[Task]) -> None:
    """Run every task, on as many threads as torch uses. The caller is one of them."""
    waiting = iter(tasks)

    def drain() -> None:
        for task in waiting:
            work(task)

    started = [_helpers.submit(drain) for _ in range(min(torch.get_num_threads(), len(tasks)) - 1)]
    try:
        drain()
    finally:
        running = [future for future in started if not future.cancel()]
        wait(running)
    for future in running:
        future.result()
