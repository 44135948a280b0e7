"""Loading, from the file to a committed and indexed graph, beside other loaders.

`python -m benchmarks.loading live|empty|wikidata|memory`. With `--neosemantics JAR` that plugin is the peer;
without it, a plain `UNWIND ... MERGE` script is.
"""

import bz2
import gzip
import itertools
import json
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import pyoxigraph as ox

from benchmarks.scratch import DATA, scratch_client
from kgloaders.names import local_name
from kgloaders.options import ReadOptions
from kgloaders.read import stage
from kgloaders.staging import Staging
from kgplugin.client.client import Client
from kgplugin.local.offline_import import start_again
from kgplugin.store.database import quote

Loader = Callable[[Client, Path], object]
_FILES = {"fb15k-237": "train.txt.gz", "wd50k": "train.txt", "decagon": "edges.tsv.gz"}
_WARM_UP_ROWS = 60_000
_copies = itertools.count()


def write_rdf(name: str, folder: Path, rows: int | None = None) -> Path:
    """A data set as N-Triples, or WD50K as Turtle-star. Each copy has entities of its own, so none is a reload."""
    copy, source = next(_copies), DATA / name / _FILES[name]
    path = folder / f"{name}-{copy}.{'ttl' if name == 'wd50k' else 'nt'}"
    entity, predicate = f"http://example.org/{copy}/", "http://example.org/p/"
    with gzip.open(source, "rt") if source.suffix == ".gz" else source.open() as lines, path.open("w") as file:
        if name == "wd50k":
            file.write(f"@prefix e: <{entity}> . @prefix p: <{predicate}> .\n")
        for line in itertools.islice(lines, rows):
            if name != "wd50k":
                head, type_, tail = line.rstrip().replace("/", ".").split("\t")
                file.write(f"<{entity}{head}> <{predicate}{type_}> <{entity}{tail}> .\n")
                continue
            head, type_, tail, *rest = line.rstrip().split(",")
            triple = f"e:{head} p:{type_} e:{tail}"
            pairs = " ; ".join(f"p:{key} e:{value}" for key, value in zip(rest[::2], rest[1::2], strict=True))
            file.write(f"{triple} .\n<< {triple} >> {pairs} .\n" if rest else f"{triple} .\n")
    return path


def ours(kg: Client, path: Path) -> None:
    kg.load(path)


def neosemantics(kg: Client, path: Path) -> None:
    syntax = "Turtle-star" if path.suffix == ".ttl" else "N-Triples"
    result = kg.cypher("CALL n10s.rdf.import.fetch($url, $syntax)", url=path.as_uri(), syntax=syntax)[0]
    assert result["terminationStatus"] == "OK", result


def unwind_merge(kg: Client, path: Path) -> None:
    links = (quad for quad in ox.parse(path=path) if isinstance(quad.subject, ox.NamedNode))
    while batch := list(itertools.islice(links, 25_000)):
        by_type = defaultdict(list)
        for quad in batch:
            by_type[local_name(quad.predicate.value)].append([quad.subject.value, quad.object.value])
        for type_, rows in by_type.items():
            ends = "MERGE (a:Resource {uri: row[0]}) MERGE (b:Resource {uri: row[1]})"
            kg.cypher(f"UNWIND $rows AS row {ends} MERGE (a)-[:{quote(type_)}]->(b)", rows=rows)


def rdflib_neo4j(kg: Client, path: Path) -> None:
    from rdflib import Graph
    from rdflib_neo4j import HANDLE_VOCAB_URI_STRATEGY, Neo4jStore, Neo4jStoreConfig

    config = Neo4jStoreConfig(handle_vocab_uri_strategy=HANDLE_VOCAB_URI_STRATEGY.IGNORE, batching=True)
    graph = Graph(store=Neo4jStore(config=config, neo4j_driver=kg.database.driver))
    graph.parse(path, format="nt")
    graph.close(True)


@contextmanager
def server(jar: Path | None) -> Iterator[tuple[Client, Path]]:
    """An empty database that the peers can load into, and a folder for files."""
    with scratch_client() as kg:
        assert kg.server
        if jar:
            kg.server.stop()
            shutil.copy(jar, kg.server.folder / "plugins")
            start_again(kg.server, kg.database)
        kg.cypher("CREATE CONSTRAINT n10s_unique_uri FOR (r:Resource) REQUIRE r.uri IS UNIQUE")
        if jar:
            kg.cypher("CALL n10s.graphconfig.init({handleVocabUris: 'IGNORE'})")
        else:
            kg.cypher("CREATE (:InUse)")
        yield kg, kg.server.folder / "import"


