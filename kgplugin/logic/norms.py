"""Fuzzy logics: a t-norm for AND and its dual for OR. NOT is 1 - x in all of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

LogicName = Literal["product", "goedel", "lukasiewicz"]


@dataclass(frozen=True)
class Logic:
    conjoin: Callable[[Tensor, Tensor], Tensor]
    disjoin: Callable[[Tensor, Tensor], Tensor]


LOGICS: dict[LogicName, Logic] = {
    "product": Logic(torch.mul, lambda x, y: x + y * (1 - x)),  # x + y - xy, in a form that cannot round above 1
    "goedel": Logic(torch.minimum, torch.maximum),
    "lukasiewicz": Logic(lambda x, y: (x - (1 - y)).clamp(min=0), lambda x, y: (x + y).clamp(max=1)),
}
