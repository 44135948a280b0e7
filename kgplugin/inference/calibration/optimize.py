"""Maximum a posteriori fits of small models, by L-BFGS."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from kgplugin.graph.arrays import Floats

Parameters = dict[str, Tensor]
_LIMIT = 25  # a line search may try far-off values, whose exponentials overflow


def minimize(
    loss: Callable[[Parameters], Tensor],
    start: Parameters,
    information: Mapping[str, Floats | float],
    iterations: int = 40,
) -> Parameters:
    """`information` is each parameter's rough curvature. A search in units of standard errors takes fewer steps."""
    units = {name: torch.as_tensor(1 / np.sqrt(information[name]), dtype=value.dtype) for name, value in start.items()}
    steps = {name: torch.zeros_like(value, requires_grad=True) for name, value in start.items()}
    optimizer = torch.optim.LBFGS(
        steps.values(), max_iter=iterations, history_size=20, tolerance_change=1e-3, line_search_fn="strong_wolfe"
    )

    def current() -> Parameters:
        return {name: (start[name] + units[name] * step).clamp(-_LIMIT, _LIMIT) for name, step in steps.items()}

    def closure() -> Tensor:
        optimizer.zero_grad()
        (value := loss(current())).backward()
        return value

    with torch.enable_grad():
        optimizer.step(closure)
    return {name: value.detach() for name, value in current().items()}
