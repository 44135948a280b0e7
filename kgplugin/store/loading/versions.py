"""Compares staged statements with their source's earlier version, and with the user's edits."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

import pyarrow as pa

from kgloaders.merge import is_wikidata
from kgloaders.staging import COLUMNS, Staging
from kgloaders.statements import COPY, Statement
from kgplugin.store.loading.outcome import NOT_IN_SOURCE, Findings, Outcome, contrast, link_name
from kgplugin.store.loading.prepared import Prepared, statements_of
from kgplugin.store.loading.provenance import Kind, Provenance, same
from kgplugin.store.loading.stored import Stored

STATEMENTS = Kind(
    "statements",
    "subject TEXT, predicate TEXT, object TEXT, datatype TEXT, graph TEXT, id TEXT, confidence DOUBLE, detail TEXT, "
    "asserted BOOLEAN",
    COLUMNS,
)
STAGED = f"(SELECT {COLUMNS} FROM statements WHERE predicate <> '{COPY}' UNION ALL SELECT {COLUMNS} FROM labels)"
_SCHEMA = pa.schema(
    dict.fromkeys(Statement._fields, pa.string()) | {"confidence": pa.float64(), "asserted": pa.bool_()}
)
HELD_BACK = "corrects the confidence of an earlier row, which --replace would do"
_EDITED = "has another confidence than its link has been given in Cypher"


def table_of(statements: Iterable[Statement]) -> pa.Table:
    return pa.Table.from_pylist([statement._asdict() for statement in statements], _SCHEMA)


def with_owned(rows: pa.Table, owned: list[bool] | bool) -> pa.Table:
    column = pa.repeat(owned, len(rows)) if isinstance(owned, bool) else pa.array(owned, pa.bool_())
    return rows.select(Statement._fields).append_column("owned", column)


def twin_key(statement: Statement) -> Hashable:
    """Equal for statements that differ at most in their confidence."""
    detail = statement.details()
    return statement.triple, statement.id, statement.asserted, tuple(detail.qualifiers)


def name_of(statement: Statement) -> str:
    return link_name(*statement[:3])


class Versions:
    """Keeps the staged table `dropped`: the statements that the source put there and no longer has."""

    def __init__(self, staging: Staging, provenance: Provenance) -> None:
        self.provenance, self._staging = provenance, staging
        self.compare()

    def compare(self) -> None:
        self.earlier = self.provenance.earlier(STATEMENTS, again=True)
        self._is_first = not self._staging.count(self.earlier)
        dropped = (
            f"SELECT {COLUMNS} FROM {self.earlier} e ANTI JOIN {STAGED} s ON {same('e', 's', COLUMNS)} WHERE owned"
        )
        self._staging.replace("dropped", dropped + (" AND false" if self._is_first else ""))

    def report_dropped(self, outcome: Outcome) -> None:
        findings = Findings()
        for statement in statements_of(self._staging.table("FROM dropped ORDER BY ALL LIMIT 10")):
            findings.add(name_of(statement), NOT_IN_SOURCE)
        findings.update(outcome.differences)  # those that were corrected
        findings.unlisted = self._staging.count("dropped") - len(findings.seen)
        outcome.differences = findings

    def own(self, where: str) -> None:
        """Record that the source put these staged statements there."""
        self.provenance.append_all(STATEMENTS, f"SELECT *, true AS owned FROM {STAGED} WHERE {where}")

    def adopt(self, outcome: Outcome) -> None:
        """Where loads went unrecorded, a new source that was there in full is taken for one of them."""
        if (
            self.provenance.is_new
            and not outcome.counts["relationshipsCreated"] + outcome.counts["relationshipsUpdated"]
        ):
            recorded = self.provenance.earlier(STATEMENTS, again=True)
            if not self._staging.count(recorded, "owned"):
                self.own("true")
                self._staging.report.note("All of this was there already, so it is now recorded as this source's.")

    def with_recorded(self, table: str, where: str) -> str:
        """A query for staged statements, with whether the earlier version had each."""
        earlier = f"EXISTS (FROM {self.earlier} e WHERE {same('e', 's', COLUMNS)})"
        return f"SELECT {COLUMNS}, {'false' if self._is_first else earlier} AS recorded FROM {table} s WHERE {where}"

    def twins(
        self, batch: Prepared, incoming: list[Statement], stored: dict[str, Stored], outcome: Outcome
    ) -> tuple[set[Statement], set[Statement]]:
        """The links that must not be added beside a stored one that differs only in its confidence.

        Those that correct an earlier row, and those whose link the user has edited or made.
        """
        pairs = self._pairs(incoming, stored)
        if not pairs:
            return set(), set()
        dropped = self._among("dropped", pairs.values())
        held = {new for new, old in pairs.items() if old in dropped}
        outcome.skipped[HELD_BACK] += len(held)
        for new in held:
            outcome.differences.add(name_of(new), "confidence: " + contrast(pairs[new].confidence, new.confidence))
        pairs = {new: old for new, old in pairs.items() if new not in held and new.id is None}
        loaded = self._among(self.earlier, pairs.values())
        if any(old not in loaded for old in pairs.values()):
            loaded |= self._among(self.provenance.others(STATEMENTS), pairs.values())
        recorded = set(statements_of(batch.table.filter(batch.table["recorded"]))) if pairs else ()
        edited = {
            new for new, old in pairs.items() if old not in loaded and (old.confidence is not None or new in recorded)
        }
        for new in sorted(edited, key=repr):
            if new.confidence is not None:
                outcome.skipped[_EDITED] += 1
                outcome.conflicts.add(f"{name_of(new)}, confidence", contrast(pairs[new].confidence, new.confidence))
        return held, edited

    @staticmethod
    def _pairs(incoming: list[Statement], stored: dict[str, Stored]) -> dict[Statement, Statement]:
        new = [s for s in incoming if s.is_link and s.subject in stored and s not in stored[s.subject].statements]
        if not new:
            return {}
        triples, repeated = {statement.triple for statement in new}, set(incoming)
        spare = defaultdict(list)
        for old in (statement for subject in stored.values() for statement in subject.statements):
            if old.triple in triples and old not in repeated and not is_wikidata(old):
                spare[twin_key(old)].append(old)
        return {s: spare[key].pop() for s in new if spare and spare.get(key := twin_key(s))}

    def _among(self, table: str, statements: Iterable[Statement]) -> set[Statement]:
        self._staging.sql(f"CREATE OR REPLACE TABLE asked ({STATEMENTS.columns})")
        self._staging.append("asked", table_of(statements))
        return set(statements_of(self._staging.table(f"FROM asked a SEMI JOIN {table} t ON {same('a', 't', COLUMNS)}")))
