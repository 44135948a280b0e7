"""Records what each source put in the database, so that a later version can take its place.

The record is kept in `_KgSource` nodes as Parquet, apart from the data. A batch adds its part in its own transaction.
"""

import shlex
from dataclasses import dataclass
from pathlib import PurePath

import pyarrow as pa
import pyarrow.parquet as pq

from kgloaders.staging import Staging
from kgplugin.errors import InputError
from kgplugin.store.database import Database
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.loading.transactions import commit

SOURCE = "_KgSource"
_ROWS_A_PART = 100_000

_PARTS = f"""
MATCH (s:{SOURCE})
RETURN s._kgName AS name, s._kgFiles AS files, s._kgKind AS kind, s._kgNumber AS number, id(s) AS id"""
_ROWS = f"MATCH (s:{SOURCE}) WHERE id(s) = $id AND s._kgNumber = $number RETURN s._kgRows AS rows"
_LAST = f"OPTIONAL MATCH (s:{SOURCE} {{_kgKind: $kind}}) WITH coalesce(max(s._kgNumber), 0) AS last"
_APPEND = f"""{_LAST}
CREATE (:_Kg:{SOURCE} {{_kgName: $name, _kgFiles: $files, _kgKind: $kind, _kgNumber: last + 1, _kgRows: $rows}})"""
_DELETE = f"UNWIND $parts AS part MATCH (s:{SOURCE}) WHERE id(s) = part.id AND s._kgNumber = part.number DELETE s"


@dataclass(frozen=True)
class Origin:
    name: str
    files: list[str]  # if the name comes from them


@dataclass(frozen=True)
class Kind:
    """One table of the record. It has a further column, `owned`: the source created the thing, and did not find it."""

    name: str
    columns: str  # as SQL
    key: str  # of several rows with one key, the last that is owned counts, else the last


class Provenance:
    def __init__(self, database: Database, staging: Staging, origin: Origin) -> None:
        self.origin = origin
        self.database, self._staging = database, staging
        parts = database.read(_PARTS)
        self._files = {part["name"]: part["files"] for part in parts} | {origin.name: origin.files}
        # Files that were loaded one by one, and are now loaded together, are earlier versions too.
        self._own = {name for name, files in self._files.items() if files and set(files) <= set(origin.files)}
        self._own.add(origin.name)
        self.is_new = not any(part["name"] in self._own for part in parts)
        self._read: dict[tuple[str, bool], list[dict[str, int]]] = {}

    def check_replaceable(self) -> None:
        """A file's name alone is no proof that it is a new version, since many are called `train.txt`."""
        if not self.is_new:
            return
        names = {PurePath(file).name for file in self.origin.files}
        for name, files in self._files.items():
            if name not in self._own and names & {PurePath(file).name for file in files}:
                raise InputError(
                    f"No load of {self.origin.name} is recorded, but one of {name} is. Nothing was changed. To replace "
                    f"that one, add --source {shlex.quote(name)}. To load these files beside it, leave out --replace."
                )
        self._staging.report.note(f"No earlier load of {self.origin.name} is recorded, so nothing was removed.")

    def earlier(self, kind: Kind, again: bool = False) -> str:
        """The name of a staged table of this source's record."""
        return self._table(kind, True, again)

    def others(self, kind: Kind, again: bool = False) -> str:
        """The same for all other sources, whose names are in the column `source`."""
        return self._table(kind, False, again)

    def _table(self, kind: Kind, own: bool, again: bool) -> str:
        table, staging = f"{'earlier' if own else 'other'}_{kind.name}", self._staging
        if (kind.name, own) in self._read and not again:
            return table
        parts = [p for p in self.database.read(_PARTS) if p["kind"] == kind.name and (p["name"] in self._own) == own]
        self._read[kind.name, own] = [{"id": part["id"], "number": part["number"]} for part in parts]
        staging.sql(f"CREATE OR REPLACE TABLE {table} ({kind.columns}, owned BOOLEAN, source TEXT, part BIGINT)")
        for part in parts:
            for row in self.database.read(_ROWS, {"id": part["id"], "number": part["number"]}):
                rows = pq.read_table(pa.BufferReader(row["rows"]))
                rows = rows.append_column("source", pa.repeat(part["name"], len(rows)))
                staging.append(table, rows.append_column("part", pa.repeat(part["number"], len(rows))))
        key = kind.key if own else f"source, {kind.key}"
        if staging.value(f"SELECT count(*) > count(DISTINCT hash({key})) FROM {table}"):
            last = f"row_number() OVER (PARTITION BY {key} ORDER BY owned DESC, part DESC) = 1"
            staging.replace(table, f"FROM {table} QUALIFY {last}")
        return table

    def append(self, kind: Kind, rows: pa.Table, source: str | None = None) -> None:
        """In a transaction of `commit`'s."""
        if rows.num_rows:
            name, sink = source or self.origin.name, pa.BufferOutputStream()
            pq.write_table(rows, sink, compression="zstd", write_statistics=False, store_schema=False)
            part = {"name": name, "files": self._files.get(name, []), "kind": kind.name}
            self.database.write(_APPEND, part | {"rows": sink.getvalue().to_pybytes()})

    def append_all(self, kind: Kind, query: str, source: str | None = None) -> None:
        """A query's rows, in transactions of their own."""
        for batch in self._staging.batches(query, _ROWS_A_PART):
            rows = pa.Table.from_batches([batch])
            commit(self.database, Outcome(), lambda _, rows=rows: self.append(kind, rows, source))  # type: ignore[misc]

    def last_part(self, kind: Kind) -> int:
        """It rises when any load records more of this kind."""
        return self.database.write(f"{_LAST} RETURN last", {"kind": kind.name})[0]["last"]

    def keep_only(self, kind: Kind, condition: str) -> None:
        """Forget the rows of `earlier`, there called `e`, that do not meet a condition."""
        table = self.earlier(kind, again=True)
        parts = self._read[kind.name, True]
        kept = f"SELECT e.* EXCLUDE (source, part) FROM {table} e WHERE {condition}"
        whole = self._staging.count(f"({kept})") == self._staging.count(table)
        if not whole or self._staging.value(f"SELECT bool_or(source <> ?) FROM {table}", self.origin.name):
            self.append_all(kind, kept)
            commit(self.database, Outcome(), lambda _: self._delete(parts))

    def _delete(self, parts: list[dict[str, int]]) -> None:
        self.database.write(_DELETE, {"parts": parts})


def same(first: str, second: str, columns: str) -> str:
    """The SQL condition that two rows agree in some columns, nulls included."""
    return " AND ".join(f"{first}.{name} IS NOT DISTINCT FROM {second}.{name}" for name in columns.split(", "))
