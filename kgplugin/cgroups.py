"""The memory limits of this process's control groups, as containers and systemd set them. Versions 1 and 2."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

# By the type of the mount: the files of the limit and of the usage, and the prefix of the totals in memory.stat.
_FILES = {
    "cgroup2": ("memory.max", "memory.current", ""),
    "cgroup": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
PROC = Path("/proc/self")


class Limit(NamedTuple):
    total: int
    free: int


def memory_limits() -> Iterator[Limit]:
    """One for each group with a limit, from the process's own up. All of them bind."""
    for kind, folder in _groups(PROC):
        limit_file, usage_file, prefix = _FILES[kind]
        # A group without a limit has no such file, or says "max".
        with suppress(OSError, ValueError):
            limit, used = int((folder / limit_file).read_text()), int((folder / usage_file).read_text())
            stat = _statistics(folder)
            limit = min(limit, stat.get("hierarchical_memory_limit", limit))  # of parents that a container cannot see
            # The usage includes cached files, which the kernel drops before it kills.
            used -= stat.get(f"{prefix}active_file", 0) + stat.get(f"{prefix}inactive_file", 0)
            yield Limit(limit, max(limit - max(used, 0), 0))


def _statistics(folder: Path) -> dict[str, int]:
    lines = file.read_text().splitlines() if (file := folder / "memory.stat").exists() else []
    return {name: int(value) for name, value in map(str.split, lines)}


@cache
def _groups(proc: Path) -> list[tuple[str, Path]]:
    try:
        memberships, mounts = ((proc / name).read_text(errors="replace") for name in ("cgroup", "mountinfo"))
    except OSError:
        return []
    own = {}
    for line in memberships.splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(path)
    groups = []
    for line in mounts.splitlines():
        place, _, system = line.partition(" - ")
        (root, mount), (kind, *_, options) = place.split()[3:5], system.split()
        if kind in own and (kind == "cgroup2" or "memory" in options.split(",")):
            # A container has only its own part of the tree mounted.
            below = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            groups += [(kind, mount / part) for part in (below, *below.parents)]
    return groups
