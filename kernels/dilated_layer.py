"""A dilated transformer layer in two launches: only reading neighbours needs a barrier."""

from dataclasses import replace
from typing import NamedTuple

import triton
import triton.language as tl
from shmfast.kernels.attention import attend
from shmfast.kernels.blocks import begin, gelu, inverse_deviation, neighbour, places, row, times
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.patches import patch_out
from shmfast.kernels.tokens import (
    add_to_tokens,
    from_tokens,
    load_tokens,
    normalise,
    store_tokens,
    token_launch,
)
from torch import Tensor


@triton.jit
def convolved(
    tokens: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    place: tl.tensor,
    rows: tl.tensor,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """32 features of the depthwise convolution."""
    total = row(bias, 32)
    for n in tl.static_range(9):
        at, exists = neighbour(place, n // 3 - 1, n % 3 - 1, rows, COLUMNS)
        near = tl.load(tokens + at * 96 + tl.arange(0, 32)[None, :], exists, other=0.0)
        total = total + near.to(tl.float32) * row(taps + n * 96, 32)
    return total


@triton.jit
def store_qkv(
    thirds: "tuple[tl.tensor, ...]",
    out: tl.tensor,
    wanted: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    total = times(thirds[0], weight, None, COLUMNS, 288)
    total = times(thirds[1], weight + 32 * 288, total, COLUMNS, 288)
    total = times(thirds[2], weight + 64 * 288, total, COLUMNS, 288)
    tl.store(out + tl.arange(0, COLUMNS)[None, :], total + row(bias, COLUMNS), wanted)


@triton.jit(do_not_specialize=["rows", "count"])
def position_qkv(
    before: tl.tensor,
    after: tl.tensor,
    qkv: tl.tensor,
    taps: tl.tensor,
    taps_bias: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    rows: tl.int32,
    count: tl.int32,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    RAGGED: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place, wanted = places(count, TILE, RAGGED)
    # In equal thirds, Triton gives all features one layout, and so moves none between threads.
    a = convolved(before, taps, taps_bias, place, rows, COLUMNS)
    b = convolved(before + 32, taps + 32, taps_bias + 32, place, rows, COLUMNS)
    c = convolved(before + 64, taps + 64, taps_bias + 64, place, rows, COLUMNS)
    tl.store(after + place * 96 + tl.arange(0, 32)[None, :], a, wanted)
    tl.store(after + place * 96 + tl.arange(32, 64)[None, :], b, wanted)
    tl.store(after + place * 96 + tl.arange(64, 96)[None, :], c, wanted)
    mean = tl.sum(a + b + c, 1)[:, None] * (1 / 96)
    a, b, c = a - mean, b - mean, c - mean
    scale = inverse_deviation(tl.sum(a * a + b * b + c * c, 1)[:, None] * (1 / 96) + 1e-6)
    DTYPE: tl.constexpr = qkv.dtype.element_ty
    thirds = (a * scale).to(DTYPE), (b * scale).to(DTYPE), (c * scale).to(DTYPE)

    for first in range(0, 288 // STEP * STEP, STEP):
        store_qkv(thirds, qkv + place * 288 + first, wanted, weight + first, bias + first, STEP)
    if STEP > 32:
        store_qkv(thirds, qkv + place * 288 + 256, wanted, weight + 256, bias + 256, 32)


@triton.jit(do_not_specialize=["rows", "count"])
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
    rows: tl.int32,
    count: tl.int32,
    DILATIONS: tl.constexpr,  # one for each head
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    RAGGED: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place, wanted = places(count, TILE, RAGGED)
    everywhere = tl.full((TILE, 1), 1, tl.int1)
    # With no matmul between the heads, all their loads can be in flight at once.
    seen = ()  # type: tuple[tl.tensor, ...]
    for head in tl.static_range(3):
        q = qkv + head * 32
        query = tl.load(q + place * 288 + tl.arange(0, 32)[None, :]).to(tl.float32)
        one = attend(query, q + 96, q + 192, place, everywhere, DILATIONS[head], rows, COLUMNS, 288)
        seen = seen + (one.to(qkv.dtype.element_ty),)  # noqa: RUF005 (Triton)

    low, high = load_tokens(tokens, place)
    low, high = low + row(projection_bias, 64), high + row(projection_bias + 64, 32)
    for head in tl.static_range(3):
        low, high = add_to_tokens(low, high, seen[head], projection + head * 32 * 96)

    normal_low, normal_high = normalise(low, high)
    low, high = low + row(mlp_out_bias, 64), high + row(mlp_out_bias + 64, 32)
    for first in range(0, 384, STEP):
        hidden = from_tokens(
            normal_low, normal_high, mlp_in + first, mlp_in_bias + first, STEP, 384
        )
        low, high = add_to_tokens(low, high, gelu(hidden), mlp_out + first * 96)

    if g is None:
        store_tokens(tokens, place, wanted, low, high)
    else:
        patch_out(low, high, g, to_patches, to_patches_bias, place, wanted, COLUMNS, STEP)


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
    dilations: tuple[int, ...],
    finish: tuple[Tensor, Linear] | None = None,
) -> list[Launch]:
    """With `finish`, a map and the patch weights, the result is added to that map."""
    rows = before.shape[1]
    last = (finish[0], *finish[1]) if finish else (None, None, None)
    weights = (*layer.projection, *layer.mlp_in, *layer.mlp_out)
    second = token_launch(
        attention_mlp, after, after, qkv, *weights, *last, rows, DILATIONS=dilations
    )
    return [
        token_launch(position_qkv, before, before, after, qkv, *layer.position, *layer.qkv, rows),
        replace(second, joins=finish is not None),
    ]
