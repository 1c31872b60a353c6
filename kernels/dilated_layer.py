"""A dilated transformer layer in two launches: only reading neighbours needs a barrier."""

from typing import NamedTuple

import triton
import triton.language as tl
from shmfast.kernels.attention import attend
from shmfast.kernels.blocks import gelu, neighbour, row
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.patches import patch_out
from shmfast.kernels.tokens import (
    TOKEN_TILE,
    add_to_tokens,
    from_tokens,
    load_tokens,
    normalise,
    store_tokens,
)
from torch import Tensor


@triton.jit
def position_qkv(
    before: tl.tensor,
    after: tl.tensor,
    qkv: tl.tensor,
    taps: tl.tensor,
    taps_bias: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    low, high = row(taps_bias, 64), row(taps_bias + 64, 32)
    for n in tl.static_range(9):
        at, exists = neighbour(place, n // 3 - 1, n % 3 - 1, ROWS, COLUMNS)
        near_low, near_high = load_tokens(before, at, exists)
        low = low + near_low * row(taps + n * 96, 64)
        high = high + near_high * row(taps + n * 96 + 64, 32)
    store_tokens(after, place, low, high)

    low, high = normalise(low, high)
    for first in range(0, 288, 32):
        part = from_tokens(low, high, weight + first, bias + first, 32, 288)
        tl.store(qkv + place * 288 + first + tl.arange(0, 32)[None, :], part)


@triton.jit
def attention_mlp(
    tokens: tl.tensor,
    qkv: tl.tensor,
    projection: tl.tensor,
    projection_bias: tl.tensor,
    mlp_in: tl.tensor,
    mlp_in_bias: tl.tensor,
    mlp_out: tl.tensor,
    mlp_out_bias: tl.tensor,
    g: tl.tensor,  # this and the next two are None but in the last layer
    to_patches: tl.tensor,
    to_patches_bias: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    everywhere = tl.full((TILE, 1), 1, tl.int1)
    low, high = load_tokens(tokens, place, everywhere)

    low, high = low + row(projection_bias, 64), high + row(projection_bias + 64, 32)
    for head in range(3):
        q = qkv + head * 32
        query = tl.load(q + place * 288 + tl.arange(0, 32)[None, :]).to(tl.float32)
        seen = attend(query, q + 96, q + 192, place, everywhere, head + 1, ROWS, COLUMNS, 288)
        low, high = add_to_tokens(low, high, seen, projection + head * 32 * 96)

    normal_low, normal_high = normalise(low, high)
    low, high = low + row(mlp_out_bias, 64), high + row(mlp_out_bias + 64, 32)
    for first in range(0, 384, 64):
        hidden = from_tokens(normal_low, normal_high, mlp_in + first, mlp_in_bias + first, 64, 384)
        low, high = add_to_tokens(low, high, gelu(hidden), mlp_out + first * 96)

    if g is None:
        store_tokens(tokens, place, low, high)
    else:
        patch_out(low, high, g, to_patches, to_patches_bias, place, COLUMNS)


class LayerWeights(NamedTuple):
    position: Linear
    qkv: Linear
    projection: Linear
    mlp_in: Linear
    mlp_out: Linear


def layer_launches(
    before: Tensor,
    after: Tensor,
    qkv: Tensor,
    layer: LayerWeights,
    finish: tuple[Tensor, Linear] | None = None,
) -> list[Launch]:
    """With `finish`, a map and the patch weights, the result goes there and not to `after`."""
    batch, rows, columns, _ = before.shape
    grid = (batch * rows * columns // TOKEN_TILE,)
    sizes = {"ROWS": rows, "COLUMNS": columns, "TILE": TOKEN_TILE}
    last = (finish[0], *finish[1]) if finish else (None, None, None)
    second = (after, qkv, *layer.projection, *layer.mlp_in, *layer.mlp_out, *last)
    return [
        Launch(position_qkv, grid, (before, after, qkv, *layer.position, *layer.qkv), sizes),
        Launch(attention_mlp, grid, second, sizes),
    ]
