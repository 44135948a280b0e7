"""StarE (Galkin et al., 2020): qualifier-aware message passing encodes entities, and a Transformer reads a question.

    score(v) = decoder(question) . encoder(v) + sum over the question's members u of gate(u, roles) log2(1 + n(u, v))

n(u, v) counts the stored statements that hold u and v in those roles. That second term, the pointers, is our addition.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.kernels.ragged import HEAD
from kgplugin.models.protocol import Model
from kgplugin.models.stare.companions import key_count
from kgplugin.models.stare.network import Decoder, EncoderLayer
from kgplugin.models.stare.predictor import StarEPredictor
from kgplugin.models.stare.settings import StarESettings
from kgplugin.models.stare.statements import Numbering, read_statements
from kgplugin.models.stare.trainer import StarETrainer
from kgplugin.options import parse_options

_WIDE, _NARROW = 128, 64
_STATEMENTS_A_SECOND = 8000  # that one core trains a wide model on
_FEWEST_PASSES = 5  # with less time than this, the narrow model gets further
_MOST_VALUES = 2**26  # of a wide table


class StarE(Model):
    method = "stare"
    Settings = StarESettings
    needs_keys = True

    def __init__(self, settings: StarESettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.values = nn.Parameter(torch.randn(settings.values, width).mul_(0.1), requires_grad=False)
        phases = 2 * torch.pi * torch.rand(settings.roles, width // 2)
        phases[1 : settings.relations : 2] = -phases[: settings.relations : 2]  # an inverse starts as the conjugate
        self.roles = nn.Parameter(torch.cat([phases.cos(), phases.sin()], 1))
        self.encoder = nn.ModuleList(EncoderLayer(width) for _ in range(settings.encoder_layers * settings.encoder))
        self.decoder = Decoder(settings)
        self.keys = nn.Parameter(torch.zeros(key_count(settings) * settings.pointers, HEAD))
        # The values and roles that had a statement to learn from.
        self.learned_values = nn.Buffer(torch.zeros(settings.values, dtype=torch.bool))
        self.learned_roles = nn.Buffer(torch.zeros(settings.roles, dtype=torch.bool))

    @classmethod
    def is_applicable(cls, graph: Graph, overrides: Mapping[str, Any]) -> bool:
        return len(graph.qualifiers) > 0

    @classmethod
    def is_required(cls, graph: Graph) -> bool:
        return cls.is_applicable(graph, {})

    @classmethod
    def memory(cls, graph: Graph) -> int:
        values = graph.num_entities + len(graph.qualifiers.literals)
        members = 2 + np.bincount(graph.qualifiers.statement, minlength=graph.num_statements)
        return 7 * 4 * _width(graph, np.inf) * values + 120 * int(members @ members.clip(max=12))

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        torch.manual_seed(seed)
        defaults = {"width": _width(graph, seconds), "batchSize": int(np.clip(graph.num_statements // 10, 2, 512))}
        sizes = {
            "entities": graph.num_entities,
            "literals": len(graph.qualifiers.literals),
            "relations": graph.num_relations,
            "qualifierNames": len(graph.qualifiers.names),
        }
        return cls(parse_options(StarESettings, defaults | dict(overrides) | sizes))

    def trainer(self, graph: Graph, seed: int) -> StarETrainer:
        everything = Numbering.of(Alignment.identity(graph), self.settings)
        _, statements = read_statements(graph, everything, self.settings.qualifiers)
        self.learned_values[statements.value] = self.learned_roles[statements.role] = True
        return StarETrainer(self, graph, self._learned(everything), seed)

    def bind(self, graph: Graph, alignment: Alignment) -> StarEPredictor:
        return StarEPredictor(self, graph, self._learned(Numbering.of(alignment, self.settings)))

    def _learned(self, numbering: Numbering) -> Numbering:
        return Numbering(
            np.where(self.learned_roles.cpu().numpy()[numbering.roles], numbering.roles, -1),
            np.where(self.learned_values.cpu().numpy()[numbering.values], numbering.values, -1),
        )


def _width(graph: Graph, seconds: float) -> int:
    has_time = seconds * _STATEMENTS_A_SECOND >= _FEWEST_PASSES * graph.num_statements
    return _WIDE if has_time and _WIDE < graph.num_entities <= _MOST_VALUES // _WIDE else _NARROW
