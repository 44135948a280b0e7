"""Several processes. The first runs the program and makes every decision; the others do as it asks."""

import importlib
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import torch
from torch import distributed

from kgplugin.errors import InputError, RetryableError
from kgplugin.graph.tensors import gpu_fault
from kgplugin.training import messages
from kgplugin.training.launcher import local_workers, loopback_only

# The others wait while the first exports, validates or trains a method that is not shared.
_PATIENCE = timedelta(days=7)
_tasks: dict[str, Callable[..., Any]] = {}


def task[Task: Callable[..., Any]](function: Task) -> Task:
    """Let the first process ask for this function by its name. A worker runs no other."""
    _tasks[function.__name__] = function
    return function


@contextmanager
def crew(processes: int = 1) -> Iterator[None]:
    """Share the block's work among `processes` on this machine, or among those that torchrun started.

    Under torchrun, only the first process enters the block. The others help it, and exit when it leaves.
    """
    launched = int(os.environ.get("WORLD_SIZE", 1))
    if launched > 1 and processes > 1:
        raise InputError("torchrun has started the processes already. Leave out --processes.")
    if launched == processes == 1:
        yield
        return
    with ExitStack() as stack:
        if processes > 1:
            join_locally(stack.enter_context(local_workers(processes)), 0, processes)
        else:
            if os.environ.get("LOCAL_WORLD_SIZE") == str(launched):
                os.environ.update(loopback_only())
            _join(int(os.environ.get("LOCAL_RANK", 0)))
        if rank():
            serve()
            sys.exit()
        stack.callback(distributed.destroy_process_group)
        # After a failure nothing is announced: the others learn of it when their connections close.
        yield
        with _noticing_a_loss():
            _broadcast(None)


def join_locally(meeting_file: str, own_rank: int, processes: int) -> None:
    os.environ.update(loopback_only())
    _join(own_rank, store=distributed.FileStore(meeting_file, processes), rank=own_rank, world_size=processes)


def serve() -> None:
    """Do as the first process asks, until it is done."""
    importlib.import_module("kgplugin.training.distributed")  # it defines the tasks
    with _noticing_a_loss():
        while asked := _broadcast(None):
            name, arguments = asked
            _gather(_tasks[name](*arguments))
    distributed.destroy_process_group()


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def call_on_all(function: Callable[..., Any], *arguments: Any, here: Callable[[], Any] | None = None) -> list[Any]:
    """Each process's result of a `task`. The first runs `here` in its place, if given."""
    with _noticing_a_loss():
        _broadcast((function.__name__, arguments))
        return _gather(here() if here else function(*arguments))


def _join(local_rank: int, **meeting: Any) -> None:
    gpu = local_rank % torch.cuda.device_count() if torch.cuda.is_available() else None
    backend = "gloo"
    if gpu is not None and not gpu_fault(gpu):
        torch.cuda.set_device(gpu)
        backend = "cpu:gloo,cuda:nccl"
    distributed.init_process_group(backend, timeout=_PATIENCE, **meeting)


@contextmanager
def _noticing_a_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if "gloo" not in str(error).lower() and not isinstance(error, distributed.DistError):
            raise
        raise RetryableError(
            "A worker stopped. Start them all again; a training resumes from its checkpoint."
        ) from None


def _broadcast(value: Any) -> Any:
    """The first process's value."""
    if rank():
        return _receive(lambda tensor: distributed.broadcast(tensor, 0))
    _send(value, lambda tensor: distributed.broadcast(tensor, 0))
    return value


def _gather(value: Any) -> list[Any]:
    """Every process's value, on the first."""
    if rank():
        _send(value, lambda tensor: distributed.send(tensor, 0))
        return []
    return [value, *(_receive(partial(distributed.recv, src=other)) for other in range(1, world_size()))]


def _send(value: Any, transfer: Callable[[torch.Tensor], object]) -> None:
    message = messages.encode(value)
    transfer(torch.tensor([len(message)]))
    transfer(message)


def _receive(transfer: Callable[[torch.Tensor], object]) -> Any:
    transfer(size := torch.zeros(1, dtype=torch.int64))
    transfer(message := torch.empty(int(size), dtype=torch.uint8))
    return messages.decode(message)
