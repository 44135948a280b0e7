"""StarE (Galkin et al., 2020): qualifier-aware message passing encodes entities, and a Transformer reads a question.

    score(v) = decoder(question) . encoder(v) + sum over the question's members u of gate(u, roles) log2(1 + n(u, v))

n(u, v) counts the stored statements that hold u and v in those roles. That second term, the pointers, is our addition.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.stare.network import StarENetwork
from kgplugin.models.stare.ordering import Ordering
from kgplugin.models.stare.predictor import StarEPredictor
from kgplugin.models.stare.settings import StarESettings
from kgplugin.models.stare.statements import Numbering, read_statements
from kgplugin.models.stare.trainer import StarETrainer
from kgplugin.options import parse_options

_WIDE, _NARROW = 128, 64
_STATEMENTS_A_SECOND = 8000  # that one core trains a wide model on
_FEWEST_PASSES = 5  # with less time than this, the narrow model gets further
_MOST_VALUES = 2**26  # of a wide table


class StarE(StarENetwork):
    method = "stare"
    Settings = StarESettings
    needs_keys = True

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
        defaults = {"width": _width(graph, seconds), "batchSize": int(np.clip(graph.num_statements // 10, 2, 512))}
        sizes = {
            "entities": graph.num_entities,
            "literals": len(graph.qualifiers.literals),
            "relations": graph.num_relations,
            "qualifierNames": len(graph.qualifiers.names),
        }
        model = cls(parse_options(StarESettings, defaults | dict(overrides) | sizes), seed)
        Ordering(graph.qualifiers.literals, graph.num_entities, model.values.device).smooth(model.values.data)
        return model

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
