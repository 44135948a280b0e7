"""The examples that a calibration is fitted on."""

from dataclasses import dataclass, replace

import numpy as np

from kgplugin.graph.arrays import Floats, Ints, Mask
from kgplugin.inference.calibration.curve import Calibration

_UNLIKELY_KEPT = 0.05
_LOG_MASS, _LEVEL = 2, 4  # columns of the features


@dataclass(frozen=True, eq=False)
class Sample:
    features: Floats  # [proposals, 1 + CONTEXT]: the log share, then the context
    relations: Ints
    held_out: Mask
    weights: Floats  # how many proposals each stands for, with a mean of 1 for held-out edges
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
