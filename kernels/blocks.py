"""Pieces that several kernels share. Tiles are float32 in registers, whatever memory holds."""

import triton
import triton.language as tl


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
    return 0.5 * x * (1 + tl.erf(x * 0.7071067811865476))


@triton.jit
def leaky_relu(x: tl.tensor) -> tl.tensor:
    return tl.where(x < 0, 0.01 * x, x)


@triton.jit
def neighbour(
    place: tl.tensor, down: tl.tensor, right: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> "tuple[tl.tensor, tl.tensor]":
    """For places in a batch of ROWS x COLUMNS grids: a neighbour's place, and whether it exists."""
    r, c = place // COLUMNS % ROWS + down, place % COLUMNS + right
    return place + down * COLUMNS + right, (r >= 0) & (r < ROWS) & (c >= 0) & (c < COLUMNS)
