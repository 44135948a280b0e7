"""Sparse Adagrad (Duchi et al., 2011) for embedding tables: a step touches only the rows that have a gradient."""

import numpy as np
from torch import Tensor

from kgplugin.graph.arrays import Floats, Ints
from kgplugin.kernels.threads import compiled_fast_math
from kgplugin.models.pooling import pool_rows

_EPSILON = 1e-20


def adagrad(table: Tensor, squares: Tensor, rows: Tensor, gradients: Tensor, rate: float) -> None:
    """Update `table` and its summed `squares` in place. rows: int64 [rows]. gradients: float32 [rows, width]."""
    rows, gradients = pool_rows(rows, gradients)
    if table.is_cpu:
        _fused_adagrad(table.numpy(), squares.numpy(), rows.numpy(), gradients.numpy(), np.float32(rate))
    else:
        squares.index_add_(0, rows, gradients.square())
        table.index_add_(0, rows, gradients / (squares[rows] + _EPSILON).sqrt(), alpha=-rate)


@compiled_fast_math
def _fused_adagrad(table: Floats, squares: Floats, rows: Ints, gradients: Floats, rate: np.float32) -> None:
    for position, row in enumerate(rows):
        values, sums, gradient = table[row], squares[row], gradients[position]
        for k in range(len(values)):
            sums[k] += gradient[k] * gradient[k]
            values[k] -= rate * gradient[k] / np.sqrt(sums[k] + np.float32(_EPSILON))
