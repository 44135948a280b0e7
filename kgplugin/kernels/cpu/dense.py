"""The dense steps, on blocks of nodes small enough to stay in cache. Arrays are flat and widths are whole tiles."""

import numpy as np

from kgplugin.graph.arrays import Floats
from kgplugin.kernels.cpu.tiles import TILE, add_to, load, maximum, multiply_add, splat, store, total, where_above
from kgplugin.kernels.edges import NORM_EPSILON
from kgplugin.kernels.threads import compiled

BLOCK = 32  # nodes


@compiled
def multiply(left: Floats, right: Floats, out: Floats, rows: int, inner: int, columns: int, gradient: np.bool_) -> None:
    """`out = left @ right`, or for a weight's `gradient`, `out += left.T @ right`. `out` is [rows, columns].

    The flag is a NumPy one because numba would compile this once for each plain literal.
    """
    row_step, inner_step = (1, rows) if gradient else (inner, 1)
    for column in range(0, columns, TILE):
        for row0 in range(0, rows, 4):
            # Past the end, the last row is computed again.
            row1, row2, row3 = min(row0 + 1, rows - 1), min(row0 + 2, rows - 1), min(row0 + 3, rows - 1)
            sum0 = sum1 = sum2 = sum3 = splat(0)
            if gradient:
                sum0, sum1 = load(out, row0 * columns + column), load(out, row1 * columns + column)
                sum2, sum3 = load(out, row2 * columns + column), load(out, row3 * columns + column)
            for step in range(inner):
                tile, at = load(right, step * columns + column), step * inner_step
                sum0 = multiply_add(splat(left[np.uint64(row0 * row_step + at)]), tile, sum0)
                sum1 = multiply_add(splat(left[np.uint64(row1 * row_step + at)]), tile, sum1)
                sum2 = multiply_add(splat(left[np.uint64(row2 * row_step + at)]), tile, sum2)
                sum3 = multiply_add(splat(left[np.uint64(row3 * row_step + at)]), tile, sum3)
            store(out, row0 * columns + column, sum0)
            store(out, row1 * columns + column, sum1)
            store(out, row2 * columns + column, sum2)
            store(out, row3 * columns + column, sum3)


@compiled
def standardise(mixed: Floats, bias: Floats, rows: int, true_width: int, scales: Floats) -> None:
    """Add the bias and give each row mean 0 and variance 1, in place. Columns past `true_width` start as zeros."""
    width, share = len(bias), np.float32(1 / true_width)
    for row in range(rows):
        summed = squares = splat(0)
        for column in range(0, width, TILE):
            summed = summed + load(mixed, row * width + column) + load(bias, column)
        mean = total(summed) * share
        for column in range(0, width, TILE):
            centred = load(mixed, row * width + column) + load(bias, column) - splat(mean)
            store(mixed, row * width + column, centred)
        for column in range(true_width, width):
            mixed[row * width + column] = 0
        for column in range(0, width, TILE):
            centred = load(mixed, row * width + column)
            squares = multiply_add(centred, centred, squares)
        scales[row] = total(squares) * share + np.float32(NORM_EPSILON)
    for row in range(rows):
        scales[row] = np.float32(1) / np.sqrt(scales[row])
    for row in range(rows):
        for column in range(0, width, TILE):
            store(mixed, row * width + column, load(mixed, row * width + column) * splat(scales[row]))


@compiled
def read_out_forward(
    states: Floats, weight: Floats, bias: Floats, direction: Floats, start: int, stop: int, block: Floats, out: Floats
) -> None:
    hidden = len(bias)
    width = len(weight) // hidden
    for first in range(start, stop, BLOCK):
        rows = min(BLOCK, stop - first)
        multiply(states[first * width :], weight, block, rows, width, hidden, np.bool_(False))
        for row in range(rows):
            score = splat(0)
            for column in range(0, hidden, TILE):
                active = maximum(splat(0), load(block, row * hidden + column) + load(bias, column))
                score = multiply_add(active, load(direction, column), score)
            out[first + row] = total(score)


@compiled
def read_out_backward(
    inputs: tuple[Floats, ...], start: int, stop: int, block: Floats, d_out: Floats, gradients: tuple[Floats, ...]
) -> None:
    states, weight, transposed, bias, direction = inputs
    d_states, d_weight, d_bias, d_direction = gradients
    hidden = len(bias)
    width = len(weight) // hidden
    for first in range(start, stop, BLOCK):
        rows = min(BLOCK, stop - first)
        multiply(states[first * width :], weight, block, rows, width, hidden, np.bool_(False))
        for row in range(rows):
            for column in range(0, hidden, TILE):
                mixed = load(block, row * hidden + column) + load(bias, column)
                d_score = where_above(mixed, splat(0), splat(d_out[first + row]))
                d_mixed = d_score * load(direction, column)
                add_to(d_direction, column, d_score * mixed)
                add_to(d_bias, column, d_mixed)
                store(block, row * hidden + column, d_mixed)
        multiply(block, transposed, d_states[first * width :], rows, hidden, width, np.bool_(False))
        multiply(states[first * width :], block, d_weight, width, rows, hidden, np.bool_(True))
