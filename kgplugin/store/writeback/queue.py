"""Reads the predictions that await a verdict, as the open transaction sees them."""

from kgplugin.store.database import Database, Row
from kgplugin.store.reserved import PREDICTED, RUN_MARK, review_id
from kgplugin.store.writeback.packed_paths import PATHS, unpack_paths

# What each filter asks of a prediction `x`. Only those that are given are tested, since every prediction is read.
_CONDITIONS = {
    "run": f"x.{RUN_MARK} = $run",
    "model": "x.model = $model",
    "types": "x.type IN $types",
    "min_confidence": "x.confidence >= $min_confidence",
    "max_confidence": "x.confidence <= $max_confidence",
    "exclude": f"NOT {review_id('x')} IN $exclude",
}
_PROPERTIES = (
    *("type", "confidence", "conflict", "evidence", "qualifiers", "model"),
    *("low", "high", "basis", "rule", "reasons"),
    *("value", "valueLow", "valueHigh"),
)


def list_predictions(database: Database, filters: Row, limit: int) -> list[Row]:
    """Most confident first."""
    rows = database.write(
        f"{_match(filters)} WITH s, x, o ORDER BY x.confidence DESC, id(s), id(o) LIMIT $limit "
        f"RETURN {review_id('x')} AS id, id(s) AS source, id(o) AS target, "
        f"{', '.join(f'x.{name} AS {name}' for name in _PROPERTIES)}, x.{PATHS} AS paths, "
        f"x.{RUN_MARK} AS run, [] + coalesce(x.kgComments, []) AS comments, id(x) AS relationship",
        filters | {"limit": limit},
    )
    return [row | {"paths": unpack_paths(row["paths"])} for row in rows]


def count_predictions(database: Database, filters: Row) -> list[Row]:
    return database.write(
        f"{_match(filters)} RETURN x.{RUN_MARK} AS run, x.model AS model, x.type AS type, count(*) AS count "
        "ORDER BY count DESC, run, type",
        filters,
    )


def _match(filters: Row) -> str:
    given = (f" AND {condition}" for name, condition in _CONDITIONS.items() if filters.get(name) is not None)
    return f"MATCH (s)-[x:{PREDICTED}]->(o) WHERE x.{RUN_MARK} IS NOT NULL{''.join(given)}"
