"""The model is its table of weighted rules. The agent that found them is needed only in training."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from kgplugin.errors import InputError
from kgplugin.graph.graph import Graph
from kgplugin.graph.vocabulary import Alignment
from kgplugin.models.protocol import Model
from kgplugin.models.qirl.predictor import RulePredictor
from kgplugin.models.qirl.rules import Keys
from kgplugin.models.qirl.settings import MOST_READ_QUBITS, QirlSettings
from kgplugin.models.qirl.table import RuleTable
from kgplugin.models.qirl.trainer import QirlTrainer
from kgplugin.options import parse_options

_SPARSE_DEGREE = 10
_ARRAYS = "keys", "values", "weights"


class Qirl(Model):
    method = "qirl"
    Settings = QirlSettings
    needs_keys = False
    uses_device = False
    is_data_parallel = False

    def __init__(self, settings: QirlSettings) -> None:
        super().__init__(settings)
        self.table = RuleTable.empty(Keys(settings.relations, settings.max_length))
        # Rules always run on the CPU. This follows the model to the device where their scores are wanted.
        self._placed = nn.Buffer(torch.empty(0), persistent=False)

    @classmethod
    def create(cls, graph: Graph, seconds: float, overrides: Mapping[str, Any], seed: int = 0) -> Self:
        torch.manual_seed(seed)
        relations, degree = graph.num_relations, graph.adjacency.degree
        sparse = degree.sum() < _SPARSE_DEGREE * (degree > 0).sum()
        defaults = {"maxLength": min(5 if sparse else 3, Keys.longest(relations)), "rulesPerRelation": 300}
        settings = parse_options(QirlSettings, defaults | dict(overrides) | {"relations": relations})
        if settings.max_length > Keys.longest(relations):
            raise InputError(f"With {len(graph.types):,} types, 'maxLength' can be {Keys.longest(relations)} at most.")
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

    # The table grows and shrinks, which torch's own buffers cannot do across a `load_state_dict`.
    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination |= {prefix + name: torch.from_numpy(getattr(self.table, name)) for name in _ARRAYS}

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        arrays = (state_dict[prefix + name].cpu().numpy().copy() for name in _ARRAYS)
        self.table = RuleTable(self.table.format, *arrays)
        self.table.check()
