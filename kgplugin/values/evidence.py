"""What a value is predicted from: a node's other properties, its labels and its links."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.features import Encoding, encode, encodings_of
from kgplugin.graph.properties.table import Column
from kgplugin.graph.relations import type_of

MOST_PROPERTIES = 24
MOST_EXAMPLES = 20_000
_FOLDS = 10
_FEW_EXAMPLES = 5_000  # more get half as many folds
_NEARLY_ALL = 0.9
_UNLIKE_HOLDERS = 0.01  # the quantile of the holders' own likeness to holders
_RIDGE_STEPS = 15


@dataclass(frozen=True, eq=False)
class Block:
    name: str
    rows: Any  # float32 [entities, width], sparse or dense, each of unit length or zero
    is_property: bool = False


class Evidence:
    """For a value that the entities `holders` have. It leaves out what no entity without the value could offer.

    So a type that restates the value, as `rdf:type` does a label, cannot flatter the probabilities.
    """

    def __init__(self, graph: Graph, holders: Ints, properties: Collection[str] = (), labels: Collection[str] = ()):
        """`properties` and `labels` are the ones to predict."""
        self.size = graph.num_entities
        self.held = np.zeros(self.size, bool)
        self.held[holders] = True
        adjacency, self.types = graph.adjacency, graph.types
        has_relation = _incidence(adjacency.source, adjacency.relation, (self.size, graph.num_relations))
        restated = type_of(np.flatnonzero(self._only_of_holders(has_relation)))
        kept = ~np.isin(type_of(adjacency.relation), restated) & (adjacency.source != adjacency.target)
        self.source, self.relation, self.target = (
            adjacency.source[kept],
            adjacency.relation[kept],
            adjacency.target[kept],
        )
        columns = [column for column in graph.properties if column.name not in properties]
        columns = [c for c, only in zip(columns, self._only_of_holders(self._sets(columns)), strict=True) if not only]
        columns.sort(key=lambda column: -np.count_nonzero(self.held[column.holders]))
        self.columns = [column for column in columns[:MOST_PROPERTIES] if self.held[column.holders].any()]
        self._labels = [bearers for label, bearers in graph.labels.items() if label not in labels]

    @cached_property
    def ends(self) -> Ints:
        """[edges]: a number for each (relation, target). Nodes that share one are siblings."""
        return np.unique(self.relation.astype(np.int64) * self.size + self.target, return_inverse=True)[1]

    @cached_property
    def blocks(self) -> list[Block]:
        blocks = [
            Block(column.name, rows, True) for column in self.columns if (rows := self._encoded(column)) is not None
        ]
        if len(self.source):
            blocks.append(Block("what it is linked to", self.tokens(self.source, self.ends)))
        return [*blocks, Block("its labels, and the kinds of its links and properties", _unit_rows(self._schema))]

    def tokens(self, entities: Ints, tokens: Ints) -> sparse.csr_array:
        """Weighted by inverse document frequency."""
        rows = _incidence(entities, tokens, (self.size, int(tokens.max(initial=0)) + 1))
        frequency = np.bincount(rows.indices, minlength=rows.shape[1])
        return _unit_rows((rows * np.log((self.size + 1) / np.maximum(frequency, 1))).tocsr())

    @cached_property
    def like_holders(self) -> Mask:
        """[entities]: those with the holders' labels, types and properties. A town has no date of birth."""
        rows, wanted = _unit_rows(self._schema), self.held - self.held.mean()
        likeness = rows @ ridge(rows, wanted[:, None])[:, 0]
        lowest = np.quantile(likeness[self.held], _UNLIKE_HOLDERS) + self.held.mean()
        labels = self._sets(self._labels)
        foreign = labels @ (labels.T @ self.held == 0) > 0
        shared = labels @ (labels.T @ self.held > 0) > 0
        return (likeness + self.held.mean() >= lowest / 2) & (shared | ~foreign)

    @cached_property
    def _schema(self) -> sparse.csr_array:
        relations = _incidence(self.source, self.relation, (self.size, 2 * len(self.types)))
        return sparse.hstack([relations, self._sets(self._labels), self._sets(self.columns)], format="csr")

    def _sets(self, sets: Collection[Column] | Collection[Ints]) -> sparse.csr_array:
        members = [entities.holders if isinstance(entities, Column) else entities for entities in sets]
        numbers = np.repeat(np.arange(len(members)), list(map(len, members)))
        return _incidence(np.concatenate([np.empty(0, int), *members]), numbers, (self.size, len(members)))

    def _only_of_holders(self, has: sparse.csr_array) -> Mask:
        return (has.T @ self.held >= _NEARLY_ALL * self.held.sum()) & (has.T @ ~self.held == 0) & ~self.held.all()

    def _encoded(self, column: Column) -> Any:
        # A text's opening serves to match it with a name. Here it would let three words weigh as much as all others.
        openings = Encoding.OPENING, Encoding.OPENING_GRAMS
        features = [encode(column, encoding) for encoding in encodings_of(column) if encoding not in openings]
        if not (parts := [part.of_entities(self.size) for part in features if part.is_shared]):
            return None
        return parts[0] if Encoding.VECTOR in encodings_of(column) else _unit_rows(sparse.hstack(parts, format="csr"))


def folds(count: int) -> tuple[Ints, list[Ints]]:
    """Of `count` holders: the positions of those to fit on, and those in equal parts."""
    examples = np.random.default_rng(0).permutation(count)[:MOST_EXAMPLES]
    parts = min(_FOLDS if count <= _FEW_EXAMPLES else _FOLDS // 2, count)
    return examples, np.array_split(examples, parts)


def ridge(rows: Any, targets: Floats) -> Floats:
    """[width, targets]: ridge regression with a penalty of 1, by conjugate gradients on all targets at once."""
    residual = np.asarray(rows.T @ targets.astype(np.float32))
    weights, direction, norm = np.zeros_like(residual), residual.copy(), (residual**2).sum(0)
    for _ in range(_RIDGE_STEPS):
        product = rows.T @ (rows @ direction) + direction
        step = norm / np.maximum((direction * product).sum(0), 1e-20)
        weights += step * direction
        residual -= step * product
        norm, before = (residual**2).sum(0), norm
        direction = residual + norm / np.maximum(before, 1e-20) * direction
    return weights


def narrowed(rows: Any, entities: Ints) -> Any:
    """Without the features that none of the entities has."""
    return rows[:, np.unique(rows[entities].indices)] if sparse.issparse(rows) else rows


def _incidence(rows: Ints, columns: Ints, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape).astype(np.float32)


def _unit_rows(rows: sparse.csr_array) -> sparse.csr_array:
    lengths = np.sqrt(np.maximum(rows.power(2).sum(1), 1e-20))
    return (rows / lengths[:, None]).tocsr().astype(np.float32)
