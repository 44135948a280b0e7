"""Starts workers on this machine. They meet in a private file, since torchrun's store listens on every interface."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch

from kgplugin.errors import KgError

READY = "ready"


def loopback_only() -> dict[str, str]:
    """The variables that keep gloo and NCCL off the network."""
    name = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    return {"GLOO_SOCKET_IFNAME": name, "NCCL_SOCKET_IFNAME": f"={name}"}


@contextmanager
def local_workers(processes: int) -> Iterator[str]:
    """Run all but the first of `processes` until the block ends. Yields the file in which they wait for the first."""
    with ExitStack() as stack:
        meeting = str(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kgplugin-")), "store"))
        share = max(torch.get_num_threads() // processes, 1)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(share)
        workers = []
        for rank in range(1, processes):
            worker = subprocess.Popen(
                [sys.executable, "-P", "-m", "kgplugin.training.worker", meeting, str(rank), str(processes)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
                env=os.environ | {"OMP_NUM_THREADS": str(share)},
                start_new_session=True,  # Ctrl-C is for the first process
            )
            workers.append(stack.enter_context(worker))
            stack.callback(worker.kill)
        if not all(worker.stdout and f"{READY}\n" in worker.stdout for worker in workers):
            raise KgError("A worker process did not start.")
        yield meeting
