"""The end of a layer and its gradient: PNA's scalers, LayerNorm, ReLU and the residual, for a block of nodes.

`parts` holds the linear map of a node's bag, once for each scaler. `own` holds that of its state.
"""

import triton
import triton.language as tl

from kgplugin.kernels.edges import AMPLIFICATION_FLOOR, NORM_EPSILON

_FLOOR, _EPSILON = tl.constexpr(AMPLIFICATION_FLOOR), tl.constexpr(NORM_EPSILON)


@triton.jit
def _normalise(
    inputs: tl.tuple,
    rows: int,
    places: int,
    width: tl.constexpr,
    pna: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tuple:
    parts, own, amplification, gain, shift = inputs
    row, column = (tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS))[:, None], tl.arange(0, COLUMNS)[None, :]
    inside, at, part = (row < rows) & (column < width), row * width + column, row * (1 + 2 * pna) * width + column
    mixed, scaler = (
        tl.load(own + at, inside, 0.0) + tl.load(parts + part, inside, 0.0),
        tl.load(amplification + row % places),
    )
    if pna:
        mixed += tl.load(parts + part + width, inside, 0.0) * scaler
        mixed += tl.load(parts + part + 2 * width, inside, 0.0) / tl.maximum(scaler, _FLOOR)
    centred = tl.where(inside, mixed - tl.sum(mixed, 1, keep_dims=True) / width, 0.0)
    inverse = 1 / tl.sqrt_rn(tl.sum(centred * centred, 1, keep_dims=True) / width + _EPSILON)
    unit, gains = centred * inverse, tl.load(gain + column, column < width, 0.0)
    return inside, at, part, scaler, inverse, unit, gains, unit * gains + tl.load(shift + column, column < width, 0.0)


@triton.jit
def finish(
    parts: tl.tensor,
    own: tl.tensor,
    amplification: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    states: tl.tensor,
    out: tl.tensor,
    rows: int,
    places: int,
    width: tl.constexpr,
    pna: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    inside, at, _part, _scaler, _inverse, _unit, _gains, normed = _normalise(
        (parts, own, amplification, gain, shift), rows, places, width, pna, ROWS, COLUMNS
    )
    tl.store(out + at, tl.load(states + at, inside, 0.0) + tl.maximum(normed, 0.0), inside)


@triton.jit
def unfinish(
    parts: tl.tensor,
    own: tl.tensor,
    amplification: tl.tensor,
    gain: tl.tensor,
    shift: tl.tensor,
    d_out: tl.tensor,
    d_parts: tl.tensor,
    d_own: tl.tensor,
    d_norm: tl.tensor,
    rows: int,
    places: int,
    width: tl.constexpr,
    pna: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """`d_norm` is [programs, 2, width]: each one's share of the gradients of the gain and the shift."""
    inside, at, part, scaler, inverse, unit, gains, normed = _normalise(
        (parts, own, amplification, gain, shift), rows, places, width, pna, ROWS, COLUMNS
    )
    d_normed, column = tl.where(normed > 0, tl.load(d_out + at, inside, 0.0), 0.0), tl.arange(0, COLUMNS)
    shares = d_norm + tl.program_id(0).to(tl.int64) * 2 * width + column
    tl.store(shares, tl.sum(d_normed * unit, 0), column < width)
    tl.store(shares + width, tl.sum(d_normed, 0), column < width)
    d_unit = d_normed * gains
    means = tl.sum(d_unit, 1, keep_dims=True) + unit * tl.sum(d_unit * unit, 1, keep_dims=True)
    d_mixed = (d_unit - means / width) * inverse
    tl.store(d_own + at, d_mixed, inside)
    tl.store(d_parts + part, d_mixed, inside)
    if pna:
        tl.store(d_parts + part + width, d_mixed * scaler, inside)
        tl.store(d_parts + part + 2 * width, d_mixed / tl.maximum(scaler, _FLOOR), inside)
