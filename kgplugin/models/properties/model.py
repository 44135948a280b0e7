"""A softmax regression on the signals of `signals.py`, with weights for each relation.

It stores those weights and the names of the properties. No word, value or vector is in the model.
"""

from collections.abc import Mapping
from typing import Any, Self

import msgspec
import numpy as np
import torch
from torch import nn

from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.properties.features import Encoding
from kgplugin.graph.properties.table import LABELS, Kind
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.properties.predictor import CASES, PropertyPredictor
from kgplugin.models.properties.screening import screen
from kgplugin.models.properties.signals import num_signals
from kgplugin.models.properties.trainer import PropertyTrainer
from kgplugin.models.properties.views import PropertySettings
from kgplugin.models.protocol import Model
from kgplugin.options import parse_options

_MOST_EXAMPLES, _FEWEST_EXAMPLES = 12_000, 600
_WORDED = Encoding.WORDS, Encoding.OPENING


class PropertyModel(Model):
    method = "properties"
    Settings = PropertySettings
    needs_keys = False
    is_transductive = False
    uses_device = False
    is_data_parallel = False

    def __init__(self, settings: PropertySettings) -> None:
        super().__init__(settings)
        _check(settings)
        # The last relation stands for those that are new.
        self.weights = nn.Buffer(torch.zeros(CASES, settings.relations + 1, num_signals(settings)))
        self.fitted = nn.Buffer(torch.zeros((), dtype=torch.int64))

    @classmethod
    def is_applicable(cls, graph: Graph, overrides: Mapping[str, Any]) -> bool:
        return bool(overrides.get("views") or screen(graph, overrides.get("encoder")).views)

    @classmethod
    def is_required(cls, graph: Graph) -> bool:
        """Only it can guess for nodes that have no edges."""
        return True

    @classmethod
    def memory(cls, graph: Graph) -> int:
        values = sum(column.values.nbytes for column in graph.properties)
        return 2**29 + 4 * values + 1000 * graph.num_entities + 200 * graph.num_statements

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        defaults: dict[str, Any] = {"matches": [], "examples": _MOST_EXAMPLES}
        if "views" not in overrides:
            views, matches, tell_links = screen(graph, overrides.get("encoder"))
            examples = np.clip(len(graph.adjacency) * tell_links, _FEWEST_EXAMPLES, _MOST_EXAMPLES)
            defaults = {"views": msgspec.to_builtins(views), "matches": matches, "examples": int(examples)}
        settings = parse_options(PropertySettings, defaults | dict(overrides) | {"relations": graph.num_relations})
        if not settings.views:
            raise InputError(
                f"Method '{cls.method}' found no property of the nodes that says anything about their links."
            )
        return cls(settings)

    @property
    def property_names(self) -> list[str]:
        return sorted({name for view in self.settings.views for name in view.properties} - {LABELS})

    def trainer(self, graph: Graph, seed: int) -> PropertyTrainer:
        return PropertyTrainer(self.weights, self.fitted, self.settings, graph, seed)

    def bind(self, graph: Graph, alignment: Alignment) -> PropertyPredictor:
        weights = self.weights.cpu().numpy()[:, alignment.relations]
        return PropertyPredictor(graph, self.settings, weights, self.weights.device)


def _check(settings: PropertySettings) -> None:
    for view in settings.views:
        suited = Encoding.VECTOR if view.kind == Kind.VECTOR else Encoding.BINS
        if not view.properties or (view.kind != Kind.TEXT and view.encoding != suited):
            raise InputError(f"The view '{view.title}' cannot read a {view.kind} as {view.encoding}.")
        if view.is_encoded and not settings.encoder:
            raise InputError(f"The view '{view.title}' needs an 'encoder'.")
    worded = {number for number, view in enumerate(settings.views) if view.encoding in _WORDED}
    if not worded.issuperset(number for pair in settings.matches for number in pair):
        raise InputError("Each of 'matches' must be the numbers of two views of words.")
