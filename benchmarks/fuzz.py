"""Feeds damaged files to the readers. Anything but a clean read or an InputError is a failure, and so is a hang.

    python -m benchmarks.fuzz --minutes 60
    python -m benchmarks.fuzz --seeds FILE_OR_FOLDER --reader MODULE:FUNCTION
    python -m benchmarks.fuzz --seed 3 --first 812 --cases 1     # one case again

A reader is a function of a path and a `random.Random`, from which it may draw its options. Each case is made from its
number and the seed alone.
"""

import argparse
import gzip
import multiprocessing
import pkgutil
import re
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import count, islice, takewhile
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from kgloaders.errors import InputError
from kgloaders.options import ReadOptions
from kgloaders.properties import entities_in, node_properties, statement_properties
from kgloaders.read import stage
from kgloaders.staging import Staging, tuples
from kgloaders.statements import COPY, Statement

_TESTS = Path(__file__).parents[1] / "tests"
SEEDS = _TESTS / "cases", _TESTS / "loaders" / "seeds"
_LARGEST_SEED = 2**18
_HANG_SECONDS = 60
_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*+"|<[^<>\s]*+>|[\w:.+@-]++|\s++|.', re.DOTALL)
_SYNTAX = rb"""" ' ''' \ < > << >> <<( )>> {| |} ~ [ ] ( ) { } , ; . # | ^^ @ _: & &# %FF <!-- <![CDATA[ </ />"""
_VALUES = rb"""null true [] {} "" -1 0 1e999 NaN 99999999999999999999999 "\ud800" "\u0000" \u0000 _kgId <a:> _:b = """
_ODD_BYTES = b"\0", b"\xff", b"\xc3", b"\xef\xbb\xbf", b"\r", b"\n", b"\t", b" ", "²٣\u2028".encode(), b"9" * 5000
_FRAGMENTS = *_SYNTAX.split(), *_VALUES.split(), *_ODD_BYTES
# Each with how often it is drawn.
_OPTIONS: list[tuple[float, str, Sequence[Any]]] = [
    (0.5, "skip_invalid", [True]),
    (0.08, "format", ["turtle", "trig", "ntriples", "nquads", "rdfxml", "jsonld", "wikidata", "table", "statements"]),
    (0.05, "encoding", ["cp1252", "latin-1", "utf-16", "utf-7"]),
    (0.1, "languages", [["all"], ["de"]]),
    (0.1, "reifiers", ["merge", "distinct"]),
    (0.05, "classes", [["Q5"]]),
    (0.05, "properties", [["P31", "P39"]]),
    (0.05, "header", [True, False]),
    (0.05, "separator", [",", "tab", " "]),
    (0.05, "relation", ["R"]),
    (0.05, "confidence", ["none", "4"]),
]


class Failure(NamedTuple):
    number: int
    name: str
    content: bytes
    cause: str


def read_file(path: Path, random: Random) -> None:
    """All that a load does before it needs a database."""
    options = {name: random.choice(choices) for share, name, choices in _OPTIONS if random.random() < share}
    if ".jsonld" in path.name and random.random() < 0.5:
        options["context"] = [str(random.choice([path, SEEDS[1] / "context.jsonld"]))]
    with Staging(ReadOptions(**options)) as staging:
        stage(path, staging)
        report = staging.report
        assert report.read == report.stored + report.skipped.total() + report.rejected, "the records do not add up"
        for statement in (Statement(*row) for batch in staging.sorted_batches() for row in tuples(batch)):
            statement_properties(statement.details(), statement.id)
            list(entities_in([], [statement.details()]))
            if statement.datatype and statement.predicate != COPY:
                node_properties([statement[1:4]])


def load_seeds(paths: Iterable[Path]) -> list[tuple[str, bytes]]:
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    skipped = ".gz", ".bz2", ".cypher", ".md"  # a damaged archive never reaches a reader
    return [
        (file.name, file.read_bytes())
        for file in files
        if file.is_file() and file.suffix not in skipped and 0 < file.stat().st_size <= _LARGEST_SEED
    ]


