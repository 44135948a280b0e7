"""Fills the empty local database with `neo4j-admin import`, which writes the store's files directly.

The new store is built beside the old one and swapped in when it is whole, so a kill leaves one or the other.
"""

import csv
import shutil
import signal
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from neo4j.exceptions import DriverError

from kgloaders.names import default_name
from kgloaders.staging import Staging
from kgplugin.local.server import LocalServer
from kgplugin.store.bolt import BoltDatabase, translated_errors
from kgplugin.store.layout import LAYOUT_VERSION, SCHEMA

# Below this, starting the importer and restarting the server take longer than batches do.
LEAST_LINKS = 3_000_000
_SCRATCH = "kgimport"
_STORE_FOLDERS = "databases", "transactions"


def import_offline(
    server: LocalServer,
    database: BoltDatabase,
    has_jobs: Callable[[], bool],
    staging: Staging,
    on_import: Callable[[Counter[str]], None],
) -> str | None:
    """Import the links that have at most a confidence. Returns the condition that the rest meet."""
    # The importer's CSV takes no line breaks.
    bare = rf"({staging.bare_links()} AND NOT regexp_matches(subject || predicate || object, '[\x00\r\n]'))"
    if staging.count("statements") < LEAST_LINKS or not _is_unused(database):
        return None
    if (links := staging.count("statements", bare)) < LEAST_LINKS:
        return None
    nodes_file, links_file = staging.folder / "nodes.csv", staging.folder / "links.csv"
    nodes = _write_files(staging, bare, nodes_file, links_file)
    # The layout's node tells a later load that the Resource nodes are not the user's own.
    layout_file = staging.folder / "layout.csv"
    layout_file.write_text(f":ID,_kgLayout:boolean,_kgVersion:long\n{nodes},true,{LAYOUT_VERSION}\n")
    data = server.folder / "data"
    with server.lock:
        try:
            server.admin(
                *("database", "import", "full", _SCRATCH, "--overwrite-destination", "--id-type=actual"),
                *(f"--nodes=Resource={nodes_file}", f"--nodes=_Kg:_KgLayout={layout_file}"),
                *(f"--relationships={links_file}", "--bad-tolerance=0"),
                f"--report-file={staging.folder / 'import.report'}",
            )
            if not _is_unused(database) or has_jobs():
                return None
            with _noting_the_restart():
                server.stop()
            with _uninterrupted():
                _swap(data, database.name)
                on_import(Counter(nodesCreated=nodes, relationshipsCreated=links))
        finally:
            for folder in _STORE_FOLDERS:
                shutil.rmtree(data / folder / _SCRATCH, ignore_errors=True)
        with _noting_the_restart():
            start_again(server, database)
    staging.report.note("The database was empty, so it was filled by neo4j-admin import and restarted.")
    return "false" if links == staging.count("statements") else f"NOT {bare}"


@contextmanager
def _noting_the_restart() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.add_note("The local Neo4j was being restarted for the import. The next command starts it.")
        raise


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if caught:
        signal.raise_signal(signal.SIGINT)


def start_again(server: LocalServer, database: BoltDatabase) -> None:
    server.start()
    # The first use of a connection that the restart broke makes the driver drop them all.
    with suppress(DriverError):
        database.driver.verify_connectivity()
    # The old store's bookmarks name transactions that the new one never had.
    with translated_errors(), database.driver.session(database=database.name) as session:
        session.run("RETURN 1").consume()
        bookmarks = database.driver.execute_query_bookmark_manager
        bookmarks.update_bookmarks(bookmarks.get_bookmarks(), session.last_bookmarks().raw_values)


def _is_unused(database: BoltDatabase) -> bool:
    """No data, no schema of the user's, and nobody else at work in it."""
    if database.read("MATCH (n) RETURN count(n) AS n")[0]["n"] or len(database.read("SHOW TRANSACTIONS")) > 1:
        return False
    return all(row["name"] in SCHEMA for row in database.read("SHOW INDEXES YIELD name, type WHERE type <> 'LOOKUP'"))


def _write_files(staging: Staging, bare: str, nodes_file: Path, links_file: Path) -> int:
    staging.replace(
        "nodes",
        f"""SELECT key, row_number() OVER (ORDER BY key) - 1 AS node
        FROM (SELECT subject AS key FROM statements WHERE {bare} UNION SELECT object FROM statements WHERE {bare})""",
    )
    with nodes_file.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([":ID", "uri", "name"])
        writer.writerows((node, key, default_name(key)) for key, node in staging.rows("FROM nodes ORDER BY node"))
    staging.sql(
        f"""COPY (SELECT s.node AS ":START_ID", o.node AS ":END_ID", predicate AS ":TYPE",
                confidence AS "confidence:double"
            FROM statements JOIN nodes s ON s.key = subject JOIN nodes o ON o.key = object WHERE {bare})
        TO $1 (FORMAT csv, FORCE_QUOTE (":TYPE"))""",
        str(links_file),
    )
    return staging.count("nodes")


def _swap(data: Path, name: str) -> None:
    """The old store is kept until the next import, in case something was written to it at the last moment."""
    replaced = data / "replaced"
    shutil.rmtree(replaced, ignore_errors=True)
    replaced.mkdir()
    for folder in _STORE_FOLDERS:
        (data / folder / name).rename(replaced / folder)
    for folder in _STORE_FOLDERS:
        (data / folder / _SCRATCH).rename(data / folder / name)
