"""Writes staged statements to a live database, a batch of subjects to a transaction.

Each batch compares its statements with the stored ones and writes the difference. So a second load changes nothing,
and a load that was killed is finished by running it again.
"""

import gc
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.names import RDFS_LABEL, default_name
from kgloaders.staging import Staging
from kgplugin.errors import DatabaseError
from kgplugin.store.database import Database, Row
from kgplugin.store.layout import Layout, lock
from kgplugin.store.loading.batches import batches_of
from kgplugin.store.loading.edits import Edits
from kgplugin.store.loading.prepared import Prepared, one_ahead
from kgplugin.store.loading.reconcile import Reconciler
from kgplugin.store.loading.stored import Stored, read_stored
from kgplugin.store.retry import retrying

_FIND_NODES = """
UNWIND $keys AS key OPTIONAL MATCH (n:Resource {uri: key}) RETURN collect(coalesce(id(n), -1)) AS ids"""
_CREATE_NODES = """
UNWIND range(0, size($keys) - 1) AS i CREATE (n:Resource {uri: $keys[i], name: $names[i]})
RETURN collect(id(n)) AS ids"""
_NOTHING_STORED = Stored()


class BulkWriter:
    def __init__(self, database: Database, staging: Staging, layout: Layout) -> None:
        self.counts: Counter[str] = Counter()
        self._database, self._staging = database, staging
        self._by_type = False
        self._reconciler = Reconciler(layout, staging.options)

    def write(self, table: str, where: str, on_batch: Callable[[int], None], by_type: bool = False) -> None:
        """Write the `statements`, or the `labels`, which describe only entities that exist."""
        self._by_type = by_type
        tables = batches_of(self._staging.sorted_batches(table, where, by_type), by_type)
        with closing(one_ahead(map(self._prepare, tables))) as batches:
            for batch in batches:
                self._write_batch(batch, labels=table == "labels")
                on_batch(batch.table.num_rows)
                gc.collect(0)  # staging made collections rare, and the driver's results are cycles

    def _prepare(self, table: pa.Table) -> Prepared:
        return Prepared(table, self._reconciler.rdf_type)

    def _write_batch(self, batch: Prepared, labels: bool) -> None:
        try:
            counts, skipped = retrying(partial(self._commit, batch, labels))
        except DatabaseError as error:
            if "memory.transaction" not in str(error) or len(batch.subjects) == 1:
                raise
            # The server's heap is too small for a batch of this size.
            first = pc.is_in(batch.table["subject"], pa.array(batch.subjects[: len(batch.subjects) // 2]))
            for half in first, pc.invert(first):
                self._write_batch(self._prepare(batch.table.filter(half)), labels)
            return
        self.counts.update(counts)
        for reason, count in skipped.items():
            self._staging.report.skip_stored(reason, count)

    def _commit(self, batch: Prepared, labels: bool) -> list[Row]:
        """Returns what was changed, and what was skipped."""
        counts: Counter[str] = Counter()
        skipped: Counter[str] = Counter()
        with self._database.transaction():
            lock(self._database)
            known = self._find_nodes(batch.keys)
            created = {} if labels else self._create_nodes([key for key in batch.keys if key not in known])
            counts["nodesCreated"] = len(created)
            stored = read_stored(self._database, batch, known, self._by_type)
            edits = Edits(known | created, batch.creations, counts)
            bare, others = batch.split([statement for subject in stored.values() for statement in subject.statements])
            edits.create_bare_links(bare)
            for subject, group in groupby(others, itemgetter(0)):
                incoming = list(group)
                if labels and subject not in known:
                    label = self._staging.predicates.find(RDFS_LABEL)
                    skipped["labels no entity"] += sum(statement.predicate == label for statement in incoming)
                elif not self._reconciler.reconcile(edits, stored.get(subject, _NOTHING_STORED), incoming, labels):
                    skipped["is from an older revision than the stored one"] += sum(bool(s.id) for s in incoming)
            edits.send(self._database)
        return [counts, skipped]

    def _find_nodes(self, keys: list[str]) -> dict[str, int]:
        ids = self._database.write(_FIND_NODES, {"keys": keys})[0]["ids"]
        return {key: id_ for key, id_ in zip(keys, ids, strict=True) if id_ >= 0}

    def _create_nodes(self, keys: list[str]) -> dict[str, int]:
        if not keys:
            return {}
        ids = self._database.write(_CREATE_NODES, {"keys": keys, "names": list(map(default_name, keys))})[0]["ids"]
        return dict(zip(keys, ids, strict=True))
