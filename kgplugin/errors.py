"""Errors, by what the caller can do about them."""

import difflib
import re
from collections.abc import Iterable

from kgloaders.errors import InputError, KgError

__all__ = ["Cancelled", "DatabaseError", "InputError", "KgError", "OutcomeUnknown", "RetryableError"]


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


_KINDS = {
    kind.__name__: kind for kind in (InputError, DatabaseError, RetryableError, OutcomeUnknown, Cancelled, KgError)
}


def to_text(error: BaseException) -> str:
    """An error as it crosses Neo4j, which passes on nothing but a message."""
    name = next((name for name, kind in _KINDS.items() if isinstance(error, kind)), None)
    return f"[{name}] {error}" if name else f"[KgError] Internal error ({type(error).__name__}): {error}"


def from_text(text: str) -> KgError | None:
    """The error of ours that a message holds, if any."""
    found = re.search(rf"(?:^|KgException: )\[({'|'.join(_KINDS)})\] (.*)", text, re.DOTALL)
    return _KINDS[found[1]](found[2]) if found else None
