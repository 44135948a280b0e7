"""Writes staged statements to a live database, a batch of subjects to a transaction.

Each batch compares its statements with the stored ones and writes the difference. So a second load changes nothing,
and a load that was killed is finished by running it again.
"""

import gc
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import itemgetter

import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.names import RDFS_LABEL
from kgloaders.staging import Staging
from kgloaders.statements import COPY, Statement
from kgplugin.errors import DatabaseError
from kgplugin.store.database import Database
from kgplugin.store.loading.batches import batches_of, in_batch_order
from kgplugin.store.loading.edits import Edits
from kgplugin.store.loading.entities import create_entities, find_entities
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.loading.prepared import Prepared, one_ahead, statements_of
from kgplugin.store.loading.reconcile import Reconciler
from kgplugin.store.loading.stored import Stored, read_stored
from kgplugin.store.loading.transactions import commit
from kgplugin.store.loading.versions import STATEMENTS, Versions, table_of, with_owned

_NOTHING_STORED = Stored()


class BulkWriter:
    def __init__(
        self, database: Database, staging: Staging, versions: Versions, reconciler: Reconciler, outcome: Outcome
    ) -> None:
        self._database, self._staging, self._versions = database, staging, versions
        self._reconciler, self._outcome = reconciler, outcome
        self._by_type = False

    def write(self, table: str, where: str, on_batch: Callable[[int], None], by_type: bool = False) -> None:
        """Write the `statements`, or the `labels`, which describe only entities that exist."""
        self._by_type = by_type
        rows = self._staging.batches(in_batch_order(self._versions.with_recorded(table, where), by_type))
        with closing(one_ahead(map(self._prepare, batches_of(rows, by_type)))) as batches:
            for batch in batches:
                self._write_batch(batch, labels=table == "labels")
                on_batch(batch.table.num_rows)
                gc.collect(0)  # staging made collections rare, and the driver's results are cycles

    def _prepare(self, table: pa.Table) -> Prepared:
        return Prepared(table, self._reconciler.rdf_type)

    def _write_batch(self, batch: Prepared, labels: bool) -> None:
        try:
            commit(self._database, self._outcome, partial(self._send, batch, labels))
        except DatabaseError as error:
            if "memory.transaction" not in str(error) or len(batch.subjects) == 1:
                raise
            # The server's heap is too small for a batch of this size.
            first = pc.is_in(batch.table["subject"], pa.array(batch.subjects[: len(batch.subjects) // 2]))
            for half in first, pc.invert(first):
                self._write_batch(self._prepare(batch.table.filter(half)), labels)

    def _send(self, batch: Prepared, labels: bool, outcome: Outcome) -> None:
        known = find_entities(self._database, batch.keys)
        missing = [] if labels else [key for key in batch.keys if key not in known]
        created = create_entities(self._database, missing, outcome)
        stored = read_stored(self._database, batch, known, self._by_type)
        edits = Edits(known | created, batch.creations, outcome)
        bare, others = batch.split([statement for subject in stored.values() for statement in subject.statements])
        edits.create_bare_links(bare)
        unwritten, edited = self._versions.twins(batch, others, stored, outcome)
        edits.found |= edited
        if unwritten or edited:
            others = [statement for statement in others if statement not in unwritten and statement not in edited]
        for subject, group in groupby(others, itemgetter(0)):
            incoming = list(group)
            if labels and subject not in known:
                label = self._staging.predicates.find(RDFS_LABEL)
                outcome.skipped["labels no entity"] += sum(statement.predicate == label for statement in incoming)
                unwritten.update(incoming)
            elif not self._reconciler.reconcile(edits, stored.get(subject, _NOTHING_STORED), incoming, labels):
                outcome.skipped["is from an older revision than the stored one"] += sum(bool(s.id) for s in incoming)
                unwritten.update(incoming)
        edits.send(self._database)
        self._record(batch.table, edits, unwritten)

    def _record(self, table: pa.Table, edits: Edits, unwritten: set[Statement]) -> None:
        new = table.filter(pc.and_(pc.invert(table["recorded"]), pc.not_equal(table["predicate"], COPY)))
        if not edits.found and not unwritten and not edits.annotated:
            self._versions.provenance.append(STATEMENTS, with_owned(new, True))
            return
        owned = dict.fromkeys(edits.annotated, False)
        owned |= {
            statement: statement not in edits.found for statement in statements_of(new) if statement not in unwritten
        }
        self._versions.provenance.append(STATEMENTS, with_owned(table_of(owned), list(owned.values())))
