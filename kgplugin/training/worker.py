"""What the launcher starts: `worker.py MEETING_FILE RANK PROCESSES`. It ends when its standard input closes."""

import os
import sys
import threading
from contextlib import suppress

from kgplugin.errors import RetryableError
from kgplugin.training import crew
from kgplugin.training.launcher import READY


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    print(READY, flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # nobody reads the pipe any more
    crew.join_locally(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    with suppress(RetryableError):  # The first process has failed, and says why itself.
        crew.serve()
