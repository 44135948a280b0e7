"""Answers questions about a Neo4j graph as if the graph were complete."""

import os
from typing import TYPE_CHECKING, Any

from kgplugin.version import __version__

if TYPE_CHECKING:
    from kgplugin.client.client import connect

__all__ = ["__version__", "connect"]

# torch's idle threads would otherwise spin on the cores that our kernels and Neo4j need.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def __getattr__(name: str) -> Any:
    # The driver takes a while to import, and neither the engine nor `--help` needs it.
    if name == "connect":
        from kgplugin.client.client import connect

        return connect
    raise AttributeError(f"module 'kgplugin' has no attribute '{name}'")
