"""HAT's attention, over every sequence at once, with no matrix of logits in memory."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import dot
from shmfast.kernels.launch import Launch
from torch import Tensor

QUERY_TILE, KEY_TILE = 128, 64


@triton.jit(do_not_specialize=["length"])
def flash_attention(
    qkv: tl.tensor,
    heads: tl.tensor,
    length: tl.int32,
    KEYS: tl.constexpr,  # `length`, rounded up to whole tiles
    QUERY_TILE: tl.constexpr,
    KEY_TILE: tl.constexpr,
) -> None:
    DTYPE: tl.constexpr = qkv.dtype.element_ty
    start, head = tl.program_id(0) * length, tl.program_id(2)
    query = tl.program_id(1) * QUERY_TILE + tl.arange(0, QUERY_TILE)[:, None]
    feature = head * 16 + tl.arange(0, 16)
    q = tl.load(qkv + (start + query) * 192 + feature[None, :], query < length, other=0.0)

    largest = tl.full((QUERY_TILE, 1), -float("inf"), tl.float32)
    total = tl.full((QUERY_TILE, 1), 0, tl.float32)
    result = tl.full((QUERY_TILE, 16), 0, tl.float32)
    for first in range(0, KEYS, KEY_TILE):
        key = first + tl.arange(0, KEY_TILE)
        at, exists = qkv + (start + key) * 192, key < length
        k = tl.load(at[None, :] + 64 + feature[:, None], exists[None, :], other=0.0)
        v = tl.load(at[:, None] + 128 + feature[None, :], exists[:, None], other=0.0)
        logits = tl.where(exists[None, :], dot(q, k, None, DTYPE), -float("inf"))
        new_largest = tl.maximum(largest, tl.max(logits, 1)[:, None])
        decay, shares = tl.exp2(largest - new_largest), tl.exp2(logits - new_largest)
        result = dot(shares, v, result * decay, DTYPE)
        largest, total = new_largest, total * decay + tl.sum(shares, 1)[:, None]
    tl.store(heads + (start + query) * 64 + feature[None, :], result / total, query < length)


def flash_attention_launch(qkv: Tensor, heads: Tensor) -> Launch:
    """From (sequences, length, 192), whose q gives base-2 logits, to (sequences, length, 64)."""
    sequences, length, _ = qkv.shape
    keys = triton.cdiv(length, KEY_TILE) * KEY_TILE
    sizes = {"KEYS": keys, "QUERY_TILE": QUERY_TILE, "KEY_TILE": KEY_TILE}
    grid = (sequences, triton.cdiv(length, QUERY_TILE), 4)
    return Launch(flash_attention, grid, (qkv, heads, length), sizes, warps=8)
