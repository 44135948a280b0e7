"""The probability of a link that has a new end: a node with properties and no edges.

    logit = weights(end) . terms + bias(end, relation)

It is read from the new node's row, or is the mean of both if both ends are new. The row of an end that has edges only
proposes. Links between other nodes are scored as if there were no new ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.relations import inverse
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.candidates import Candidates
from kgplugin.inference.features import FEATURES, RowMemo, SeenEnds
from kgplugin.inference.pair_scorer import PairScorer, ceiling
from kgplugin.inference.rows import LOWEST_LOG_SHARE, Rows, batch_size
from kgplugin.inference.scorer import LinkScorer
from kgplugin.models.protocol import PropertyReader

TERMS = "log share", "-log(1 - share)", "the target is new", "log size of the row", "role", "log degree"
_LEAST_ROLE = np.log(0.01)  # for which a new node is worth completing


@dataclass(frozen=True, eq=False)
class NewNodeFit:
    """Each array has a row for sources that have edges, and one for new sources."""

    weights: Floats  # [2, TERMS]
    bias: Floats  # [2, relations + 1]; the last is for relations that came later
    checked: Floats  # [relations + 1]: hidden links
    isolated_shift: Floats  # []: of the logit, for a node that had no edges at the training already

    def aligned(self, relations: Ints) -> Self:
        return replace(self, bias=self.bias[:, relations], checked=self.checked[relations])


class NewRows:
    """A batch of (source, directed relation, ?), for the links that have a new end."""

    def __init__(self, reader: PropertyReader, graph: Graph, sources: Ints, relations: Ints) -> None:
        self._new, self.sources, self.relations = reader.new, sources, relations
        self.log_shares, log_sizes = reader.new_rows(sources, relations)
        roles = [reader.role(relation)[source] for source, relation in zip(sources, relations.tolist(), strict=True)]
        self._context = np.column_stack([log_sizes, roles, np.log1p(graph.adjacency.degree[sources])])

    def terms(self, rows: Ints, targets: Ints) -> Floats:
        """[links, TERMS]"""
        shares = self.log_shares[rows, targets].clip(LOWEST_LOG_SHARE, 0)
        return np.column_stack([shares, -np.log(1.02 - np.exp(shares)), self._new[targets], self._context[rows]])

    def logits(self, fit: NewNodeFit, rows: Ints, targets: Ints) -> Floats:
        ends = self._new[self.sources[rows]].astype(int)
        return (self.terms(rows, targets) * fit.weights[ends]).sum(1) + fit.bias[ends, self.relations[rows]]

    def rough_logits(self, fit: NewNodeFit) -> Floats:
        """float32 [rows, entities], without the term that counts only near certainty."""
        ends = self._new[self.sources].astype(int)
        weights = fit.weights[ends].astype(np.float32)
        offsets = (self._context * weights[:, 3:]).sum(1) + fit.bias[ends, self.relations]
        return self.log_shares * weights[:, :1] + self._new * weights[:, 2:3] + offsets[:, None].astype(np.float32)


class NewNodeScorer(LinkScorer):
    """For a graph that has new nodes."""

    def __init__(
        self,
        forward: BlendPredictor,
        backward: BlendPredictor,
        pair_scorer: PairScorer,
        reader: PropertyReader,
        fit: NewNodeFit,
        earlier: Mask,
    ) -> None:
        """`earlier` is bool [entities]: those that were in the graph at the training."""
        super().__init__(forward, backward, pair_scorer)
        self._reader, self._fit = reader, fit
        self.new, self.scorable = reader.new, self.scorable | reader.new
        self._shifts = (fit.isolated_shift * (earlier & reader.new)).astype(np.float32)

    def _scored(
        self,
        sources: Ints,
        relations: Ints,
        targets: Ints,
        qualifiers: Sequence[QualifierSet] | None,
        memo: RowMemo,
        seen: SeenEnds | None = None,
    ) -> tuple[Floats, Floats]:
        from_new, to_new = self.new[sources], self.new[targets]
        usual, own = np.flatnonzero(~(from_new | to_new)), np.flatnonzero(from_new | to_new)
        scores, features = np.zeros(len(sources)), np.zeros((len(sources), FEATURES))
        given = [qualifiers[link] for link in usual.tolist()] if qualifiers else None
        seen = seen and SeenEnds._make(part[usual] for part in seen)
        scores[usual], features[usual] = super()._scored(
            sources[usual], relations[usual], targets[usual], given, memo, seen
        )
        logits: Floats = np.zeros(len(sources))
        logits[from_new] = self._logits(sources[from_new], relations[from_new], targets[from_new], memo)
        logits[to_new] += self._logits(targets[to_new], inverse(relations[to_new]), sources[to_new], memo)
        checked = self._fit.checked[relations[own]]
        guessable = self._can_end(sources[own]) & self._can_end(targets[own])
        logits = logits / (1 + (from_new & to_new)) + self._shifts[sources] + self._shifts[targets]
        scores[own] = expit(logits[own]) * ceiling(checked) * guessable
        return scores, features

    def rough_rows(
        self,
        sources: Ints,
        relations: Ints,
        candidates: Candidates | None,
        qualifiers: Sequence[QualifierSet] | None,
        memo: RowMemo,
        quick: bool = False,
    ) -> Iterator[tuple[Ints, Rows, Tensor]]:
        for positions, rows, logits in super().rough_rows(sources, relations, candidates, qualifiers, memo, quick):
            open_ = np.where(self.new[rows.sources, None], self._can_end(slice(None)), self.new)
            open_[~self._can_end(rows.sources)] = False
            if candidates:
                candidates.restrict(open_, rows.sources, rows.relations)
            if len(own := np.flatnonzero(open_.any(1))):
                rough = NewRows(self._reader, self.graph, rows.sources[own], rows.relations[own]).rough_logits(
                    self._fit
                )
                rough += self._shifts + self._shifts[rows.sources[own], None]
                for row, values in zip(own.tolist(), rough, strict=True):
                    where = rows.columns.spread(open_[row], row)
                    where = where if rows.columns.counted is None else where & rows.columns.counted[row]
                    np.copyto(logits.numpy()[row], rows.columns.spread(values, row), where=where)
            yield positions, rows, logits

    def plausible_sources(self, relation: int) -> Ints:
        new = self.new & Candidates(self.graph).sources(relation) & (self._reader.role(relation) > _LEAST_ROLE)
        return np.union1d(super().plausible_sources(relation), np.flatnonzero(new))

    def _can_end(self, entities: Ints | slice) -> Mask:
        return self.new[entities] | (self.graph.adjacency.degree[entities] > 0)

    def _logits(self, sources: Ints, relations: Ints, targets: Ints, memo: RowMemo) -> Floats:
        """From new sources."""
        codes, rows = np.unique(relations.astype(np.int64) * self.graph.num_entities + sources, return_inverse=True)
        logits, size, order = np.empty(len(sources)), batch_size(self.predictor), np.argsort(rows, kind="stable")
        cuts = np.searchsorted(rows[order], np.arange(0, len(codes), size))
        for number, links in enumerate(np.split(order, cuts)[1:]):
            memo.progress.check()
            steps, starts = np.divmod(codes[number * size :][:size], self.graph.num_entities)
            batch = NewRows(self._reader, self.graph, starts, steps)
            logits[links] = batch.logits(self._fit, rows[links] - number * size, targets[links])
        return logits
