"""Where the plugin cannot run. The build runs this file too, so it imports only the standard library."""

import platform
import sys


def platform_fault() -> str | None:
    if platform.system() == "Windows":
        return (
            "kgplugin cannot run on Windows, because its engine needs Unix sockets. Install it, and Neo4j, inside WSL "
            "(`wsl --install`)."
        )
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        return (
            "kgplugin cannot run on an Intel Mac, because torch has no build for it. Use a Linux container or virtual "
            "machine. On Apple silicon, use an arm64 Python in place of this one."
        )
    return None


if __name__ == "__main__":
    sys.exit(platform_fault())
