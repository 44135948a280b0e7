"""kg.status."""

import psutil

from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.store.database import Row
from kgplugin.version import __version__


class StatusOptions(Options):
    device: bool = False


def status(context: Context, config: StatusOptions) -> list[Row]:
    """The engine's version, process and load. `device` also tries its GPU, which takes seconds the first time."""
    engine = psutil.Process()
    return [
        {
            "version": __version__,
            "pid": engine.pid,
            "memoryBytes": engine.memory_info().rss,
            "graphsHeld": len(context.workspace.mirrors),
            "callsRunning": len(context.workspace.calls),
            "jobsRunning": len(context.jobs.running()),
            "user": context.database.user,
            "device": _device() if config.device else None,
        }
    ]


def _device() -> str:
    from kgplugin.kernels.probe import describe_device  # it imports torch

    return describe_device()
