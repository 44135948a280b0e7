"""Accounts for every record: read = stored + skipped + rejected."""

from collections import Counter
from pathlib import Path
from typing import TextIO

import msgspec

from kgloaders.errors import InputError

REPEAT = "repeats an earlier record"
SHOWN_REJECTS = 10
KEPT_CHARACTERS = 100_000


class Report:
    def __init__(self, skip_invalid: bool = False, rejects_path: Path | None = None) -> None:
        self.read = 0
        self.stored = 0
        self.rejected = 0
        self.skipped: Counter[str] = Counter()  # by reason
        self.warnings: Counter[str] = Counter()  # kept, but worth a look
        self.notes: list[str] = []
        self.first_rejects: list[str] = []
        self.skip_invalid = skip_invalid
        self.rejects_path = rejects_path
        self._rejects: TextIO | None = None

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] += count

    def skip_stored(self, reason: str, count: int) -> None:
        """For records that were counted as stored before the reason came to light."""
        self.stored -= count
        self.skip(reason, count)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def reject(self, file: str, line: int | None, reason: str, record: str = "") -> None:
        """Stop the load, or set the record aside. The caller has counted it as read."""
        message = f"{place(file, line)}: {reason.rstrip('.')}."
        if not self.skip_invalid:
            raise InputError(f"{message} Nothing was loaded; --skip-invalid (skipInvalid) loads the valid records.")
        self.rejected += 1
        if len(self.first_rejects) < SHOWN_REJECTS:
            self.first_rejects.append(message)
        if self.rejects_path:
            entry = {"file": file, "line": line, "reason": reason, "record": record[:KEPT_CHARACTERS]}
            self._open_rejects(self.rejects_path).write(msgspec.json.encode(entry).decode() + "\n")

    def check_rejects(self, file: str, read_before: int, rejected_before: int) -> None:
        """A file that is mostly invalid was misread, so its other records cannot be trusted."""
        read, rejected = self.read - read_before, self.rejected - rejected_before
        if 2 * rejected > read:
            first = "".join(f" The first is {message}" for message in self.first_rejects[rejected_before:][:1])
            raise InputError(f"{file}: {rejected:,} of {read:,} records are invalid, so nothing was loaded.{first}")

    def nothing_stored(self, files: str) -> InputError:
        reasons = ", or ".join(self.skipped)
        why = f"every record {reasons}" if reasons else "it holds no records"
        return InputError(f"There is nothing to load in {files}: {why}.")

    def _open_rejects(self, path: Path) -> TextIO:
        try:
            self._rejects = self._rejects or path.open("w", encoding="utf-8")
        except OSError as error:
            raise InputError(f"Cannot write the rejects file {path}: {error.strerror}.") from None
        return self._rejects

    def close(self) -> None:
        if self._rejects:
            self._rejects.close()


def place(file: str, line: int | None) -> str:
    return f"{file}, line {line}" if line else file


def excerpt(text: str) -> str:
    """A value, short enough for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
