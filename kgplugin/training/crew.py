"""Several processes under torchrun. The first runs the program and makes every decision; the others do as it asks."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from kgplugin.errors import RetryableError

# The others wait while the first exports, validates or trains a method that is not shared.
_PATIENCE = timedelta(days=7)


@contextmanager
def crew() -> Iterator[None]:
    """Under torchrun, only the first process enters the block. The others help it, and exit when it leaves."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=_PATIENCE)
    if rank():
        while task := _announce(None):
            _perform(*task)
        distributed.destroy_process_group()
        sys.exit()
    # After a failure nothing is announced: the others learn of it when this process ends.
    yield
    _announce(None)
    distributed.destroy_process_group()


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def call_on_all(function: Callable[..., Any], *arguments: Any, here: Callable[[], Any] | None = None) -> list[Any]:
    """Each process's result of `function(*arguments)`. The first runs `here` in its place, if given."""
    try:
        _announce((function, arguments))
        return _perform(here, ()) if here else _perform(function, arguments)
    except RuntimeError as error:
        if "gloo" not in str(error).lower() and not isinstance(error, distributed.DistError):
            raise
        raise RetryableError(
            "A worker stopped. Start them all again; a training resumes from its checkpoint."
        ) from None


def _announce(task: Any) -> Any:
    message = [task]
    distributed.broadcast_object_list(message, device=torch.device("cpu"))
    return message[0]


def _perform(function: Callable[..., Any], arguments: tuple[Any, ...]) -> list[Any]:
    results: list[Any] = [None] * world_size()
    distributed.gather_object(function(*arguments), None if rank() else results)
    return results
