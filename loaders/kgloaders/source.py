"""A file to read, whatever its compression."""

import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from xopen import xopen

from kgloaders.errors import InputError
from kgloaders.limits import MAX_RECORD_BYTES

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
BOM = b"\xef\xbb\xbf"
CHUNK = 2**21


class _Tracked(io.RawIOBase):
    """Reports how far the file has been read. It has no name, so that its content decides the compression."""

    def __init__(self, file: io.FileIO, on_read: Callable[[int], None]) -> None:
        self._file = file
        self._on_read = on_read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._on_read(self._file.tell())
        return self._file.readinto(buffer) or 0


@dataclass(frozen=True)
class Source:
    name: str  # as the user knows it
    path: Path
    base: str = "file:///input"  # what relative IRIs are resolved against
    on_read: Callable[[int], None] = lambda position: None

    @property
    def suffix(self) -> str:
        """The extension under any compression's."""
        path = Path(self.name.lower())
        return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The decompressed bytes, after any byte order mark."""
        try:
            with io.FileIO(self.path) as file:
                raw = io.BufferedReader(_Tracked(file, self.on_read), 2**20)
                with xopen(cast(IO[bytes], raw), "rb", threads=0) as opened:
                    stream = cast(io.BufferedReader, opened)
                    if stream.peek(3).startswith(BOM):
                        stream.read(3)
                    yield stream
        except EOFError:
            raise self.cut_short() from None
        except UnicodeDecodeError:
            raise InputError(f"{self.name} is not UTF-8 text. Save it as UTF-8.") from None
        except Exception as error:
            # Each gzip and zstd backend has an error class of its own.
            backend = type(error).__module__.split(".")[0] in ("isal", "igzip_lib", "zlib_ng", "backports", "_zstd")
            if backend or isinstance(error, OSError | zlib.error | lzma.LZMAError):
                raise InputError(f"Cannot read {self.name}: {getattr(error, 'strerror', None) or error}.") from None
            raise

    def cut_short(self) -> InputError:
        return InputError(f"{self.name} is cut short: it ends in the middle of its data. Fetch it again.")

    def head(self, size: int = 2**16) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines without the last line end, each with the number of its first line."""
        with self.open() as stream:
            text = io.TextIOWrapper(stream, encoding="utf-8")
            line = 1
            while chunk := text.read(CHUNK):
                rest = text.readline(MAX_RECORD_BYTES)
                if len(rest) + len(chunk) - chunk.rfind("\n") > MAX_RECORD_BYTES:
                    raise self.too_long(line + chunk.count("\n"))
                chunk = (chunk + rest).removesuffix("\n")
                yield line, chunk
                line += chunk.count("\n") + 1

    def too_long(self, line: int | None, limit: int = MAX_RECORD_BYTES) -> InputError:
        where = f", line {line}" if line else ""
        return InputError(f"{self.name}{where}: a record is longer than the limit of {limit >> 20} MiB.")

    def line_of(self, text: str) -> int | None:
        """The first line that holds `text`, for parsers that give no positions."""
        for line, chunk in self.chunks():
            if (at := chunk.find(text)) >= 0:
                return line + chunk.count("\n", 0, at)
        return None
