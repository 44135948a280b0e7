"""Errors, by what the caller can do about them."""

import difflib
from collections.abc import Iterable

from kgloaders.errors import InputError, KgError

__all__ = ["Cancelled", "DatabaseError", "InputError", "KgError", "OutcomeUnknown", "RetryableError", "unknown"]


class DatabaseError(KgError):
    """Neo4j refused a statement."""


class RetryableError(KgError):
    """A passing failure. Nothing was changed, and the same call may succeed."""


class OutcomeUnknown(KgError):
    """The connection broke during a commit, which may or may not have happened."""


class Cancelled(KgError):
    """The job was cancelled, or the caller's transaction was terminated."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`, with the nearest one as a hint."""
    by_folded = {choice.casefold(): choice for choice in choices}
    message = f"Unknown {kind} '{name}'."
    if close := difflib.get_close_matches(str(name).casefold(), by_folded, n=1):
        message += f" Did you mean '{by_folded[close[0]]}'?"
    elif 0 < len(by_folded) <= 20:
        message += f" Choose from: {', '.join(sorted(by_folded.values()))}."
    return InputError(message)
