"""Holds what was read on disk, so that all of it is checked before any is written and memory stays flat."""

import gc
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import duckdb
import pyarrow as pa

from kgloaders.errors import InputError
from kgloaders.names import RDF_TYPE, Names
from kgloaders.options import ReadOptions
from kgloaders.report import REPEAT, Report
from kgloaders.statements import COPY, Statement

BATCH_ROWS = 50_000
_MEMORY_MB = 100
_GC_THRESHOLD = 1_000_000
_MOST_MEMORY_MB = 6400

COLUMNS = ", ".join(Statement._fields)
IS_LINK = "(asserted AND datatype IS NULL)"

_TRIPLE = "subject TEXT, predicate TEXT, object TEXT, datatype TEXT, graph TEXT"
_STATEMENT = f"{_TRIPLE}, id TEXT, confidence DOUBLE, detail TEXT, asserted BOOLEAN DEFAULT true"
_TABLES = f"""
CREATE TABLE statements ({_STATEMENT});
CREATE TABLE labels ({_STATEMENT});  -- rows of label files
CREATE TABLE node_labels (key TEXT, label TEXT);  -- Neo4j's labels for the ends of edge lists
CREATE TABLE reifiers ({_TRIPLE}, id TEXT, document INTEGER, merge BOOLEAN, classic TEXT);  -- id rdf:reifies ...
CREATE TABLE pinned (key TEXT);  -- blank nodes inside triple terms
CREATE TABLE parts ({_TRIPLE});  -- of statements in Wikidata's RDF, with whole IRIs as predicates
CREATE TABLE claims ({_STATEMENT}, copy BIGINT, counted BOOLEAN);  -- from each copy of an entity in Wikidata's JSON
"""


def tuples(rows: pa.Table | pa.RecordBatch) -> Iterator[tuple[Any, ...]]:
    return zip(
        *(
            column.to_numpy(zero_copy_only=False).tolist() if column.type == pa.string() else column.to_pylist()
            for column in rows.columns
        ),
        strict=True,
    )


def _type_of(column: Sequence[Any]) -> pa.DataType | None:
    """Spares Arrow a pass over a column of text."""
    return pa.string() if isinstance(next((value for value in column if value is not None), ""), str) else None


