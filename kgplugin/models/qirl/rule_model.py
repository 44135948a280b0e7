"""The rule table as a torch module, so that it is stored and moved like any other model's weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from kgplugin.models.protocol import Model
from kgplugin.models.qirl.keys import RuleKeys
from kgplugin.models.qirl.settings import QirlSettings
from kgplugin.models.qirl.table import RuleTable

_ARRAYS = "keys", "values", "weights"


class RuleModel(Model):
    def __init__(self, settings: QirlSettings) -> None:
        super().__init__(settings)
        self.table = RuleTable.empty(RuleKeys(settings.relations, settings.max_length))
        # Rules always run on the CPU. This follows the model to the device where their scores are wanted.
        self._placed = nn.Buffer(torch.empty(0), persistent=False)

    # The table grows and shrinks, which torch's own buffers cannot do across a `load_state_dict`.
    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination |= {prefix + name: torch.from_numpy(getattr(self.table, name)) for name in _ARRAYS}

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        arrays = (state_dict[prefix + name].cpu().numpy().copy() for name in _ARRAYS)
        self.table = RuleTable(self.table.format, *arrays)
        self.table.check()
