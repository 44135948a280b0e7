"""Compiled loops that release the GIL, and the threads that run them.

numba's own `parallel` is not used: its portable threading layer aborts when two callers enter it at once.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numba
import torch
from numba.core.caching import FunctionCache

_helpers = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="kernel")


class _Cache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """An index from before an upgrade may name a class that has since moved, which numba takes for an error."""
        try:
            return super().load_overload(signature, context)
        except (ImportError, AttributeError):
            self.flush()
            return None


def _cached(dispatcher: Any) -> Any:
    dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and cache on disk. No fast-math: a recomputed message must round as it did before."""
    return _cached(numba.njit(function, nogil=True, error_model="numpy"))


def compiled_fast_math[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, but the compiler may reorder sums so as to vectorise them."""
    return _cached(numba.njit(function, nogil=True, fastmath=True, error_model="numpy"))


def share_out[Task](work: Callable[[Task], None], tasks: Sequence[Task]) -> None:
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
