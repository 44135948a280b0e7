"""The model is its table of weighted rules. The agent that found them is needed only in training."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.qirl.keys import RuleKeys
from kgplugin.models.qirl.predictor import RulePredictor
from kgplugin.models.qirl.rule_model import RuleModel
from kgplugin.models.qirl.settings import MOST_READ_QUBITS, QirlSettings, RuleSettings
from kgplugin.models.qirl.trainer import QirlTrainer
from kgplugin.options import parse_options

_SPARSE_DEGREE = 10


class Rules(RuleModel):
    """Found by the two-sided search alone."""

    method = "rules"
    Settings: ClassVar[type[RuleSettings]] = RuleSettings
    needs_keys = False
    uses_device = False
    is_data_parallel = False

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        relations, degree = graph.num_relations, graph.adjacency.degree
        sparse = degree.sum() < _SPARSE_DEGREE * (degree > 0).sum()
        defaults = {"maxLength": min(5 if sparse else 3, RuleKeys.longest(relations)), "rulesPerRelation": 300}
        settings = parse_options(cls.Settings, defaults | dict(overrides) | {"relations": relations})
        if settings.max_length > RuleKeys.longest(relations):
            raise InputError(
                f"With {len(graph.types):,} types, 'maxLength' can be {RuleKeys.longest(relations)} at most."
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


class Qirl(Rules):
    """Found by the agent too, or by it alone."""

    method = "qirl"
    Settings = QirlSettings

    @classmethod
    def is_applicable(cls, graph: Graph, overrides: Mapping[str, Any]) -> bool:
        """The search finds as good rules sooner, so `auto` takes this only if it is given settings for it."""
        return bool(overrides)

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        model = super().create(graph, seconds, overrides, seed)
        if model.settings.readout == "qubits" and graph.num_relations > MOST_READ_QUBITS:
            raise InputError(
                f"readout 'qubits' takes a qubit for each type and for its inverse, so at most {MOST_READ_QUBITS // 2} "
                f"types; this graph has {len(graph.types)}. Use readout 'overlap'."
            )
        return model
