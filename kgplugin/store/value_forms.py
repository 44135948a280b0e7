"""Gives a predicted value the type in which the nodes hold that property."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from kgplugin.errors import InputError
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.graph.properties.values import years_of
from kgplugin.store.database import Database
from kgplugin.store.sync.snapshot import Snapshot

# A prediction holds a date as text, with the name of the Cypher function that makes one of it.
CONSTRUCTORS = {"DATE": "date", "ZONED DATETIME": "datetime", "LOCAL DATETIME": "localdatetime"}
_SAMPLE = 200
_MINUTES_A_YEAR = 365 * 24 * 60


@dataclass(frozen=True)
class Form:
    type: str = "STRING"  # Cypher's, of the value or of a list's items
    is_list: bool = False
    spelt: str | None = None  # the type that a text spells

    @classmethod
    def of(cls, database: Database, snapshot: Snapshot, column: Column) -> "Form":
        holders = column.holders[:: len(column.holders) // _SAMPLE + 1]
        rows = database.read(
            "MATCH (n) WHERE id(n) IN $ids AND n[$name] IS NOT NULL RETURN valueType(n[$name]) AS type",
            {"ids": snapshot.node_ids[holders].tolist(), "name": column.name},
        )
        stored = Counter(row["type"].removeprefix("LIST<").partition(" NOT NULL")[0] for row in rows)
        type_ = (
            "FLOAT"
            if "FLOAT" in stored and column.kind == Kind.NUMBER
            else max(stored, key=stored.__getitem__, default="STRING")
        )
        if type_ not in ("STRING", "BOOLEAN", "INTEGER", "FLOAT", *CONSTRUCTORS):
            raise InputError(
                f"'{column.name}' is of type {type_}. Only categories, numbers and dates can be predicted."
            )
        spelt = None
        if type_ == "STRING":
            texts = column.values[:_SAMPLE]
            dated = np.isnan(years_of(texts)).mean() < 0.5
            spelt = "DATE" if dated else "FLOAT" if any("." in text for text in texts.to_pylist()) else "INTEGER"
        # Where one value is a scalar and several are a list, as after a load, a scalar is right.
        lists = type_ not in CONSTRUCTORS and all(row["type"].startswith("LIST") for row in rows)
        return cls(type_, lists, spelt)

    @property
    def constructor(self) -> str | None:
        return CONSTRUCTORS.get(self.type)

    def plain(self, value: str | float | None, rounded: Callable[[float], int] = round) -> Any:
        """A category's text, or a number, as a prediction holds it. A date comes as a number of years."""
        if value is None or isinstance(value, str):
            return value == "true" if value and self.type == "BOOLEAN" else value
        type_ = self.spelt or self.type
        if type_ in CONSTRUCTORS:
            moment = _moment(value)
            return moment[:10] if type_ == "DATE" else moment + "Z" * (type_ == "ZONED DATETIME")
        number = rounded(min(max(value, -9e18), 9e18)) if type_ == "INTEGER" else value
        return str(number) if self.spelt else number

    def typed(self, database: Database, values: list[Any]) -> list[Any]:
        """Plain values with dates as dates."""
        if not self.constructor:
            return values
        return database.read(f"RETURN [text IN $texts | {self.constructor}(text)] AS all", {"texts": values})[0]["all"]


def _moment(years: float) -> str:
    """The inverse of `years_of`, within the years that drivers can read."""
    minutes = min(max(round(years * _MINUTES_A_YEAR), _MINUTES_A_YEAR), 10_000 * _MINUTES_A_YEAR - 1)
    year, minute = divmod(minutes, _MINUTES_A_YEAR)
    return (datetime(1, 1, 1) + timedelta(minutes=minute)).replace(year=year).isoformat()
