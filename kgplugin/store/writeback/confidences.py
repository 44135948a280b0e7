"""The `kgConfidence` property: writing it, replacing it and taking that back.

A relationship lists the runs that wrote to it and their values. `kgConfidence` is the plugin's only while it equals the
last of those. Any other value is the user's own, and neither a write nor an undo touches it.
"""

from collections.abc import Sequence

from kgplugin.store.database import Row
from kgplugin.store.sync.snapshot import Snapshot
from kgplugin.store.writeback.runs import Run
from kgplugin.store.writeback.transactions import Batches, locked
from kgplugin.store.writeback.unchanged import unchanged_nodes

KIND = "confidence"
_RUNS, _VALUES = "x._kgConfidenceRuns", "x._kgConfidenceValues"
_OURS = f"coalesce(x.kgConfidence = {_VALUES}[-1], false)"
# The lock comes first, so that no value of the user's can commit between the check and the write.
_LOCK = locked("x")

IS_ESTIMATED = f"{_VALUES} IS NOT NULL"
ERASE = f"{_LOCK} SET x.kgConfidence = CASE WHEN NOT {_OURS} THEN x.kgConfidence END REMOVE {_RUNS}, {_VALUES}"


def write_confidences(run: Run, snapshot: Snapshot, rows: Sequence[Row]) -> int:
    """Give each relationship its `value`, and return how many kept a value of the user's instead.

    A row also has the relationship's `id`, `type`, `start` and `end`, since Neo4j reuses the id of a deleted one.
    """

    def write(numbers: Sequence[int]) -> list[Row]:
        run.progress.report(numbers[0] / len(rows), "writing")
        same = unchanged_nodes(run.database, snapshot, (rows[n][end] for n in numbers for end in ("start", "end")))
        return run.database.write(
            "UNWIND $rows AS row MATCH (s)-[x]->(o) "
            "WHERE id(x) = row.id AND type(x) = row.type AND id(s) = row.start AND id(o) = row.end "
            f"{_LOCK} WITH row, x, x.kgConfidence IS NULL OR {_OURS} AS free, "
            f"CASE WHEN {_OURS} THEN [{_RUNS}, {_VALUES}] ELSE [[], []] END AS past "
            "FOREACH (_ IN CASE WHEN free THEN [1] ELSE [] END | "
            f"SET x.kgConfidence = row.value, {_RUNS} = past[0] + $run, {_VALUES} = past[1] + row.value) "
            "RETURN count(free OR null) AS written, count(NOT free OR null) AS kept",
            {"rows": [rows[n] for n in numbers if rows[n]["start"] in same and rows[n]["end"] in same], "run": run.id},
        )

    counts = run.each(range(len(rows)), write)
    run.written += counts["written"]
    return counts["kept"]


def undo(batches: Batches, run_id: str) -> tuple[int, int]:
    """How many values were removed, and how many earlier ones restored."""
    counts = batches.update(
        "()-[x]->()",
        f"{_RUNS}[-1] = $run",
        f"{_LOCK} WITH x, {_OURS} AS ours, size({_RUNS}) > 1 AS earlier, "
        f"{_RUNS}[..-1] AS runs, {_VALUES}[..-1] AS values "
        "SET x.kgConfidence = CASE WHEN ours THEN values[-1] ELSE x.kgConfidence END, "
        f"{_RUNS} = CASE WHEN ours AND earlier THEN runs END, {_VALUES} = CASE WHEN ours AND earlier THEN values END "
        "RETURN count(ours OR null) AS removed, count(ours AND earlier OR null) AS restored",
        run=run_id,
    )
    return counts["removed"], counts["restored"]
