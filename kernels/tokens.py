"""A tile of TFGFormer's tokens. Tile sides are powers of two, so 96 features are 64 + 32."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import row, times

# Tokens in a program. Every accepted grid holds a whole number of such tiles, and one window of
# the article's size makes 160 of them, for an RTX 4090's 128 multiprocessors.
TOKEN_TILE = 16


@triton.jit
def load_tokens(
    tokens: tl.tensor, place: tl.tensor, exists: tl.tensor
) -> "tuple[tl.tensor, tl.tensor]":
    at = tokens + place * 96
    low = tl.load(at + tl.arange(0, 64)[None, :], exists, other=0.0)
    high = tl.load(at + tl.arange(64, 96)[None, :], exists, other=0.0)
    return low.to(tl.float32), high.to(tl.float32)


@triton.jit
def store_tokens(tokens: tl.tensor, place: tl.tensor, low: tl.tensor, high: tl.tensor) -> None:
    tl.store(tokens + place * 96 + tl.arange(0, 64)[None, :], low)
    tl.store(tokens + place * 96 + tl.arange(64, 96)[None, :], high)


@triton.jit
def normalise(low: tl.tensor, high: tl.tensor) -> "tuple[tl.tensor, tl.tensor]":
    """LayerNorm without its affine part, which is folded into the next matmul."""
    mean = (tl.sum(low, 1) + tl.sum(high, 1))[:, None] / 96
    low, high = low - mean, high - mean
    variance = (tl.sum(low * low, 1) + tl.sum(high * high, 1))[:, None] / 96 + 1e-6
    scale = tl.sqrt(variance) / variance  # NaN if it overflowed, where rsqrt would hide that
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
