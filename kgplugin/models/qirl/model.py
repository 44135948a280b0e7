"""The model is its table of weighted rules. The agent that found them is needed only in training."""

from collections.abc import Mapping
from typing import Any, Self

from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.qirl.keys import RuleKeys
from kgplugin.models.qirl.predictor import RulePredictor
from kgplugin.models.qirl.rule_model import RuleModel
from kgplugin.models.qirl.settings import MOST_READ_QUBITS, QirlSettings
from kgplugin.models.qirl.trainer import QirlTrainer
from kgplugin.options import parse_options

_SPARSE_DEGREE = 10


class Qirl(RuleModel):
    method = "qirl"
    Settings = QirlSettings
    needs_keys = False
    uses_device = False
    is_data_parallel = False

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        relations, degree = graph.num_relations, graph.adjacency.degree
        sparse = degree.sum() < _SPARSE_DEGREE * (degree > 0).sum()
        defaults = {"maxLength": min(5 if sparse else 3, RuleKeys.longest(relations)), "rulesPerRelation": 300}
        settings = parse_options(QirlSettings, defaults | dict(overrides) | {"relations": relations})
        if settings.max_length > RuleKeys.longest(relations):
            raise InputError(
                f"With {len(graph.types):,} types, 'maxLength' can be {RuleKeys.longest(relations)} at most."
            )
        if settings.readout == "qubits" and relations > MOST_READ_QUBITS:
            raise InputError(
                f"readout 'qubits' takes a qubit for each type and for its inverse, so at most {MOST_READ_QUBITS // 2} "
                f"types; this graph has {len(graph.types)}. Use readout 'basis'."
            )
        return cls(settings)

    @classmethod
    def is_required(cls, graph: Graph) -> bool:
        """Rules explain predictions, and cover nodes added later."""
        return True

    @classmethod
    def memory(cls, graph: Graph) -> int:
        per_entity = 600 + graph.num_relations
        return 2**29 + per_entity * graph.num_entities + 300 * graph.num_statements + 60_000 * graph.num_relations

    def trainer(self, graph: Graph, seed: int) -> QirlTrainer:
        return QirlTrainer(self, graph.adjacency, seed)

    def bind(self, graph: Graph, alignment: Alignment) -> RulePredictor:
        return RulePredictor(self.table.aligned(alignment.relations), graph, self._placed.device)
