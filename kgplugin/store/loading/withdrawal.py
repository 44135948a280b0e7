"""Removes the statements that a source no longer has, before its new version is written.

A link that only changed is updated in place. What another source states too, or the user has changed, stays.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from operator import itemgetter

import pyarrow as pa

from kgloaders.merge import is_wikidata, merged
from kgloaders.names import default_name
from kgloaders.staging import COLUMNS, Staging
from kgloaders.statements import Statement
from kgloaders.wikidata.values import STATEMENT as WIKIDATA_STATEMENTS
from kgplugin.store.database import Database
from kgplugin.store.layout import STATEMENT
from kgplugin.store.loading.batches import BATCH_ROWS, batches_of
from kgplugin.store.loading.edits import Edits
from kgplugin.store.loading.entities import create_entities, find_entities
from kgplugin.store.loading.outcome import Outcome
from kgplugin.store.loading.prepared import Prepared, statements_of
from kgplugin.store.loading.provenance import same
from kgplugin.store.loading.reconcile import Reconciler
from kgplugin.store.loading.stored import Stored, read_stored
from kgplugin.store.loading.transactions import commit
from kgplugin.store.loading.versions import STAGED, STATEMENTS, Versions, table_of, twin_key, with_owned
from kgplugin.store.reserved import is_fact

_TRIPLE = "subject, predicate, object, datatype, graph"
_GONE, _STAYS, _NEW = range(3)
# An edge list's end labels are part of the key.
_DELETE_UNUSED = f"""
UNWIND $nodes AS node MATCH (n:Resource {{uri: node[0]}})
WHERE n.name IN node[1..] AND all(key IN keys(n) WHERE key IN ['uri', 'name', '_kgRevision'])
    AND all(label IN labels(n) WHERE label = 'Resource' OR n.uri STARTS WITH label + ':')
    AND NOT EXISTS {{ (n)-[r]-() WHERE {is_fact("r")} }} AND NOT EXISTS {{ (:{STATEMENT} {{_kgSubject: n.uri}}) }}
DETACH DELETE n RETURN count(*) AS deleted"""


def _entities(table: str) -> str:
    """A query for the keys that a table's statements name."""
    return f"""(SELECT subject AS key FROM {table} UNION ALL SELECT object FROM {table} WHERE datatype IS NULL
        UNION ALL SELECT qualifier[2] FROM (
            SELECT unnest(json_extract(detail, '$.qualifiers')::TEXT[][]) AS qualifier
            FROM {table} WHERE detail NOTNULL)
        WHERE qualifier[3] IS NULL)"""


