"""Into and out of HAT's encoders: the embedding, the mean of each segment, and the classifier."""

from typing import NamedTuple

import triton
import triton.language as tl
from shmfast.kernels.blocks import row
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.linear import ROW_TILE
from torch import Tensor


@triton.jit
def store_rank_one(
    x: tl.tensor,
    out: tl.tensor,
    table: tl.tensor,
    slope: tl.tensor,
    place: tl.tensor,
    wanted: tl.tensor,
    FEATURES: tl.constexpr,
) -> None:
    for first in range(0, FEATURES, 64):
        feature = first + tl.arange(0, 64)[None, :]
        values = tl.load(table + place % 500 * FEATURES + feature) + x * row(slope + first, 64)
        tl.store(out + place * FEATURES + feature, values, wanted)


@triton.jit(do_not_specialize=["count"])
def embed(
    x: tl.tensor,
    tokens: tl.tensor,
    qkv: tl.tensor,
    failed: tl.tensor,
    token_table: tl.tensor,
    token_slope: tl.tensor,
    qkv_table: tl.tensor,
    qkv_slope: tl.tensor,
    count: tl.int32,
    TILE: tl.constexpr,
) -> None:
    """A token has rank one, so the first layer's q, k and v need no matmul."""
    if tl.program_id(0) == 0:
        tl.store(failed, 0)
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    samples = tl.load(x + place, place < count, other=0.0)
    store_rank_one(samples, tokens, token_table, token_slope, place, place < count, 64)
    store_rank_one(samples, qkv, qkv_table, qkv_slope, place, place < count, 192)


@triton.jit
def sequence_mean(tokens: tl.tensor, length: tl.tensor, PADDED: tl.constexpr) -> tl.tensor:
    total = tl.full((64, 64), 0, tl.float32)
    for first in range(0, PADDED, 64):
        place = first + tl.arange(0, 64)[:, None]
        at = tokens + (tl.program_id(0) * length + place) * 64 + tl.arange(0, 64)[None, :]
        total += tl.load(at, place < length, other=0.0).to(tl.float32)
    return tl.sum(total, 0) / length


@triton.jit(do_not_specialize=["segments"])
def pool_segments(
    tokens: tl.tensor, vectors: tl.tensor, positions: tl.tensor, segments: tl.int32
) -> None:
    segment, feature = tl.program_id(0), tl.arange(0, 64)
    position = tl.load(positions + segment % segments * 64 + feature)
    tl.store(vectors + segment * 64 + feature, sequence_mean(tokens, 500, 512) + position)


@triton.jit(do_not_specialize=["segments"])
def classify(
    vectors: tl.tensor,
    logits: tl.tensor,
    failed: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    segments: tl.int32,
    PADDED: tl.constexpr,
) -> None:
    fault = tl.arange(0, 8)
    matrix = tl.load(
        weight + tl.arange(0, 64)[:, None] * 7 + fault[None, :], fault[None, :] < 7, other=0.0
    )
    result = tl.sum(sequence_mean(vectors, segments, PADDED)[:, None] * matrix, 0)
    result += tl.load(bias + fault, fault < 7, other=0.0)
    tl.store(logits + tl.program_id(0) * 7 + fault, result, fault < 7)
    if tl.min((tl.abs(result) < float("inf")).to(tl.int32)) == 0:
        tl.store(failed, 1)


class RankOne(NamedTuple):
    """table[position] + x[position] * slope"""

    table: Tensor
    slope: Tensor


def embed_launch(
    x: Tensor, tokens: Tensor, qkv: Tensor, failed: Tensor, of_tokens: RankOne, of_qkv: RankOne
) -> Launch:
    """Also clears `failed`."""
    arguments = (x, tokens, qkv, failed, *of_tokens, *of_qkv, x.numel())
    return Launch(embed, (triton.cdiv(x.numel(), ROW_TILE),), arguments, {"TILE": ROW_TILE})


def pool_launch(tokens: Tensor, vectors: Tensor, positions: Tensor) -> Launch:
    return Launch(pool_segments, (len(tokens),), (tokens, vectors, positions, vectors.shape[1]))


def classify_launch(vectors: Tensor, logits: Tensor, failed: Tensor, layer: Linear) -> Launch:
    """Sets `failed` if a logit is not finite."""
    batch, segments, _ = vectors.shape
    sizes = {"PADDED": triton.cdiv(segments, 64) * 64}
    return Launch(classify, (batch,), (vectors, logits, failed, *layer, segments), sizes)
