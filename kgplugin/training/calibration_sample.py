"""The proposals that calibration is fitted on, described as they will be when the held-out edges are stored again.

One class is the links that completion would propose. The other is the held-out edges that it would propose, each if
it alone were missing. The scores of both come from a model that has seen no held-out edge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from kgplugin.graph.adjacency import Adjacency
from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.graph.graph import Graph
from kgplugin.graph.qualifiers import QualifierSet
from kgplugin.graph.splits import Split
from kgplugin.models.beam import BeamPredictor
from kgplugin.models.calibration import Calibration
from kgplugin.models.guesses import batch_size
from kgplugin.models.protocol import Predictor
from kgplugin.models.roles import roles_of
from kgplugin.progress import Progress
from kgplugin.training.clock import clock
from kgplugin.training.proposals import plausible_sources, shortlist
from kgplugin.training.ranking import Batches

_TOP_K = 10
_MOST_ROWS = 15_000  # of each stratum
_UNLIKELY_KEPT = 0.05
_LOG_MASS, _LEVEL = 2, 4  # columns of the features


@dataclass(frozen=True, eq=False)
class Sample:
    features: Floats  # [proposals, 1 + CONTEXT]: the log share, then the context
    relations: Ints
    held_out: Mask
    weights: Floats  # how many proposals each stands for, with 1 for a held-out edge
    scale: float  # the weights times this count proposals in the whole graph
    held_out_share: float  # of the graph's edges

    def select(self, chosen: Mask) -> "Sample":
        columns = self.features[chosen], self.relations[chosen], self.held_out[chosen], self.weights[chosen]
        return Sample(*columns, self.scale, self.held_out_share)

    def __add__(self, fold: "Sample") -> "Sample":
        """`fold` holds out as many other edges of the same graph, and is scored by a model of its own.

        How far a model sets stored edges above the rest depends on how long it has trained, so the fold's scores are
        brought to this sample's level.
        """
        features = fold.features.copy()
        own, other = self.features[self.held_out].mean(0), features[fold.held_out].mean(0)
        features[:, _LOG_MASS] *= (own[_LOG_MASS] - 0.01) / (other[_LOG_MASS] - 0.01)
        features[:, _LEVEL] += own[_LEVEL] - other[_LEVEL]
        return Sample(
            np.concatenate([self.features, features]),
            np.concatenate([self.relations, fold.relations]),
            np.concatenate([self.held_out, fold.held_out]),
            np.concatenate([self.weights, fold.weights]),
            1 / (1 / self.scale + 1 / fold.scale),
            self.held_out_share,
        )

    def thinned(self) -> "Sample":
        """Most proposals score below nearly every held-out edge, and a few of those can stand for the rest."""
        scores = self.features @ np.array([Calibration.slope, *Calibration.weights])
        chance = np.where(self.held_out | (scores > np.quantile(scores[self.held_out], 0.1)), 1, _UNLIKELY_KEPT)
        return replace(self, weights=self.weights / chance).select(
            np.random.default_rng(0).random(len(chance)) < chance
        )


class _Restored(BeamPredictor):
    """A predictor's scores, beside a graph that also stores the held-out edges."""

    def __init__(self, predictor: Predictor, graph: Graph) -> None:
        self.graph, self._predictor = graph, predictor
        self.device, self.scorable = predictor.device, predictor.scorable
        self.levelled, self.blank = predictor.levelled, predictor.blank

    def score(self, sources: Tensor, relations: Tensor, qualifiers: Sequence[QualifierSet] | None = None) -> Tensor:
        return self._predictor.score(sources, relations, qualifiers)


def draw_sample(predictor: Predictor, split: Split, seconds: float, progress: Progress) -> Sample | None:
    """`predictor` is bound to the training graph. The strata share the time, and are weighted to their sizes."""
    whole, held_out, deadline = split.known, split.valid.adjacency, clock.now() + seconds
    if not len(held_out):
        return None
    restored = _Restored(predictor, whole)
    parts = []
    for stratum, (codes, size) in enumerate(_strata(predictor, held_out, restored, progress)):
        pairs, answers = np.divmod(codes, whole.num_entities)
        sources, relations = np.divmod(pairs, whole.num_relations)
        batches = Batches(len(codes), batch_size(predictor), (deadline - clock.now()) / (3 - stratum), progress)
        found = []
        for part in batches:
            hidden = answers[part] if stratum == 0 else None
            best = shortlist(restored, sources[part], relations[part], _TOP_K, hidden=hidden)
            listed = best.log_shares.isfinite().numpy()
            rows, places = (listed if hidden is None else listed & (best.targets.numpy() == hidden[:, None])).nonzero()
            found.append(
                np.column_stack(
                    [relations[part][rows], best.log_shares.numpy()[rows, places], best.context.numpy()[rows]]
                )
            )
        parts += [
            (table, np.full(len(table), stratum == 0), np.full(len(table), size / batches.done)) for table in found
        ]
    if not parts:
        return None
    table, is_held_out, weights = map(np.concatenate, zip(*parts, strict=True))
    if is_held_out.all() or not is_held_out.any():
        return None
    scale = float(weights[is_held_out][0])
    share = len(held_out) / len(whole.adjacency)
    return Sample(table[:, 1:], table[:, 0].astype(np.int64), is_held_out, weights / scale, scale, share).thinned()


def _strata(
    predictor: Predictor, held_out: Adjacency, restored: Predictor, progress: Progress
) -> list[tuple[Ints, int]]:
    """Held-out edges, rows that have a stored edge, and rows that have none: a random part of each, and its full size.

    All are given as an adjacency's codes.
    """
    graph, random = restored.graph, np.random.default_rng(0)
    new = predictor.graph.stored.find(held_out.source, held_out.relation, held_out.target) < 0
    strata: list[list[Ints]] = [[], [], []]
    sizes = [0, 0, 0]
    keep = 100 * _MOST_ROWS / (graph.num_relations * graph.num_entities)  # bounds the memory
    for relation in range(graph.num_relations):
        progress.check()
        edges = np.flatnonzero(new & (held_out.relation == relation))
        edges = edges[np.isin(held_out.source[edges], plausible_sources(predictor, relation))]
        sources = plausible_sources(restored, relation)
        rows = (sources * graph.num_relations + relation) * graph.num_entities
        has_stored = roles_of(graph.adjacency).counts(relation)[sources] > 0
        for number, codes in enumerate([held_out.codes[edges], rows[has_stored], rows[~has_stored]]):
            sizes[number] += len(codes)
            strata[number].append(codes[random.random(len(codes)) < keep] if number == 2 else codes)
    return [
        (random.permutation(np.concatenate(codes))[:_MOST_ROWS], size)
        for codes, size in zip(strata, sizes, strict=True)
    ]
