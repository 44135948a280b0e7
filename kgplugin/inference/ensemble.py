"""How a model's members become one scorer of links."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.inference.blend import BlendPredictor
from kgplugin.inference.new_nodes import NewNodeFit, NewNodeScorer
from kgplugin.inference.pair_scorer import PairScorer
from kgplugin.inference.scorer import LinkScorer
from kgplugin.models.protocol import Model, Predictor


@dataclass(frozen=True, eq=False)
class Ensemble:
    members: tuple[str, ...]
    weights: np.ndarray | None = None  # a blend's; None for one member as it is

    def blend(
        self, members: Mapping[str, Predictor], alignment: Alignment, fallback: Predictor | None = None
    ) -> BlendPredictor:
        weights = None if self.weights is None else self.weights[alignment.relations]
        return BlendPredictor(members, self.members, weights, fallback)


@dataclass(frozen=True, eq=False)
class Assembly:
    """All that a model needs beside its members' weights."""

    ensembles: Sequence[Ensemble]  # for forward rows; then, if a member is slow, one without it for backward rows
    fallback: str | None  # scores the nodes that came after the training
    pair_scorer: PairScorer
    later: Ensemble | None = None  # does that in its place, where several members can
    new_nodes: NewNodeFit | None = None

    def bind(
        self,
        models: Mapping[str, Model],
        graph: Graph,
        alignment: Alignment | None = None,
        restored: Graph | None = None,
    ) -> LinkScorer:
        """With no `alignment`, the graph is numbered as in training. `restored` is it with the held-out edges."""
        alignment = alignment or Alignment.identity(graph)
        members = {method: model.eval().bind(graph, alignment) for method, model in models.items()}
        fallback = self.later.blend(members, alignment) if self.later else members.get(self.fallback or "")
        blends = [ensemble.blend(members, alignment, fallback) for ensemble in self.ensembles]
        parts, reader = (
            (blends[0], blends[-1], self.pair_scorer.aligned(alignment.relations)),
            blends[0].property_reader,
        )
        if self.new_nodes and reader and reader.new.any():
            return NewNodeScorer(*parts, reader, self.new_nodes.aligned(alignment.relations), alignment.entities >= 0)
        return LinkScorer(*parts, restored)