class Withdrawal:
    def __init__(
        self, database: Database, staging: Staging, versions: Versions, reconciler: Reconciler, outcome: Outcome
    ) -> None:
        self._database, self._staging, self._versions = database, staging, versions
        self._reconciler, self._outcome, self._provenance = reconciler, outcome, versions.provenance

    def run(self, check: Callable[[], None]) -> None:
        """`check` stops it by raising. The record changes last, so a second run finishes the first."""
        if self._staging.count("dropped"):
            others = self._provenance.others(STATEMENTS)
            for table in batches_of(self._staging.batches(self._touched(others))):
                check()
                commit(self._database, self._outcome, partial(self._write, table))
            self._delete_unused(others, check)
            self._hand_over(others)
        # A row that is not the source's own says that a link was there before it was annotated.
        still_stated = f"EXISTS (FROM {STAGED} s WHERE {same('e', 's', _TRIPLE)})"
        self._provenance.keep_only(
            STATEMENTS, f"{still_stated} AND NOT EXISTS (FROM dropped d WHERE {same('e', 'd', COLUMNS)})"
        )
        self._versions.compare()

    def _touched(self, others: str) -> str:
        """All that any source says of the dropped triples. Wikidata's statements are updated by their ids later."""
        earlier = self._versions.earlier
        renewed = f"SELECT id FROM statements WHERE {' OR '.join(['starts_with(id, ?)'] * len(WIKIDATA_STATEMENTS))}"
        self._staging.replace("gone", f"FROM dropped WHERE id IS NULL OR id NOT IN ({renewed})", *WIKIDATA_STATEMENTS)
        return f"""FROM (
            SELECT {COLUMNS}, {_GONE} AS role FROM gone
            UNION ALL SELECT {COLUMNS}, {_STAYS} FROM {others}
            UNION ALL SELECT {COLUMNS}, {_STAYS} FROM {earlier} e ANTI JOIN dropped d ON {same("e", "d", COLUMNS)}
            UNION ALL SELECT {COLUMNS}, {_NEW} FROM {STAGED} s ANTI JOIN {earlier} e ON {same("e", "s", COLUMNS)}
            ) t SEMI JOIN gone g ON {same("t", "g", _TRIPLE)} ORDER BY ALL"""

    def _write(self, table: pa.Table, outcome: Outcome) -> None:
        batch = Prepared(table, self._reconciler.rdf_type)
        ids = find_entities(self._database, batch.keys)
        stored = read_stored(self._database, batch, ids, by_type=False)
        edits = Edits(ids, batch.creations, outcome)
        rows = zip(table["subject"].to_pylist(), table["role"].to_pylist(), statements_of(table), strict=True)
        written: list[Statement] = []
        owned: list[bool] = []
        for subject, group in groupby(rows, itemgetter(0)):
            by_role: tuple[list[Statement], ...] = [], [], []
            for _, role, statement in group:
                by_role[role].append(statement)
            if subject in stored:
                new = self._withdraw(edits, subject, stored[subject], *by_role)
                written += new
                owned += [statement not in stored[subject].statements for statement in new]
        keys = Prepared(table_of(written), None).keys if written else []
        create_entities(self._database, [key for key in keys if key not in ids], outcome)
        edits.send(self._database)
        self._provenance.append(STATEMENTS, with_owned(table_of(written), owned))

    def _withdraw(
        self,
        edits: Edits,
        subject: str,
        stored: Stored,
        gone: list[Statement],
        stays: list[Statement],
        new: list[Statement],
    ) -> list[Statement]:
        """Returns those of the new statements that took a place."""
        merge = partial(merged, confidences=self._reconciler.confidences)
        before, after = dict.fromkeys(merge([], stays + gone)), dict.fromkeys(merge([], stays + new))
        _undo_edits(stored, [statement for statement in before if statement not in stored.statements], before | after)
        removed = {statement for statement in before if statement not in after and statement in stored.statements}
        triples = {statement.triple for statement in removed}
        kept = [statement for statement in stored.statements if statement not in removed]
        standing_in = [statement for statement in after if statement.triple in triples and not is_wikidata(statement)]
        if removed:
            self._reconciler.withdraw(edits, subject, stored, merge(kept, standing_in))
        return [statement for statement in new if statement.triple in triples and not is_wikidata(statement)]

    def _delete_unused(self, others: str, check: Callable[[], None]) -> None:
        unused = f"FROM {_entities('dropped')} EXCEPT FROM {_entities(STAGED)} EXCEPT FROM {_entities(others)}"

        def delete(keys: list[str], outcome: Outcome) -> None:
            nodes = [[key, default_name(key), key.partition(":")[2]] for key in keys]
            outcome.counts["nodesDeleted"] += self._database.write(_DELETE_UNUSED, {"nodes": nodes})[0]["deleted"]

        for batch in self._staging.batches(unused, BATCH_ROWS // 5):
            check()
            commit(self._database, self._outcome, partial(delete, batch["key"].to_pylist()))

    def _hand_over(self, others: str) -> None:
        """The sources that found a dropped statement there now own it."""
        self._staging.replace("inherited", f"FROM {others} o SEMI JOIN dropped d ON {same('o', 'd', COLUMNS)}")
        for source, part in self._staging.sql("SELECT source, list(DISTINCT part) FROM inherited GROUP BY 1"):
            rows = f"SELECT {COLUMNS}, true AS owned FROM inherited WHERE NOT owned AND part IN {part}"
            self._provenance.append_all(STATEMENTS, rows, source)


def _undo_edits(stored: Stored, missing: list[Statement], loaded: dict[Statement, None]) -> None:
    """Know a link whose confidence was edited by the statement that it was loaded as."""
    triples = {statement.triple for statement in missing}
    spare = {twin_key(s): s for s in stored.statements if s.triple in triples and s.is_link and s not in loaded}
    for statement in missing:
        if not is_wikidata(statement) and (edited := spare.pop(twin_key(statement), None)):
            stored.statements[statement] = stored.statements.pop(edited)
