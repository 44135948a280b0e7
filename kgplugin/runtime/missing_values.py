"""Guesses for a property or for labels, as rows: in the stored type, and without the values that were rejected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kgplugin.errors import unknown
from kgplugin.graph.arrays import Ints
from kgplugin.runtime.context import Context
from kgplugin.runtime.lookup import Lookup
from kgplugin.store.database import Row
from kgplugin.store.value_forms import Form
from kgplugin.store.writeback.values import LABEL, PROPERTY, rejected_values
from kgplugin.values.targets import ValueKind, ValuePredictor, label_predictor, property_predictor


@dataclass(frozen=True)
class MissingValues:
    lookup: Lookup
    predictor: ValuePredictor
    name: str | None  # of the property; None for labels
    form: Form

    @classmethod
    def of_property(cls, context: Context, lookup: Lookup, name: str, kind: ValueKind | None) -> "MissingValues":
        if (column := lookup.graph.properties.find(name)) is None:
            raise unknown("property", name, lookup.graph.properties.names)
        form = Form.of(context.database, lookup.snapshot, column)
        return cls(lookup, property_predictor(lookup.graph, name, context.progress, kind), name, form)

    @classmethod
    def of_labels(cls, context: Context, lookup: Lookup, labels: Sequence[str] | None) -> "MissingValues":
        return cls(lookup, label_predictor(lookup.graph, labels, context.progress), None, Form())

    def type_of(self, value: Any) -> str:
        """Of the prediction of this value."""
        return LABEL + value if self.name is None else PROPERTY + self.name

    def as_written(self, value: Any) -> Any:
        return [value] if self.form.is_list else value

    def guess(self, entities: Ints, top_k: int, coverage: float = 0.9) -> list[list[Row]]:
        """For each entity. Values are plain: a date is text."""
        lookup, form, classes = self.lookup, self.form, self.predictor.classes
        rejected = lookup.remembered("rejected values", lambda: rejected_values(lookup.database.read))
        doubted = {node for node, _ in rejected}

        def ruled_out(entity: int) -> list[Any]:
            if (node := lookup.node(entity).id) not in doubted:
                return []
            if not classes:
                return rejected.get((node, self.type_of(None)), [])
            return [c for c in classes if self.as_written(form.plain(c)) in rejected.get((node, self.type_of(c)), ())]

        return [
            [
                {
                    "value": form.plain(guess.value),
                    "score": guess.score,
                    "low": form.plain(guess.low, math.floor),
                    "high": form.plain(guess.high, math.ceil),
                    "reasons": guess.reasons,
                }
                for guess in guesses
            ]
            for guesses in self.predictor.guess(entities, top_k, coverage, ruled_out)
        ]

    def typed(self, rows: list[Row]) -> list[Row]:
        """With dates as dates."""
        keys = "value", "low", "high"
        values = iter(self.form.typed(self.lookup.database, [row[key] for row in rows for key in keys]))
        return [row | {key: next(values) for key in keys} for row in rows]
