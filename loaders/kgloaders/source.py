"""A file to read, whatever its compression and encoding."""

import codecs
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import quote, unquote

from xopen import xopen

from kgloaders.errors import InputError
from kgloaders.limits import MAX_RECORD_BYTES

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
BOM = b"\xef\xbb\xbf"
CHUNK = 2**21
XML_ENCODING = re.compile(rb"""\s*<\?xml\s[^>]{0,200}?encoding\s*=\s*["']([\w.:-]{1,40})["']""")
_XML_IN_UTF16 = tuple("\ufeff<?xml".encode(order) for order in ("utf-16-le", "utf-16-be"))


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


class _Joined(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def stream_of(chunks: Iterable[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Joined(chunks), 2**16)


def _unreported(position: int) -> None:
    """A function with a name, so that a source can be sent to another process."""


@dataclass(frozen=True)
class Source:
    name: str  # as the user knows it
    path: Path
    base: str = "file:///input"  # what relative IRIs are resolved against
    on_read: Callable[[int], None] = _unreported
    encoding: str | None = None  # else UTF-8, or what an XML file declares
    folder: Path | None = None  # if set, no file outside it is read for this one

    @classmethod
    def confined(cls, folder: Path, name: str) -> "Source":
        """A file in Neo4j's import folder. As for LOAD CSV, `file:///a.tsv` is relative to it."""
        relative = unquote(name.removeprefix("file:")).lstrip("/") if name.startswith("file:") else name
        try:
            path = (folder / relative).resolve()
            if path.is_relative_to(folder.resolve()) and path.is_file():
                # Relative IRIs must not give away the server's folders.
                base = f"file:///{quote(path.relative_to(folder.resolve()).as_posix())}"
                return cls(relative, path, base, folder=folder)
        except (OSError, ValueError, RuntimeError):
            pass
        raise InputError(f"There is no file '{name}' in Neo4j's import folder, and kg.load reads nothing outside it.")

    def companion(self, name: str) -> "Source":
        """A file that the options name, such as a JSON-LD context."""
        return Source.confined(self.folder, name) if self.folder else Source(name, Path(name).expanduser())

    def untracked(self) -> "Source":
        """For a pass that is no progress."""
        return replace(self, on_read=_unreported)

    @property
    def suffix(self) -> str:
        """The extension under any compression's."""
        path = Path(self.name.lower())
        return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The decompressed bytes, with text as UTF-8 and after any byte order mark."""
        encoding = None
        try:
            with io.FileIO(self.path) as file:
                raw = io.BufferedReader(_Tracked(file, self.on_read), 2**20)
                with xopen(cast(IO[bytes], raw), "rb", threads=0) as opened:
                    stream = cast(io.BufferedReader, opened)
                    if encoding := self._encoding(stream.peek(256)):
                        text = io.TextIOWrapper(stream, encoding, newline="")
                        stream = stream_of(iter(lambda: text.read(2**16).encode(), b""))
                    if stream.peek(3).startswith(BOM):
                        stream.read(3)
                    yield stream
        except EOFError:
            raise self.cut_short() from None
        except UnicodeError:
            raise self.undecodable(encoding) from None
        except Exception as error:
            # Each gzip and zstd backend has an error class of its own.
            backend = type(error).__module__.split(".")[0] in ("isal", "igzip_lib", "zlib_ng", "backports", "_zstd")
            if backend or isinstance(error, OSError | zlib.error | lzma.LZMAError):
                raise InputError(f"Cannot read {self.name}: {getattr(error, 'strerror', None) or error}.") from None
            raise

    def _encoding(self, start: bytes) -> str | None:
        """What to decode the file from. None for UTF-8, and for Parquet, which is no text."""
        declared = XML_ENCODING.match(start)
        name = self.encoding or ("utf-16" if start.startswith(_XML_IN_UTF16) else declared and declared[1].decode())
        if not name or start.startswith(b"PAR1"):
            return None
        try:
            "x".encode(name)  # fails for codecs such as `zlib`, too
        except (LookupError, ValueError):
            raise InputError(f"Cannot read {self.name}: '{name}' is not a known text encoding.") from None
        return None if codecs.lookup(name).name in ("utf-8", "utf-8-sig") else name

    def undecodable(self, encoding: str | None = None) -> InputError:
        return InputError(
            f"{self.name} is not {encoding or 'UTF-8'} text. "
            "Name its encoding with --encoding (encoding), such as cp1252, or save it as UTF-8."
        )

    def cut_short(self) -> InputError:
        return InputError(f"{self.name} is cut short: it ends in the middle of its data. Fetch it again.")

    def head(self, size: int = 2**16) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def blocks(self) -> Iterator[bytes]:
        with self.open() as stream:
            while block := stream.read(CHUNK):
                yield block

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
