"""The fuzzy executor of GNN-QE (Zhu et al., 2022): a model follows each hop and a fuzzy logic joins the branches."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgplugin.logic.fuzzy_sets import FuzzySets
from kgplugin.logic.norms import LogicName
from kgplugin.logic.program import Batch, Program
from kgplugin.logic.projector import Projector


def execute(
    programs: Sequence[Program],
    projector: Projector,
    num_entities: int,
    device: torch.device | str = "cpu",
    logic: LogicName = "product",
) -> Tensor:
    """The membership of every entity in each program's answer, float32 [programs, entities]."""
    return torch.stack(Batch(programs).run(FuzzySets(projector, num_entities, device, logic)))
