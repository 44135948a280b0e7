"""The `kgConfidence` property: writing it, replacing it and taking that back.

A relationship lists the runs that wrote to it and their values. `kgConfidence` is the plugin's only while it equals the
last of those. Any other value is the user's own, and neither a write nor an undo touches it.
"""

from collections.abc import Sequence

from kgplugin.progress import Progress
from kgplugin.store.database import Database, Row
from kgplugin.store.writeback.runs import BATCH, Run, write_in_batches

KIND = "confidence"
_RUNS, _VALUES = "r._kgConfidenceRuns", "r._kgConfidenceValues"
_OURS = f"coalesce(r.kgConfidence = {_VALUES}[-1], false)"
# The lock comes first, so that no value of the user's can commit between the check and the write.
_LOCK = "SET r._kgLock = 1 REMOVE r._kgLock"


def write_confidences(database: Database, run: Run, rows: Sequence[Row], progress: Progress) -> int:
    """Give each relationship its `value`, and return how many kept a value of the user's instead.

    A row also has the relationship's `id`, `type`, `start` and `end`, since Neo4j reuses the id of a deleted one.
    """
    kept = 0
    for start in range(0, len(rows), BATCH):
        progress.report(start / len(rows), "writing")
        [counts] = database.write(
            "UNWIND $rows AS row MATCH (s)-[r]->(o) "
            "WHERE id(r) = row.id AND type(r) = row.type AND id(s) = row.start AND id(o) = row.end "
            f"{_LOCK} WITH row, r, r.kgConfidence IS NULL OR {_OURS} AS free, "
            f"CASE WHEN {_OURS} THEN [{_RUNS}, {_VALUES}] ELSE [[], []] END AS past "
            "FOREACH (_ IN CASE WHEN free THEN [1] ELSE [] END | "
            f"SET r.kgConfidence = row.value, {_RUNS} = past[0] + $run, {_VALUES} = past[1] + row.value) "
            "RETURN count(free OR null) AS written, count(NOT free OR null) AS kept",
            {"rows": rows[start : start + BATCH], "run": run.id},
        )
        run.written += counts["written"]
        kept += counts["kept"]
    return kept


def undo(database: Database, run_id: str) -> tuple[int, int]:
    """How many values were removed, and how many earlier ones restored."""
    written = database.write(f"MATCH ()-[r]->() WHERE {_RUNS}[-1] = $run RETURN id(r) AS id", {"run": run_id})
    counts = write_in_batches(
        database,
        f"MATCH ()-[r]->() WHERE id(r) = row {_LOCK} WITH r WHERE {_RUNS}[-1] = $run "
        f"WITH r, {_OURS} AS ours, size({_RUNS}) > 1 AS earlier, {_RUNS}[..-1] AS runs, {_VALUES}[..-1] AS values "
        "SET r.kgConfidence = CASE WHEN ours THEN values[-1] ELSE r.kgConfidence END, "
        f"{_RUNS} = CASE WHEN ours AND earlier THEN runs END, {_VALUES} = CASE WHEN ours AND earlier THEN values END "
        "RETURN count(ours OR null) AS removed, count(ours AND earlier OR null) AS restored",
        [row["id"] for row in written],
        run=run_id,
    )
    return sum(row["removed"] for row in counts), sum(row["restored"] for row in counts)
