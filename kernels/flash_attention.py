"""HAT's attention, over every sequence at once, with no matrix of logits in memory."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, dot
from shmfast.kernels.launch import Launch
from shmfast.kernels.tiles import tiles_for
from torch import Tensor


@triton.jit
def attend_to_tile(
    q: tl.tensor,
    keys: tl.tensor,  # (keys, features) pointers; each value is 64 further on
    exists: tl.tensor,  # None where all do
    largest: tl.tensor,
    total: tl.tensor,
    result: tl.tensor,
) -> "tuple[tl.tensor, tl.tensor, tl.tensor]":
    if exists is None:
        k, v = tl.load(keys), tl.load(keys + 64)
    else:
        k, v = tl.load(keys, exists[:, None], 0.0), tl.load(keys + 64, exists[:, None], 0.0)
    logits = dot(q, k.trans(), None, q.dtype)
    if exists is not None:
        logits = tl.where(exists[None, :], logits, -float("inf"))
    new_largest = tl.maximum(largest, tl.max(logits, 1))
    decay, shares = tl.exp2(largest - new_largest), tl.exp2(logits - new_largest[:, None])
    result = dot(shares, v, result * decay[:, None], q.dtype)
    return new_largest, total * decay + tl.sum(shares, 1), result


@triton.jit(do_not_specialize=["length"])
def flash_attention(
    qkv: tl.tensor,
    heads: tl.tensor,
    length: tl.int32,
    LAST: tl.constexpr,  # where the last tile of keys starts, the only one that may be ragged
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    start, feature = tl.program_id(2) * length, tl.program_id(0) * 16 + tl.arange(0, 16)[None, :]
    query, key = tl.program_id(1) * TILE + tl.arange(0, TILE)[:, None], tl.arange(0, STEP)
    q = tl.load(qkv + (start + query) * 192 + feature, query < length, other=0.0)
    keys = qkv + (start + key[:, None]) * 192 + 64 + feature

    largest, total = tl.full((TILE,), -float("inf"), tl.float32), tl.full((TILE,), 0, tl.float32)
    largest, total, result = attend_to_tile(
        q,
        keys + LAST * 192,
        LAST + key < length,
        largest,
        total,
        tl.full((TILE, 16), 0, tl.float32),
    )
    for first in range(0, LAST, STEP):
        largest, total, result = attend_to_tile(q, keys + first * 192, None, largest, total, result)
    tl.store(heads + (start + query) * 64 + feature, result / total[:, None], query < length)


def flash_attention_launch(qkv: Tensor, heads: Tensor) -> Launch:
    """From (sequences, length, 192), whose q gives base-2 logits, to (sequences, length, 64)."""
    (sequences, length, _), tiles = qkv.shape, tiles_for("flash_attention", heads)
    sizes = {"LAST": (length - 1) // tiles.step * tiles.step, "TILE": tiles.size}
    grid = (4, triton.cdiv(length, tiles.size), sequences)
    return Launch(flash_attention, grid, (qkv, heads, length), sizes | {"STEP": tiles.step}, tiles)
