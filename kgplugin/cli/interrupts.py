"""Ctrl-C ends a command with code 130, whatever a library makes of the exception."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

interrupted = threading.Event()


@contextmanager
def noting_interrupts() -> Iterator[None]:
    """Set `interrupted` on Ctrl-C. DuckDB and Arrow turn the exception into their own, and a finaliser drops it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.getsignal(signal.SIGINT)
    if previous is signal.default_int_handler:  # a shell's background job ignores the signal
        signal.signal(signal.SIGINT, _interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        interrupted.clear()


def _interrupt(*_: object) -> None:
    interrupted.set()
    raise KeyboardInterrupt
