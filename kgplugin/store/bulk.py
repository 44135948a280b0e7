"""Writes staged statements to a live database, a batch of subjects to a transaction.

Each batch compares its statements with the stored ones and writes the difference. So a second load changes nothing,
and a load that was killed is finished by running it again.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgloaders.names import RDFS_LABEL, default_name
from kgloaders.properties import entities_in
from kgloaders.staging import Staging, tuples
from kgloaders.statements import COPY, QUANTITY, Statement, decode_detail
from kgplugin.errors import DatabaseError
from kgplugin.store.batches import batches_of, mask
from kgplugin.store.database import Database, Row, retrying
from kgplugin.store.edits import Edits
from kgplugin.store.layout import Layout, lock
from kgplugin.store.reconcile import Reconciler
from kgplugin.store.stored import Stored, read_stored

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
        for batch in batches_of(self._staging.sorted_batches(table, where, by_type)):
            self._write_batch(batch, labels=table == "labels")
            on_batch(batch.num_rows)

    def _write_batch(self, batch: pa.Table, labels: bool) -> None:
        try:
            counts, skipped = retrying(partial(self._commit, batch, labels))
        except DatabaseError as error:
            subjects = pc.unique(batch["subject"])
            if "memory.transaction" not in str(error) or len(subjects) == 1:
                raise
            # The server's heap is too small for a batch of this size.
            first_half = pc.is_in(batch["subject"], subjects[: len(subjects) // 2])
            self._write_batch(batch.filter(first_half), labels)
            self._write_batch(batch.filter(pc.invert(first_half)), labels)
            return
        self.counts.update(counts)
        for reason, count in skipped.items():
            self._staging.report.skip_stored(reason, count)

    def _commit(self, batch: pa.Table, labels: bool) -> list[Row]:
        """Returns what was changed, and what was skipped."""
        counts: Counter[str] = Counter()
        skipped: Counter[str] = Counter()
        details = {text: decode_detail(text) for text in pc.unique(batch["detail"]).drop_null().to_pylist()}
        quantities = batch["object"].filter(pc.equal(batch["datatype"], QUANTITY)).to_pylist()
        subjects = pc.unique(batch["subject"]).to_pylist()
        targets = pc.unique(batch["object"].filter(pc.is_null(batch["datatype"]))).to_pylist()
        keys = list(dict.fromkeys([*subjects, *targets, *entities_in(quantities, details.values())]))
        with self._database.transaction():
            lock(self._database)
            known = self._find_nodes(keys)
            created = {} if labels else self._create_nodes([key for key in keys if key not in known])
            counts["nodesCreated"] = len(created)
            stored = read_stored(
                self._database,
                {key: known[key] for key in subjects if key in known},
                [known[key] for key in targets if key in known],
                pc.unique(batch["predicate"]).to_pylist(),
                reified=batch["id"].null_count < batch.num_rows or pc.index(batch["predicate"], COPY).as_py() >= 0,
                literals=batch["datatype"].null_count < batch.num_rows,
                by_type=self._by_type,
            )
            edits = Edits(known | created, details, counts)
            bare = self._new_bare_links(batch, stored)
            edits.create_bare_links(batch.filter(bare))
            others = batch.filter(~bare).sort_by("subject") if self._by_type else batch.filter(~bare)
            for subject, group in groupby(map(Statement._make, tuples(others)), itemgetter(0)):
                incoming = list(group)
                if labels and subject not in known:
                    label = self._staging.predicates.find(RDFS_LABEL)
                    skipped["labels no entity"] += sum(statement.predicate == label for statement in incoming)
                elif not self._reconciler.reconcile(edits, stored.get(subject, _NOTHING_STORED), incoming, labels):
                    skipped["is from an older revision than the stored one"] += sum(bool(s.id) for s in incoming)
            edits.send(self._database)
        return [counts, skipped]

    def _new_bare_links(self, batch: pa.Table, stored: dict[str, Stored]) -> np.ndarray:
        """The links with at most a confidence that nothing could merge with. They need no work of their own."""
        copies = batch["subject"].filter(pc.equal(batch["predicate"], COPY)).to_pylist()
        bare = mask(batch["asserted"]) & mask(pc.not_equal(batch["predicate"], self._reconciler.rdf_type or COPY))
        for column in "datatype", "graph", "id", "detail":
            bare &= mask(pc.is_null(batch[column]))
        if triples := ["\0".join(statement[:3]) for subject in stored.values() for statement in subject.statements]:
            incoming = pc.binary_join_element_wise(batch["subject"], batch["predicate"], batch["object"], "\0")
            bare &= ~mask(pc.is_in(incoming, pa.array(triples)))
        return bare & ~mask(pc.is_in(batch["subject"], pa.array(copies, pa.string())))

    def _find_nodes(self, keys: list[str]) -> dict[str, int]:
        ids = self._database.write(_FIND_NODES, {"keys": keys})[0]["ids"]
        return {key: id_ for key, id_ in zip(keys, ids, strict=True) if id_ >= 0}

    def _create_nodes(self, keys: list[str]) -> dict[str, int]:
        if not keys:
            return {}
        ids = self._database.write(_CREATE_NODES, {"keys": keys, "names": list(map(default_name, keys))})[0]["ids"]
        return dict(zip(keys, ids, strict=True))