class Staging:
    """A DuckDB database that spills to a scratch folder, with the names and counts of what it holds."""

    def __init__(self, options: ReadOptions, report: Report | None = None, predicates: Names | None = None) -> None:
        self.options = options
        self.report = report or Report(options.skip_invalid)
        self.predicates = predicates or Names("predicates")
        self.qualifiers: dict[str, bool] = {}  # name -> whether any of its values is an entity
        self.terms: Counter[str] = Counter()  # Wikidata's labels, descriptions and aliases, which are no records
        self._folder = tempfile.TemporaryDirectory(prefix="kgplugin-load-")
        self.folder = Path(self._folder.name)
        self._memory = _MEMORY_MB
        self._gc_threshold: tuple[int, ...] = ()
        config: dict[str, Any] = {
            "memory_limit": f"{self._memory}MB",
            "temp_directory": str(self.folder / "spilled"),
            "threads": 2,
            "autoinstall_known_extensions": False,
        }
        self._connection = duckdb.connect(config=config)
        self._connection.execute("SET enable_progress_bar = false")
        self._connection.execute(_TABLES)

    def __enter__(self) -> Self:
        # A load makes millions of short-lived tuples and no cycles. Looking for cycles would take a fifth of its time.
        if gc.get_threshold()[0] < _GC_THRESHOLD:
            self._gc_threshold = gc.get_threshold()
            gc.set_threshold(_GC_THRESHOLD)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._gc_threshold:
            gc.set_threshold(*self._gc_threshold)
        with self._folder, self._connection:
            self.report.close()  # on a full disk this fails, when the scratch folder matters most

    def _run[T](self, work: Callable[[], T]) -> T:
        while True:
            try:
                return work()
            except duckdb.IOException as error:
                raise InputError(f"Cannot stage the data in {self.folder.parent}; TMPDIR moves it. {error}") from None
            except duckdb.OutOfMemoryException:
                # Operators spill to disk, but each needs room for a few thousand rows, however long they are.
                if self._memory >= _MOST_MEMORY_MB:
                    raise
                self._memory *= 2
                self._connection.execute(f"SET memory_limit = '{self._memory}MB'")

    def sql(self, sql: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self._run(lambda: self._connection.execute(sql, parameters).fetchall())

    def value(self, sql: str, *parameters: Any) -> Any:
        return self.sql(sql, *parameters)[0][0]

    def table(self, sql: str) -> pa.Table:
        return self._run(lambda: self._connection.sql(sql).to_arrow_table())

    def batches(self, sql: str, rows: int = 4096) -> Iterator[pa.RecordBatch]:
        """Stream a query's result. Other statements may run meanwhile."""
        with self._connection.cursor() as cursor:
            yield from self._run(lambda: cursor.sql(sql).to_arrow_reader(rows))

    def rows(self, sql: str) -> Iterator[tuple[Any, ...]]:
        return chain.from_iterable(map(tuples, self.batches(sql)))

    def sorted_batches(self) -> Iterator[pa.RecordBatch]:
        """Statements in the order of their subjects."""
        return self.batches(f"SELECT {COLUMNS} FROM statements ORDER BY ALL")

    def bare_links(self) -> str:
        """The SQL condition for links that have at most a confidence and give no label."""
        rdf_type = (self.predicates.find(RDF_TYPE) or "").replace("'", "''")
        return f"({IS_LINK} AND coalesce(graph, id, detail) IS NULL AND predicate <> '{rdf_type}')"

    def append(self, table: str, batch: pa.Table) -> None:
        """Add rows to a table. Columns that the batch lacks take their defaults."""
        if batch.num_rows:
            self._connection.register("batch", batch)
            self.sql(f"INSERT INTO {table} BY NAME SELECT * FROM batch")
            self._connection.unregister("batch")

    def append_triples(self, triples: pa.Table) -> None:
        """Add statements whose predicates are still IRIs."""
        encoded = triples["predicate"].combine_chunks().dictionary_encode()
        names = pa.array(map(self.predicates.of, encoded.dictionary.to_pylist()), pa.string())
        self.append("statements", triples.set_column(1, "predicate", names.take(encoded.indices)))

    def append_rows(self, table: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self.append(
                table,
                pa.table(
                    [pa.array(column, _type_of(column)) for column in zip(*rows, strict=True)], names=list(columns)
                ),
            )

    def use_qualifier(self, name: str, entity: bool) -> None:
        self.qualifiers[name] = entity or self.qualifiers.get(name, False)

    def count(self, table: str, where: str = "true") -> int:
        return self.value(f"SELECT count(*) FROM {table} WHERE {where}")

    def count_by_relation(self) -> dict[str, int]:
        counts = Counter(dict(self.sql("SELECT predicate, count(*) FROM statements GROUP BY 1 ORDER BY 1")))
        del counts[COPY]
        return dict((counts - self.terms).most_common())

    def drop_repeats(self, table: str) -> None:
        """Keep one copy of each record, and count those as stored."""
        # Most files repeat nothing, which their rows' hashes show in a fraction of the time.
        total, hashes = self.sql(f"SELECT count(*), count(DISTINCT hash(*COLUMNS(*))) FROM {table}")[0]
        if hashes < total:
            self.replace(table, f"SELECT DISTINCT * FROM {table}")
        self.report.stored += (distinct := self.count(table))
        self.report.skip(REPEAT, total - distinct)

    def replace(self, table: str, query: str, *parameters: Any) -> None:
        self.sql(f"CREATE OR REPLACE TABLE {table} AS {query}", *parameters)


class Buffer:
    """Collects rows for one table and appends them in batches."""

    def __init__(self, staging: Staging, table: str, columns: Sequence[str], size: int = BATCH_ROWS) -> None:
        self._staging, self._table, self._columns, self._size = staging, table, columns, size
        self.rows: list[Sequence[Any]] = []

    def add(self, row: Sequence[Any]) -> None:
        self.rows.append(row)
        if len(self.rows) >= self._size:
            self.flush()

    def flush(self) -> None:
        self._staging.append_rows(self._table, self._columns, self.rows)
        self.rows.clear()
