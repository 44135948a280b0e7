"""Which targets a batch of rows is scored on: every entity, or on a large graph a sample for each row.

A row's sample depends on its source and relation alone, so its scores do not depend on what else is asked.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Ints, Mask, best_first, distinct, expand_ranges, find_sorted
from kgplugin.graph.derived import derived
from kgplugin.graph.graph import Graph
from kgplugin.graph.relations import inverse
from kgplugin.graph.statistics.roles import roles_of
from kgplugin.kernels.walks import spaced_edges
from kgplugin.models.protocol import Predictor

Cells = tuple[Ints, Ints]  # (row, target), or (row, column)

MAX_DENSE = 150_000  # entities, above which rows are sampled
_COMMONEST = 512  # targets of the relation
_MOST_STORED = 256
_FAN_OUT = 32, 8, 4  # edges that each step of the walk takes from a node


def is_large(graph: Graph) -> bool:
    return graph.num_entities > MAX_DENSE


class Columns:
    """Every entity, in order."""

    targets: Ints | None = None  # int64 [rows, width]
    counted: Mask | None = None  # bool [rows, width]: false for padding, and for targets that were only asked about

    def locate(self, rows: Ints, targets: Ints) -> Ints:
        """The column of each target in its row, or -1."""
        return targets

    def entities(self, rows: Ints, columns: Ints) -> Ints:
        return columns if self.targets is None else self.targets[rows, columns]

    def cells(self, rows: Ints, targets: Ints, device: torch.device) -> tuple[Tensor, Tensor]:
        """As an index into a table of scores, less the targets that have no column."""
        columns = self.locate(rows, targets)
        found = columns >= 0
        return torch.as_tensor(rows[found], device=device).long(), torch.as_tensor(columns[found], device=device).long()

    def spread(self, values: np.ndarray, row: int | slice = slice(None)) -> np.ndarray:
        """A value for each entity as one for each column, of one row or of all."""
        return values if self.targets is None else values[self.targets[row]]

    def score(
        self, member: Predictor, sources: Tensor, relations: Tensor, qualifiers: Sequence | None, rough: bool
    ) -> Tensor:
        if self.targets is not None:
            return member.score_at(sources, relations, torch.as_tensor(self.targets, device=sources.device))
        return (member.rough_score if rough else member.score)(
            sources, relations, qualifiers if member.uses_qualifiers else None
        )

    def best(self, scores: Tensor, stored: tuple[Tensor, Tensor]) -> Tensor:
        """Each row's highest `competing` score. A copy of a dense table would cost more than the search."""
        if self.counted is not None:
            return self.competing(scores, stored).amax(1)
        aside = scores[stored]
        best = scores.index_put_(stored, scores.new_tensor(-torch.inf)).amax(1)
        scores.index_put_(stored, aside)
        return best

    def competing(self, scores: Tensor, stored: tuple[Tensor, Tensor]) -> Tensor:
        """A copy of the scores with -inf at all but the counted, unstored targets."""
        scores = scores.index_put(stored, scores.new_tensor(-torch.inf))
        return (
            scores
            if self.counted is None
            else scores.masked_fill_(torch.as_tensor(~self.counted, device=scores.device), -torch.inf)
        )


class SampledColumns(Columns):
    def __init__(self, num_rows: int, num_entities: int, sample: Cells, asked: Cells) -> None:
        self._num_entities = num_entities
        sampled = distinct(self._codes(*sample))
        self._sorted = distinct(np.concatenate([sampled, self._codes(*asked)]))
        rows, targets = np.divmod(self._sorted, num_entities)
        self._starts = np.searchsorted(rows, np.arange(num_rows))
        columns = np.arange(len(rows)) - self._starts[rows]
        self.targets = np.zeros((num_rows, columns.max(initial=0) + 1), np.int64)
        self.counted = np.zeros(self.targets.shape, bool)
        self.targets[rows, columns], self.counted[rows, columns] = targets, find_sorted(sampled, self._sorted) >= 0

    @classmethod
    def around(cls, graph: Graph, members: Sequence[Predictor], sources: Ints, relations: Ints, asked: Cells) -> Self:
        """Where the members' rules lead, the stored and the commonest targets, and for other members a short walk."""
        adjacency, rows = graph.adjacency, np.arange(len(sources))
        start, stop = adjacency.spans(sources, relations)
        owner, edges = expand_ranges(start, np.minimum(stop, start + _MOST_STORED))
        common = np.stack([_commonest(adjacency, relation) for relation in relations.tolist()])
        reached = [member.reach(sources, relations) for member in members]
        parts = [
            (owner, adjacency.target[edges]),
            (np.repeat(rows, common.shape[1]), common.ravel()),
            *filter(None, reached),
        ]
        if not all(reached):
            parts += _walk(adjacency, rows, sources)
        owners, targets = map(np.concatenate, zip(*parts, strict=True))
        return cls(len(sources), graph.num_entities, (owners, targets), asked)

    def locate(self, rows: Ints, targets: Ints) -> Ints:
        places = find_sorted(self._sorted, self._codes(rows, targets))
        return np.where(places < 0, -1, places - self._starts[rows])

    def _codes(self, rows: Ints, targets: Ints) -> Ints:
        return rows.astype(np.int64) * self._num_entities + targets


@derived
def _commonest(adjacency: Adjacency, relation: int) -> Ints:
    popularity = roles_of(adjacency).counts(inverse(relation)) + adjacency.degree / (adjacency.degree.max() + 1)
    return best_first(popularity, np.arange(adjacency.num_entities), _COMMONEST)


def _walk(adjacency: Adjacency, rows: Ints, frontier: Ints) -> list[Cells]:
    steps = []
    for fan_out in _FAN_OUT:
        counts = np.minimum(adjacency.degree[frontier], fan_out)
        edges = spaced_edges(adjacency.offsets, frontier.astype(np.int64), counts)
        rows, frontier = np.repeat(rows, counts), adjacency.target[edges]
        steps.append((rows, frontier))
    return steps
