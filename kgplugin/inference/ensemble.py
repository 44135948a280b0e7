"""How a model's members become one calibrated scorer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.calibration.curve import Calibration
from kgplugin.inference.rows import Within
from kgplugin.inference.scorer import LinkScorer
from kgplugin.models.protocol import Model, Predictor


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: tuple[str, ...]
    weights: np.ndarray | None = None  # a blend's; None for one member as it is
    calibration: Calibration = field(default_factory=Calibration)

    def blend(self, members: Mapping[str, Predictor], alignment: Alignment, fallback: str | None = None) -> Predictor:
        if self.weights is None:
            return members[self.members[0]]
        spare = members[fallback] if fallback else None
        return BlendPredictor(members, self.members, self.weights[alignment.relations], spare)


def bind_ensembles(
    models: Mapping[str, Model],
    ensembles: Sequence[Ensemble],
    fallback: str | None,
    graph: Graph,
    alignment: Alignment,
    within: Within | None = None,
) -> LinkScorer:
    """`ensembles` are the whole model and then, if a member is slow, one without it."""
    members, scorer = {method: model.bind(graph, alignment) for method, model in models.items()}, None
    for ensemble in reversed(ensembles):
        calibration = ensemble.calibration.aligned(alignment.relations)
        scorer = LinkScorer(ensemble.blend(members, alignment, fallback), calibration, scorer, within)
    assert scorer
    return scorer
