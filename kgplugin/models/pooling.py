"""How the processes of a data-parallel training turn their gradients into one."""

from contextvars import ContextVar

import torch
from torch import Tensor, distributed

# True while every process takes the same step.
together: ContextVar[bool] = ContextVar("together", default=False)


def pool_dense(optimizer: torch.optim.Optimizer, *_: object) -> None:
    """Replace the gradients by their mean over all processes. It is a hook that runs before the optimizer's step."""
    if not together.get():
        return
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flat = torch.cat([gradient.flatten() for gradient in gradients])
    distributed.all_reduce(flat)
    means = (flat / distributed.get_world_size()).split([parameter.numel() for parameter in parameters])
    for parameter, mean in zip(parameters, means, strict=True):
        parameter.grad = mean.view_as(parameter)


def pool_rows(rows: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
    """The mean over all processes of a table's sparse gradient: int64 [rows] and float32 [rows, width]."""
    if not together.get():
        return rows, gradients
    most = rows.new_tensor(len(rows))
    distributed.all_reduce(most, distributed.ReduceOp.MAX)
    # All must send as much, so the shorter lists repeat their first row with no gradient.
    spare = int(most) - len(rows)
    all_rows = _gathered(torch.cat([rows, rows[:1].expand(spare)]))
    all_gradients = _gathered(torch.cat([gradients, gradients.new_zeros(spare, gradients.shape[1])]))
    distinct, position = all_rows.unique(return_inverse=True)
    total = gradients.new_zeros(len(distinct), gradients.shape[1]).index_add_(0, position, all_gradients)
    return distinct, total / distributed.get_world_size()


def _gathered(own: Tensor) -> Tensor:
    parts = [torch.empty_like(own) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, own)
    return torch.cat(parts)
