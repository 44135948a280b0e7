"""Refusing work that would not fit."""

import psutil

from kgplugin.errors import InputError


def free_memory() -> int:
    return psutil.virtual_memory().available


def require_memory(size: int, what: str) -> None:
    if size > (free := free_memory()):
        raise InputError(
            f"{what[0].upper()}{what[1:]} needs about {size / 2**30:,.1f} GB of memory and {free / 2**30:,.1f} GB is "
            "free. Narrow the graph with kg.graph.project."
        )
