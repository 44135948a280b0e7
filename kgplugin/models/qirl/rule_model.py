"""The rule table as a torch module, so that it is stored and moved like any other model's weights."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from kgplugin.models.protocol import Model
from kgplugin.models.qirl.keys import RuleKeys
from kgplugin.models.qirl.settings import QirlSettings, RuleSettings
from kgplugin.models.qirl.table import FINDERS, RuleTable

_ARRAYS = "keys", "values", "weights", "finders"


class RuleModel(Model):
    def __init__(self, settings: RuleSettings) -> None:
        super().__init__(settings)
        self.table = RuleTable.empty(RuleKeys(settings.relations, settings.max_length))
        # Rules always run on the CPU. This follows the model to the device where their scores are wanted.
        self._placed = nn.Buffer(torch.empty(0), persistent=False)

    # The table grows and shrinks, which torch's own buffers cannot do across a `load_state_dict`.
    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination |= {prefix + name: torch.from_numpy(getattr(self.table, name)) for name in _ARRAYS}

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        # Format 1 named no finders. Its circuit had next to no turn beside the search.
        alone = isinstance(self.settings, QirlSettings) and not self.settings.search
        bit = 1 << FINDERS.index(self.settings.policy if alone else "search")
        stored = {
            prefix + "finders": torch.full(state_dict[prefix + "keys"].shape, bit, dtype=torch.uint8),
            **state_dict,
        }
        arrays = (stored[prefix + name].cpu().numpy().copy() for name in _ARRAYS)
        self.table = RuleTable(self.table.format, *arrays)
        self.table.check()
