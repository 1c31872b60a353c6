"""Into and out of HAT's encoders: the embedding, the mean of each segment, and the classifier."""

from typing import NamedTuple

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, row
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.tiles import Tiles, tiles_for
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
    for first in tl.static_range(0, FEATURES, 64):
        feature = first + tl.arange(0, 64)[None, :]
        values = tl.load(table + place % 500 * FEATURES + feature) + x * row(slope + first, 64)
        tl.store(out + place * FEATURES + feature, values, wanted)


@triton.jit(do_not_specialize=["count"])
def embed(
    x: tl.tensor,
    tokens: tl.tensor,
    qkv: tl.tensor,
    token_table: tl.tensor,
    token_slope: tl.tensor,
    qkv_table: tl.tensor,
    qkv_slope: tl.tensor,
    count: tl.int32,
    TILE: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    """A token has rank one, so the first layer's q, k and v need no matmul."""
    begin(EARLY)
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    samples = tl.load(x + place, place < count, other=0.0)
    store_rank_one(samples, tokens, token_table, token_slope, place, place < count, 64)
    store_rank_one(samples, qkv, qkv_table, qkv_slope, place, place < count, 192)


@triton.jit
def sequence_mean(tokens: tl.tensor, length: tl.tensor, PADDED: tl.constexpr) -> tl.tensor:
    total = tl.full((128, 64), 0, tl.float32)
    for first in tl.static_range(0, PADDED, 128):
        place = first + tl.arange(0, 128)[:, None]
        at = tokens + (tl.program_id(0) * length + place) * 64 + tl.arange(0, 64)[None, :]
        total += tl.load(at, place < length, other=0.0).to(tl.float32)
    return tl.sum(total, 0) / length


@triton.jit(do_not_specialize=["segments"])
def pool_segments(
    tokens: tl.tensor,
    vectors: tl.tensor,
    qkv: tl.tensor,
    positions: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    segments: tl.int32,
    EARLY: tl.constexpr,
) -> None:
    """Also makes the vector's q, k and v for the global encoder."""
    begin(EARLY)
    segment, feature, output = tl.program_id(0), tl.arange(0, 64), tl.arange(0, 256)
    matrix = tl.load(weight + feature[:, None] * 192 + output[None, :], output[None, :] < 192, 0.0)
    position = tl.load(positions + segment % segments * 64 + feature)
    vector = sequence_mean(tokens, 500, 512) + position
    tl.store(vectors + segment * 64 + feature, vector)
    result = tl.sum(vector[:, None] * matrix, 0) + tl.load(bias + output, output < 192, 0.0)
    tl.store(qkv + segment * 192 + output, result, output < 192)


@triton.jit(do_not_specialize=["segments"])
def classify(
    vectors: tl.tensor,
    logits: tl.tensor,
    failed: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    segments: tl.int32,
    PADDED: tl.constexpr,
    CLASSES: tl.constexpr,
    SLOTS: tl.constexpr,  # CLASSES, padded
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    slot = tl.arange(0, SLOTS)
    at, exists = tl.arange(0, 64)[:, None] * CLASSES + slot[None, :], slot < CLASSES
    matrix = tl.load(weight + at, exists[None, :], other=0.0)
    result = tl.sum(sequence_mean(vectors, segments, PADDED)[:, None] * matrix, 0)
    result += tl.load(bias + slot, exists, other=0.0)
    tl.store(logits + tl.program_id(0) * CLASSES + slot, result, exists)
    if tl.min((tl.abs(result) < float("inf")).to(tl.int32)) == 0:
        tl.store(failed, 1)


class RankOne(NamedTuple):
    """table[position] + x[position] * slope"""

    table: Tensor
    slope: Tensor


def embed_launch(
    x: Tensor, tokens: Tensor, qkv: Tensor, of_tokens: RankOne, of_qkv: RankOne
) -> Launch:
    tiles, arguments = tiles_for("embed", tokens), (x, tokens, qkv, *of_tokens, *of_qkv, x.numel())
    grid = (triton.cdiv(x.numel(), tiles.size),)
    return Launch(embed, grid, arguments, {"TILE": tiles.size}, tiles)


def pool_launch(
    tokens: Tensor, vectors: Tensor, qkv: Tensor, positions: Tensor, to_qkv: Linear
) -> Launch:
    arguments = (tokens, vectors, qkv, positions, *to_qkv, vectors.shape[1])
    tiles = Tiles(size=0, step=0, warps=8, stages=1)
    return Launch(pool_segments, (len(tokens),), arguments, tiles=tiles)


def classify_launch(vectors: Tensor, logits: Tensor, failed: Tensor, layer: Linear) -> Launch:
    """Sets `failed` if a logit is not finite."""
    (batch, segments, _), classes = vectors.shape, logits.shape[1]
    sizes = {"PADDED": triton.cdiv(segments, 128) * 128}
    sizes |= {"CLASSES": classes, "SLOTS": triton.next_power_of_2(classes)}
    return Launch(classify, (batch,), (vectors, logits, failed, *layer, segments), sizes)
