"""A tile of TFGFormer's tokens. Tile sides are powers of two, so 96 features are 64 + 32."""

from typing import Any

import triton
import triton.language as tl
from shmfast.kernels.blocks import inverse_deviation, row, times
from shmfast.kernels.launch import Launch
from shmfast.kernels.tiles import tiles_for
from torch import Tensor


@triton.jit
def load_tokens(tokens: tl.tensor, place: tl.tensor) -> "tuple[tl.tensor, tl.tensor]":
    low = tl.load(tokens + place * 96 + tl.arange(0, 64)[None, :])
    high = tl.load(tokens + place * 96 + tl.arange(64, 96)[None, :])
    return low.to(tl.float32), high.to(tl.float32)


@triton.jit
def store_tokens(
    tokens: tl.tensor, place: tl.tensor, wanted: tl.tensor, low: tl.tensor, high: tl.tensor
) -> None:
    tl.store(tokens + place * 96 + tl.arange(0, 64)[None, :], low, wanted)
    tl.store(tokens + place * 96 + tl.arange(64, 96)[None, :], high, wanted)


@triton.jit
def normalise(low: tl.tensor, high: tl.tensor) -> "tuple[tl.tensor, tl.tensor]":
    """LayerNorm without its affine part, which is folded into the next matmul."""
    mean = (tl.sum(low, 1) + tl.sum(high, 1))[:, None] * (1 / 96)
    low, high = low - mean, high - mean
    squares = (tl.sum(low * low, 1) + tl.sum(high * high, 1))[:, None]
    scale = inverse_deviation(squares * (1 / 96) + 1e-6)
    return low * scale, high * scale


@triton.jit
def from_tokens(
    low: tl.tensor,
    high: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    COLUMNS: tl.constexpr,
    PITCH: tl.constexpr,
) -> tl.tensor:
    """COLUMNS outputs of a linear layer with 96 inputs."""
    partial = times(low, weight, None, COLUMNS, PITCH)
    return times(high, weight + 64 * PITCH, partial, COLUMNS, PITCH) + row(bias, COLUMNS)


@triton.jit
def add_to_tokens(
    low: tl.tensor, high: tl.tensor, x: tl.tensor, weight: tl.tensor
) -> "tuple[tl.tensor, tl.tensor]":
    """The tokens plus x times some rows of a matrix with 96 outputs."""
    return times(x, weight, low, 64, 96), times(x, weight + 64, high, 32, 96)


def token_launch(kernel: Any, tokens: Tensor, *arguments: Any, **constants: Any) -> Launch:
    """Over all the tokens. Their count follows the kernel's other arguments."""
    tiles, count = tiles_for(kernel.__name__, tokens), tokens.shape[:3].numel()
    constants |= {"COLUMNS": tokens.shape[2], "TILE": tiles.size, "STEP": tiles.step}
    constants["RAGGED"] = count // len(tokens) % tiles.size > 0  # the same for every batch
    return Launch(kernel, (triton.cdiv(count, tiles.size),), (*arguments, count), constants, tiles)