def measure(kg: Client, loader: Loader, path: Path) -> None:
    """Print wall time, and CPU time of the client, its children and the server."""

    def links() -> int:
        return kg.cypher("MATCH ()-[r]->() RETURN count(r) AS n")[0]["n"]

    def cpu() -> float:
        assert kg.server
        process = kg.server.process()
        assert process
        return (
            time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + sum(process.cpu_times()[:2])
        )

    before, cpu_before, own, began = links(), cpu(), time.process_time(), time.perf_counter()
    finished = False
    try:
        loader(kg, path)
        kg.cypher("CALL db.awaitIndexes(600)")
        finished = True
    finally:  # an interrupted run still says how far it came
        wall, own = time.perf_counter() - began, time.process_time() - own
        times = {"seconds": wall, "cpu": cpu() - cpu_before, "clientCpu": own}
        show(loader=loader.__name__, file=path.name, links=links() - before, finished=finished, **times)
    path.unlink()


def show(**row: object) -> None:
    print(json.dumps({key: round(v, 2) if isinstance(v, float) else v for key, v in row.items()}), flush=True)


jar_option = click.option("--neosemantics", "jar", type=click.Path(exists=True, path_type=Path))


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("names", nargs=-1)
@click.option("--runs", default=3)
@click.option("--rdflib", is_flag=True, help="Also run rdflib-neo4j once. It reads no Turtle-star.")
@jar_option
def live(names: tuple[str, ...], runs: int, rdflib: bool, jar: Path | None) -> None:
    """The loaders take turns on one running server, after a warm-up each."""
    loaders = [ours, neosemantics if jar else unwind_merge]
    with server(jar) as (kg, folder):
        for name in names or ("fb15k-237", "wd50k"):
            for loader in loaders:
                loader(kg, write_rdf(name, folder, _WARM_UP_ROWS))
            for loader in loaders * runs + [rdflib_neo4j] * (rdflib and name != "wd50k"):
                measure(kg, loader, write_rdf(name, folder))


@main.command()
@click.option("--peer/--no-peer", default=True)
@jar_option
def empty(peer: bool, jar: Path | None) -> None:
    """Decagon into a new database each."""
    with scratch_client() as kg:
        assert kg.server
        measure(kg, ours, write_rdf("decagon", kg.server.folder / "import"))
    if peer:
        with server(jar) as (kg, folder):
            measure(kg, neosemantics if jar else unwind_merge, write_rdf("decagon", folder))


@main.command()
@click.option("--copies", default=10)
def wikidata(copies: int) -> None:
    """Staging against a loop that only parses, on copies of the 2015 and 2019 dump samples with new ids."""
    import orjson

    def parse_only(path: Path) -> None:
        with path.open("rb") as lines:
            for line in lines:
                orjson.loads(line.rstrip(b",\n"))

    def stage_only(path: Path) -> None:
        with Staging(ReadOptions()) as staging:
            stage(path, staging)
            assert staging.report.stored == staging.report.read

    for sample in sorted((DATA / "wikidata-json").glob("*.bz2")):
        lines = [line for line in bz2.decompress(sample.read_bytes()).splitlines(keepends=True) if len(line) > 5]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "dump.json")
            path.write_bytes(
                b"".join(
                    re.sub(rb'("id": ?"[QP]|"hash": ?")', rb"\g<1>%03d" % n, line)
                    for n in range(copies)
                    for line in lines
                )
            )
            for work in [parse_only, stage_only] * 3:
                began, cpu = time.perf_counter(), time.process_time()
                work(path)
                times = {"seconds": time.perf_counter() - began, "cpu": time.process_time() - cpu}
                show(work=work.__name__, file=sample.name, megabytes=path.stat().st_size >> 20, **times)


@main.command()
def memory() -> None:
    """Peak memory of `kgplugin load` as the input grows tenfold."""
    script = (
        "import sys, resource, kgplugin; kgplugin.connect().load(sys.argv[1]); print(resource.getrusage(0).ru_maxrss)"
    )
    with server(None) as (_, folder):
        for rows in 200_000, 2_000_000:
            path = write_rdf("decagon", folder, rows)
            kilobytes = subprocess.run([sys.executable, "-c", script, path], capture_output=True, check=True).stdout
            show(rows=rows, peakMegabytes=int(kilobytes) >> 10)


if __name__ == "__main__":
    main()
