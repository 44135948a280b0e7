"""The weights bound to a graph. Everything else is read from that graph, so new nodes and new text count at once."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.table import LABELS
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import inverse
from kgplugin.models.properties.signals import Batch, Signals
from kgplugin.models.properties.views import PropertySettings, columns_of
from kgplugin.models.protocol import Predictor, PropertyReader

# The weights differ by which end has no edges.
LINKED, FROM_NEW, TO_NEW, CASES = range(4)
_MOST_REACHED = 256
_EMPTY_ROW = 0.1  # is added to the size of every row


def described(graph: Graph, settings: PropertySettings) -> Mask:
    """bool [entities]: those that have a property which the model reads."""
    found = np.zeros(graph.num_entities, bool)
    for view in settings.views:
        for column in columns_of(graph, view) if view.title != LABELS else ():
            found[column.holders] = True
    return found


class PropertyPredictor(Predictor):
    has_absolute_scores = False

    def __init__(
        self, graph: Graph, settings: PropertySettings, weights: Floats, device: torch.device, hidden: str | None = None
    ) -> None:
        """weights: [CASES, the graph's relations, signals]. `hidden` is the title of views to leave out."""
        self.graph, self.device, self.scorable = graph, device, graph.adjacency.degree > 0
        self._settings, self._weights, self._hidden = settings, weights, hidden
        self.titles = list(dict.fromkeys(view.title for view in settings.views if columns_of(graph, view)))
        self.new = described(graph, settings) & ~self.scorable
        self._others: dict[str, PropertyPredictor] = {}

    @cached_property
    def _signals(self) -> Signals:
        return Signals(self.graph, self._settings, self._hidden)

    @property
    def property_reader(self) -> PropertyReader:
        return self

    def without(self, title: str) -> "PropertyPredictor":
        if title not in self._others:
            self._others[title] = PropertyPredictor(self.graph, self._settings, self._weights, self.device, title)
        return self._others[title]

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        starts, steps = sources.cpu().numpy(), relations.cpu().numpy()
        scores = np.empty((len(starts), self.graph.num_entities), np.float32)
        for rows, batch in self._batches(starts, steps):
            scores[rows] = batch.scores(self._weights[LINKED, batch.relations])
        scores[:, np.flatnonzero(~self.scorable)] = scores[~self.scorable[starts]] = -np.inf
        return torch.from_numpy(scores).to(self.device)

    def reach(self, sources: Ints, relations: Ints) -> tuple[Ints, Ints]:
        found = []
        for rows, batch in self._batches(sources, relations):
            tables = [batch.scores(self._weights[self._cases(batch.sources, False), batch.relations])]
            if self.new.any():
                to_new = batch.scores(self._weights[self._cases(batch.sources, True), batch.relations])
                tables.append(np.where(self.new, to_new, -np.inf))
            count = min(_MOST_REACHED, self.graph.num_entities)
            found += [(rows, torch.from_numpy(table).topk(count).indices.numpy()) for table in tables]
        rows, best = map(np.concatenate, zip(*found, strict=True))
        return np.repeat(rows, best.shape[1]), best.ravel()

    def new_rows(self, sources: Ints, relations: Ints) -> tuple[Floats, Floats]:
        adjacency, shares = self.graph.adjacency, np.empty((len(sources), self.graph.num_entities), np.float32)
        sizes = np.log(_EMPTY_ROW - np.subtract(*adjacency.spans(sources, relations)))
        for rows, batch in self._batches(sources, relations):
            scores = batch.scores(self._weights[self._cases(batch.sources, True), batch.relations])
            if (is_new := self.new[batch.sources]).any():
                sizes[rows[is_new]] = batch.log_counts()[is_new]
            # Shares are among the nodes that have edges, so that they do not depend on how many others are new.
            rivals = torch.from_numpy(np.where(self.scorable, scores, -np.inf))
            owners, edges = adjacency.edges_from(batch.sources, batch.relations)
            rivals[owners, adjacency.target[edges]] = -torch.inf
            shares[rows] = scores - rivals.logsumexp(1, keepdim=True).nan_to_num(neginf=0).numpy()
        return shares, sizes

    def lifts(self, sources: Ints, relations: Ints, targets: Ints) -> Floats:
        """A link with a new end is read from that end."""
        turned = self.new[targets] & ~self.new[sources]
        starts, ends = np.where(turned, targets, sources), np.where(turned, sources, targets)
        steps = np.where(turned, inverse(relations), relations).astype(np.int64)
        codes, row_of = np.unique(steps * self.graph.num_entities + starts, return_inverse=True)
        order, by_view = np.argsort(row_of, kind="stable"), np.empty((len(sources), len(self._settings.views) + 1))
        # The rows are in order already, so each batch is a run of them.
        for rows, batch in self._batches(*np.divmod(codes, self.graph.num_entities)[::-1]):
            links = order[slice(*np.searchsorted(row_of[order], [rows[0], rows[-1] + 1]))]
            weights = self._weights[self._cases(batch.sources, False), batch.relations]
            by_view[links] = batch.lifts(weights, row_of[links] - rows[0], ends[links])
        titled = np.array([[view.title == title for title in self.titles] for view in self._settings.views])
        return np.column_stack([by_view[:, :-1] @ titled, by_view[:, -1]])

    def _cases(self, sources: Ints, to_new: bool) -> Ints:
        return np.where(self.new[sources], FROM_NEW, TO_NEW if to_new else LINKED)

    def role(self, relation: int) -> Floats:
        return self._signals.role(relation)

    def _batches(self, sources: Ints, relations: Ints) -> Iterator[tuple[Ints, Batch]]:
        order, size = np.argsort(relations, kind="stable"), self._signals.batch_size
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            yield rows, Batch(self._signals, sources[rows], relations[rows])
