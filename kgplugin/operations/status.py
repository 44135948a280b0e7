"""kg.status."""

import psutil

from kgplugin.options import Options
from kgplugin.runtime.context import Context
from kgplugin.store.database import Row
from kgplugin.version import __version__


def status(context: Context, config: Options) -> list[Row]:
    """The engine's version, process and load."""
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
        }
    ]
