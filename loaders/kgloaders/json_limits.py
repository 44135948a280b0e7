"""Limits on JSON that hold before any of it is decoded."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from kgloaders.errors import InputError
from kgloaders.limits import MAX_JSON_NESTING, MAX_RECORD_BYTES
from kgloaders.report import place
from kgloaders.source import CHUNK, Source

_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1


def checked_json(
    chunks: Iterable[bytes], source: Source, line: int | None = None, most_values: int | None = None
) -> Iterator[bytes]:
    """Passes on each chunk once it is checked. The parsers recurse, and deep nesting would overflow their stacks."""
    depth, values, open_text, in_text, escaped = 0, 0, 0, False, False
    for chunk in chunks:
        text = _ESCAPE.sub(b"  ", b" " + chunk[1:] if escaped else chunk)
        escaped = text.endswith(b"\\")
        codes = np.frombuffer(text, np.uint8)
        quoted = np.logical_xor.accumulate(codes == ord('"')) ^ in_text
        depths = depth + np.cumsum(_STEPS[codes] * ~quoted, dtype=np.int32)
        if depths.max() > MAX_JSON_NESTING:
            where = place(source.name, line)
            raise InputError(f"{where} is nested more than {MAX_JSON_NESTING} deep, which is the limit.")
        # A chunk is shorter than the limit, so only a string that began in an earlier one can pass it.
        first_quote = text.find(b'"')
        open_text += len(text) if first_quote < 0 else first_quote
        if in_text and open_text > MAX_RECORD_BYTES:
            raise source.too_long(line)
        if first_quote >= 0:
            open_text = len(text) - text.rfind(b'"') - 1
        if most_values and (values := values + int(np.count_nonzero((codes == ord(",")) & ~quoted))) > most_values:
            raise too_many_values(source, line, most_values)
        depth, in_text = int(depths[-1]), bool(quoted[-1])
        yield chunk


def too_many_values(source: Source, line: int | None, limit: int) -> InputError:
    return InputError(f"{place(source.name, line)}: a record has more values than the limit of {limit:,}.")


def in_chunks(text: bytes | memoryview) -> Iterator[bytes]:
    return (bytes(text[start : start + CHUNK]) for start in range(0, len(text), CHUNK))
