"""Fuzzy sets of entities: a model follows each hop, and a t-norm joins the branches."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgplugin.logic.exact import crisp
from kgplugin.logic.norms import LOGICS, LogicName
from kgplugin.logic.program import Hop, Leaf
from kgplugin.logic.projector import Projector


class FuzzySets:
    """The algebra of membership vectors, float32 [entities]. Gradients flow through it."""

    def __init__(
        self, projector: Projector, num_entities: int, device: torch.device | str = "cpu", logic: LogicName = "product"
    ) -> None:
        self.projector = projector
        self.num_entities = num_entities
        self.device = device
        self.logic = LOGICS[logic]

    def leaf(self, leaf: Leaf) -> Tensor:
        return torch.from_numpy(crisp(leaf).mask(self.num_entities)).to(self.device, torch.float32)

    def conjoin(self, left: Tensor, right: Tensor) -> Tensor:
        return self.logic.conjoin(left, right)

    def disjoin(self, left: Tensor, right: Tensor) -> Tensor:
        return self.logic.disjoin(left, right)

    def negate(self, value: Tensor) -> Tensor:
        return 1 - value

    def follow(self, hops: Sequence[Hop], inputs: Sequence[Tensor], last: bool) -> Sequence[Tensor]:
        relations = torch.tensor([hop.relation for hop in hops], device=self.device)
        qualifiers = [hop.qualifiers for hop in hops]
        sets = torch.stack(list(inputs))
        return self.projector.project(sets, relations, qualifiers if any(qualifiers) else None).unbind()
