"""Running a transaction again after a passing failure."""

import time
from collections.abc import Callable

from kgplugin.errors import DatabaseError, RetryableError

_ATTEMPTS = 5
_OUTAGE_SECONDS = 30  # as the driver's own retries: enough for a cluster to elect a leader
_LONGEST_PAUSE = 1.0


class Unavailable(RetryableError, DatabaseError):
    """No server could take the transaction just now. It was not committed."""


def retrying[Result](whole_transaction: Callable[[], Result]) -> Result:
    """A conflict gets a few attempts, and an outage half a minute."""
    conflicts, pause, deadline = 0, 0.02, None
    while True:
        try:
            return whole_transaction()
        except Unavailable as error:
            deadline = deadline or time.monotonic() + _OUTAGE_SECONDS
            if time.monotonic() >= deadline:
                # Not retryable, or an enclosing retry would wait as long again.
                raise DatabaseError(f"{error} Gave up after {_OUTAGE_SECONDS} s.") from None
        except RetryableError:
            if (conflicts := conflicts + 1) == _ATTEMPTS:
                raise
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
