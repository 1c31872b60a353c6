"""All of HAT's layer that follows attention, and the next layer's q, k and v, in one launch."""

from typing import NamedTuple

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, inverse_deviation, row, times
from shmfast.kernels.launch import Affine, Launch, Linear
from shmfast.kernels.tiles import tiles_for
from torch import Tensor


@triton.jit
def layer_norm(x: tl.tensor, scale: tl.tensor, shift: tl.tensor) -> tl.tensor:
    x -= tl.sum(x, 1)[:, None] / 64
    x *= inverse_deviation(tl.sum(x * x, 1)[:, None] / 64 + 1e-5)
    return x * row(scale, 64) + row(shift, 64)


@triton.jit(do_not_specialize=["count"])
def encoder_layer(
    tokens: tl.tensor,
    heads: tl.tensor,
    qkv: tl.tensor,
    projection: tl.tensor,
    projection_bias: tl.tensor,
    first_scale: tl.tensor,
    first_shift: tl.tensor,
    mlp_in: tl.tensor,
    mlp_in_bias: tl.tensor,
    mlp_out: tl.tensor,
    mlp_out_bias: tl.tensor,
    second_scale: tl.tensor,
    second_shift: tl.tensor,
    next_qkv: tl.tensor,  # None in an encoder's last layer
    next_qkv_bias: tl.tensor,
    count: tl.int32,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    at, wanted = place * 64 + tl.arange(0, 64)[None, :], place < count
    x = tl.load(tokens + at, wanted, other=0.0).to(tl.float32) + row(projection_bias, 64)
    x = times(tl.load(heads + at, wanted, other=0.0), projection, x, 64, 64)
    x = layer_norm(x, first_scale, first_shift)

    total = x + row(mlp_out_bias, 64)
    for first in range(0, 256, STEP):
        hidden = times(x, mlp_in + first, None, STEP, 256) + row(mlp_in_bias + first, STEP)
        total = times(tl.maximum(hidden, 0), mlp_out + first * 64, total, 64, 64)
    x = layer_norm(total, second_scale, second_shift)
    tl.store(tokens + at, x, wanted)
    if next_qkv is not None:
        PART: tl.constexpr = min(STEP, 64)
        x = x.to(qkv.dtype.element_ty)
        for first in range(0, 192, PART):
            part = times(x, next_qkv + first, None, PART, 192) + row(next_qkv_bias + first, PART)
            tl.store(qkv + place * 192 + first + tl.arange(0, PART)[None, :], part, wanted)


class EncoderWeights(NamedTuple):
    projection: Linear
    attention_norm: Affine
    mlp_in: Linear
    mlp_out: Linear
    mlp_norm: Affine


def encoder_launch(
    tokens: Tensor, heads: Tensor, qkv: Tensor, layer: EncoderWeights, next_qkv: Linear | None
) -> Launch:
    count = tokens.shape[:2].numel()
    weights = [tensor for part in (*layer, next_qkv or (None, None)) for tensor in part]
    tiles, arguments = tiles_for("encoder_layer", tokens), (tokens, heads, qkv, *weights, count)
    sizes = {"TILE": tiles.size, "STEP": tiles.step}
    return Launch(encoder_layer, (triton.cdiv(count, tiles.size),), arguments, sizes, tiles)
