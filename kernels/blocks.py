"""Pieces that several kernels share. Tiles are float32 in registers, whatever memory holds."""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait


@triton.jit
def begin(EARLY: tl.constexpr) -> None:
    """Every kernel's first step. From sm_90 on, one is launched while the last still runs."""
    if EARLY:
        gdc_wait()
        gdc_launch_dependents()


@triton.jit
def places(
    count: tl.tensor, TILE: tl.constexpr, RAGGED: tl.constexpr
) -> "tuple[tl.tensor, tl.tensor]":
    """This program's places, as a column, and which of them are wanted.

    Those past the end repeat the last, so that only a store needs a mask. That costs registers, so
    it is done only if the last tile may be RAGGED.
    """
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    wanted = tl.full((TILE, 1), 1, tl.int1)
    if RAGGED:
        place, wanted = tl.minimum(place, count - 1), place < count
    return place, wanted


@triton.jit
def dot(a: tl.tensor, b: tl.tensor, total: tl.tensor, DTYPE: tl.constexpr) -> tl.tensor:
    """total + a @ b on tensor cores; `total` may be None."""
    if tl.float16 == DTYPE:
        return tl.dot(a.to(DTYPE), b.to(DTYPE), total)
    else:
        # Three TF32 products keep float32's accuracy. The default, one, is off by 3e-4.
        return tl.dot(a, b, total, input_precision="tf32x3")


@triton.jit
def times(
    x: tl.tensor, weight: tl.tensor, total: tl.tensor, COLUMNS: tl.constexpr, PITCH: tl.constexpr
) -> tl.tensor:
    """total + x @ the tile of a row-major matrix whose corner `weight` points to."""
    tile = tl.load(
        weight + tl.arange(0, x.shape[1])[:, None] * PITCH + tl.arange(0, COLUMNS)[None, :]
    )
    return dot(x, tile, total, tile.dtype)


@triton.jit
def row(pointer: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    """A vector as (1, COLUMNS), to broadcast over a tile."""
    return tl.load(pointer + tl.arange(0, COLUMNS)[None, :]).to(tl.float32)


@triton.jit
def gelu(x: tl.tensor) -> tl.tensor:
    """Within 6e-7 of the exact form, in a third of erf's instructions."""
    # A minimax fit of log2 of the normal distribution's tail. It keeps falling, so needs no clamp.
    a = tl.abs(x)
    tail = (-0.000492435728 * a + 0.00722909758) * a - 0.052219479
    tail = ((tail * a - 0.459527868) * a - 1.15101739) * a - 1.00000337
    return tl.maximum(x, 0) - a * tl.exp2(tail)


@triton.jit
def inverse_deviation(variance: tl.tensor) -> tl.tensor:
    """NaN if the variance overflowed, where rsqrt would hide that."""
    return tl.sqrt(variance) / variance


@triton.jit
def leaky_relu(x: tl.tensor, exists: tl.tensor) -> tl.tensor:
    """Zero in the rows that do not exist, for a convolution's padding, at no further cost."""
    return tl.where(exists, 0.505, 0) * x + tl.where(exists, 0.495, 0) * tl.abs(x)


@triton.jit
def neighbour(
    place: tl.tensor, down: tl.tensor, right: tl.tensor, rows: tl.tensor, COLUMNS: tl.constexpr
) -> "tuple[tl.tensor, tl.tensor]":
    """For places in a batch of rows x COLUMNS grids: a neighbour's place, and whether it exists."""
    r, c = place // COLUMNS % rows + down, place % COLUMNS + right
    return place + down * COLUMNS + right, (r >= 0) & (r < rows) & (c >= 0) & (c < COLUMNS)