def mutate(content: bytes, other: bytes, random: Random) -> bytes:
    """Most edits are of whole tokens, so that the result gets past the syntax."""
    for _ in range(random.choice([1, 1, 1, 2, 3, 8])):
        parts = (content.splitlines(keepends=True) if random.random() < 0.2 else _TOKEN.findall(content)) or [b""]
        words = [index for index, part in enumerate(parts) if len(part.strip()) > 1]
        at = random.choice(words) if words and random.random() < 0.7 else random.randrange(len(parts))
        part, fragment = parts[at], random.choice(_FRAGMENTS)
        cut = random.randint(0, len(part))
        alike = [found for found in (*parts, *_TOKEN.findall(other)) if found[:1] == part[:1]]
        edits = (
            b"",
            fragment,
            part[:cut] + fragment + part[cut:],
            part[:cut] + random.randbytes(1) + part[cut + 1 :],
            part[:cut] + part[cut + 1 :],
            re.sub(rb"\d+", random.choice([b"0", b"13", b"-1", b"9" * 30, b"9" * 5000, b""]), part, count=1),
            part[:100] * random.choice([2, 40, 3000]),
            random.choice(alike),
            random.choice(alike),
        )
        parts[at] = random.choice(edits)
        content = b"".join(parts[: at + 1] if random.random() < 0.03 else parts)
    return content


def make_case(seeds: Sequence[tuple[str, bytes]], random: Random) -> tuple[str, bytes]:
    name, content = random.choice(seeds)
    content = mutate(content, random.choice(seeds)[1], random)
    if random.random() < 0.05:
        packed = gzip.compress(content, mtime=0)
        return name + ".gz", mutate(packed, b"", random) if random.random() < 0.3 else packed
    return (Path(name).stem if random.random() < 0.1 else name), content


def _work(connection: Connection) -> None:
    while True:
        reader, path, random = connection.recv()
        try:
            pkgutil.resolve_name(reader)(path, random)
            connection.send("read")
        except InputError:
            connection.send("refused")
        except BaseException:  # a panic in Rust is no Exception
            connection.send(traceback.format_exc())


class _Worker:
    """A process, so that a hang or a crash in native code ends only one case."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._connection, theirs = context.Pipe()
        self.process = context.Process(target=_work, args=(theirs,), daemon=True)
        self.process.start()
        theirs.close()

    def run(self, reader: str, path: Path, random: Random) -> str:
        self._connection.send((reader, path, random))
        try:
            return self._connection.recv() if self._connection.poll(_HANG_SECONDS) else "hang"
        except (EOFError, ConnectionError):
            return "crash"

    def close(self) -> None:
        self.process.kill()
        self.process.join()


def fuzz(
    numbers: Iterable[int],
    seed: int = 0,
    seeds: Iterable[Path] = SEEDS,
    readers: Sequence[str] = ("benchmarks.fuzz:read_file",),
) -> tuple[Counter[str], list[Failure]]:
    """The outcomes by kind, and the failures."""
    corpus, worker = load_seeds(seeds), _Worker()
    outcomes, failures = Counter[str](), []
    try:
        with tempfile.TemporaryDirectory(prefix="kgplugin-fuzz-") as folder:
            for number in numbers:
                random = Random(f"{seed} {number}")
                name, content = make_case(corpus, random)
                (path := Path(folder) / name).write_bytes(content)
                outcome = worker.run(random.choice(readers), path, random)
                if outcome in ("hang", "crash"):
                    worker.close()
                    worker = _Worker()
                if outcome not in ("read", "refused"):
                    failures.append(Failure(number, name, content, outcome))
                    outcome = "failed"
                outcomes[outcome] += 1
    finally:
        worker.close()
    return outcomes, failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--cases", type=int, help="stop after this many")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--seeds", type=Path, action="append", default=list(SEEDS), help="more files or folders")
    parser.add_argument("--reader", action="append", default=["benchmarks.fuzz:read_file"], help="one more reader")
    parser.add_argument("--out", type=Path, help="where failing files are kept; by default a new temporary folder")
    arguments = parser.parse_args()
    end = time.monotonic() + 60 * arguments.minutes
    numbers = islice(takewhile(lambda _: time.monotonic() < end, count(arguments.first)), arguments.cases)
    outcomes, failures = fuzz(numbers, arguments.seed, arguments.seeds, arguments.reader)
    # Failures that are raised in one place are shown once.
    places = {tuple(re.findall(r"File .*", failure.cause)[-2:]) or failure.number: failure for failure in failures}
    if places:
        out = arguments.out or Path(tempfile.mkdtemp(prefix="kgplugin-fuzz-failures-"))
        out.mkdir(parents=True, exist_ok=True)
        for failure in places.values():
            (path := out / f"{failure.number}-{failure.name}").write_bytes(failure.content)
            print(
                f"Case {failure.number}, kept as {path}:", *(line[:200] for line in failure.cause.split("\n")), sep="\n"
            )
    print(f"{outcomes.total():,} cases:", *(f"{outcomes[kind]:,} {kind}" for kind in ("read", "refused", "failed")))
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
