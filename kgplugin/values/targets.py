"""The predictor of one property or of labels. It is fitted when first asked for, and kept as long as its graph."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from kgplugin.errors import InputError, unknown
from kgplugin.graph.arrays import Floats, Ints, Mask, distinct
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.features import Encoding, encodings_of, is_category, numbers_of
from kgplugin.graph.properties.table import Column, Kind
from kgplugin.memory import require_memory
from kgplugin.progress import Progress
from kgplugin.values.categories import CategoryModel
from kgplugin.values.evidence import Evidence
from kgplugin.values.numbers import NumberModel

ValueKind = Literal["category", "number"]
FEWEST_HOLDERS = 5
MOST_CLASSES = 100
_MOST_CODES = 10  # distinct whole numbers that are taken for categories
_MOST_KEPT = 8
_BYTES_A_CLASS, _BYTES_A_NUMBER, _BYTES_AN_EDGE = 64, 1000, 120
_ENTITIES_AT_ONCE = 2_000


class Guess(NamedTuple):
    value: Any  # text, or a float; a date is in years
    score: float  # the probability of a category, or that a number lies from `low` to `high`
    low: float | None
    high: float | None
    reasons: list[str]


@dataclass(frozen=True, eq=False)
class ValuePredictor:
    evidence: Evidence
    model: CategoryModel | NumberModel
    classes: Sequence[Any] = ()  # a further, last class stands for all rarer values
    exclusive: bool = True
    ordered: bool = False  # the classes are ascending numbers

    @property
    def held(self) -> Mask:
        return self.evidence.held

    def guess(
        self,
        entities: Ints,
        top_k: int,
        coverage: float = 0.9,
        ruled_out: Callable[[int], Collection[Any]] | None = None,
    ) -> list[list[Guess]]:
        """For each entity, the likeliest first, without the values that `ruled_out` gives for it."""
        guess = self._numbers if isinstance(self.model, NumberModel) else self._categories
        return [
            guesses[:top_k]
            for start in range(0, len(entities), _ENTITIES_AT_ONCE)
            for guesses in guess(
                entities[start : start + _ENTITIES_AT_ONCE], top_k, coverage, ruled_out or (lambda _: ())
            )
        ]

    def _numbers(
        self, entities: Ints, top_k: int, coverage: float, ruled_out: Callable[[int], Collection[Any]]
    ) -> list[list[Guess]]:
        assert isinstance(self.model, NumberModel)
        *columns, score = self.model.predict(entities, coverage)
        rows = zip(entities.tolist(), *(c.tolist() for c in columns), self.model.reasons(entities), strict=True)
        return [[] if ruled_out(entity) else [Guess(value, score, *rest)] for entity, value, *rest in rows]

    def _categories(
        self, entities: Ints, top_k: int, coverage: float, ruled_out: Callable[[int], Collection[Any]]
    ) -> list[list[Guess]]:
        assert isinstance(self.model, CategoryModel)
        found = []
        for entity, chances, parts in zip(entities.tolist(), *self.model.predict(entities), strict=True):
            if wrong := ruled_out(entity):
                chances[[number for number, value in enumerate(self.classes) if value in wrong]] = 0
                chances /= (chances.sum() or 1) if self.exclusive else 1
            low, high = self._interval(chances, coverage) if self.ordered else (None, None)
            best = np.argsort(-chances[: len(self.classes)], kind="stable")[:top_k]
            guesses = (Guess(self.classes[n], float(chances[n]), low, high, self.model.reasons(parts[n])) for n in best)
            found.append([guess for guess in guesses if guess.score > 0])
        return found

    def _interval(self, chances: Floats, coverage: float) -> list[float]:
        ends = np.searchsorted(chances[: len(self.classes)].cumsum(), [(1 - coverage) / 2, (1 + coverage) / 2])
        return [self.classes[min(end, len(self.classes) - 1)] for end in ends]


def property_predictor(graph: Graph, name: str, progress: Progress, kind: ValueKind | None = None) -> ValuePredictor:
    if (column := graph.properties.find(name)) is None:
        raise unknown("property", name, graph.properties.names)
    if column.kind in (Kind.POINT, Kind.VECTOR):
        raise InputError(f"'{name}' holds {column.kind}s. Only categories, numbers and dates can be predicted.")
    return _kept(graph, (name, kind), lambda: _fit_property(graph, column, kind or _kind_of(column), progress))


def label_predictor(graph: Graph, labels: Sequence[str] | None, progress: Progress) -> ValuePredictor:
    """It learns from the nodes that have one of `labels`: by default, any that not every node has."""
    for label in labels or ():
        if label not in graph.labels:
            raise unknown("label", label, graph.labels)
    chosen = sorted(labels or (name for name, bearers in graph.labels.items() if len(bearers) < graph.num_entities))

    def fit() -> ValuePredictor:
        bearers = [graph.labels[label] for label in chosen]
        entities = np.concatenate([np.empty(0, np.int64), *bearers])
        values = pa.array(np.repeat(chosen, list(map(len, bearers))).tolist(), pa.string())
        holders = _enough(distinct(entities), "a label to learn from")
        if len(chosen) == 1:
            holders = np.arange(graph.num_entities)
        return _fit_categories(Evidence(graph, holders, labels=chosen), holders, entities, values, progress)

    return _kept(graph, tuple(chosen), fit)


@derived
def _predictors(graph: Graph) -> dict[Hashable, ValuePredictor]:
    return {}


def _kept(graph: Graph, key: Hashable, fit: Callable[[], ValuePredictor]) -> ValuePredictor:
    kept = _predictors(graph)
    kept[key] = predictor = kept.pop(key, None) or fit()
    for old in list(kept)[:-_MOST_KEPT]:
        kept.pop(old, None)
    return predictor


def _kind_of(column: Column) -> ValueKind:
    if column.kind == Kind.TEXT:
        return "number" if encodings_of(column) == (Encoding.BINS,) and not is_category(column) else "category"
    codes = np.unique(column.values)
    few = len(codes) <= min(_MOST_CODES, len(column) / FEWEST_HOLDERS) and (codes == codes.round()).all()
    return "category" if few and column.kind == Kind.NUMBER else "number"


def _fit_property(graph: Graph, column: Column, kind: ValueKind, progress: Progress) -> ValuePredictor:
    what = f"a value of '{column.name}'"
    if kind == "category":
        holders = _enough(column.holders, what)
        values = column.values if column.kind == Kind.TEXT else pa.array(column.values)
        return _fit_categories(Evidence(graph, holders, [column.name]), holders, column.entities, values, progress)
    numbers = numbers_of(column)
    holders, first = np.unique(column.entities[~np.isnan(numbers)], return_index=True)
    _enough(holders, f"a number or date as '{column.name}'")
    _require_memory(graph, _BYTES_A_NUMBER)
    evidence = Evidence(graph, holders, [column.name])
    return ValuePredictor(evidence, NumberModel(evidence, holders, numbers[~np.isnan(numbers)][first], progress))


def _fit_categories(
    evidence: Evidence, holders: Ints, entities: Ints, values: pa.Array, progress: Progress
) -> ValuePredictor:
    coded = values.dictionary_encode()
    codes, names = coded.indices.to_numpy(), coded.dictionary.to_pylist()
    counts = np.bincount(codes)
    if counts.max() < 2:
        raise InputError("No two nodes have the same value of it, so there are no categories to choose from.")
    common = sorted(np.flatnonzero(counts > 1).tolist(), key=lambda code: (-counts[code], names[code]))[:MOST_CLASSES]
    common.sort(key=names.__getitem__)
    exclusive = len(entities) == len(holders)
    # Exclusive classes leave room for a value that is rare or new.
    classes = len(common) + exclusive
    require_memory(
        evidence.size * classes * _BYTES_A_CLASS + len(evidence.source) * _BYTES_AN_EDGE, "predicting these values"
    )
    number = np.full(len(names), len(common))
    number[common] = np.arange(len(common))
    truth = np.zeros((len(holders), len(common) + 1), np.float32)
    truth[np.searchsorted(holders, entities), number[codes]] = 1
    model = CategoryModel(evidence, holders, truth[:, :classes], exclusive, progress)
    ordered = exclusive and pa.types.is_floating(values.type)
    return ValuePredictor(evidence, model, [names[code] for code in common], exclusive, ordered)


def _enough(holders: Ints, what: str) -> Ints:
    if len(holders) < FEWEST_HOLDERS:
        raise InputError(f"At least {FEWEST_HOLDERS} nodes must have {what}, and {len(holders)} do.")
    return holders


def _require_memory(graph: Graph, bytes_a_node: int) -> None:
    require_memory(
        graph.num_entities * bytes_a_node + graph.num_statements * 2 * _BYTES_AN_EDGE, "predicting these values"
    )
