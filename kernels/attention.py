"""Dilated sliding-window attention over 3x3 neighbours, read in place with no unfolding."""

import math

import torch
import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, neighbour
from shmfast.kernels.launch import Launch, check_operands, run_all
from torch import Tensor

from shmfast.networks.reference import ops


@triton.jit
def attend(
    query: tl.tensor,  # (tokens, features), scaled to give base-2 logits
    keys: tl.tensor,
    values: tl.tensor,
    place: tl.tensor,
    wanted: tl.tensor,
    dilation: tl.tensor,
    rows: tl.tensor,
    COLUMNS: tl.constexpr,
    PITCH: tl.constexpr,
) -> tl.tensor:
    """One head. A neighbour outside the grid loads as zeros, and so stays in the softmax."""
    features = tl.arange(0, query.shape[1])[None, :]
    logits = ()  # type: tuple[tl.tensor, ...]
    largest = tl.full(place.shape, -float("inf"), tl.float32)
    for n in tl.static_range(9):
        at, exists = neighbour(
            place, (n // 3 - 1) * dilation, (n % 3 - 1) * dilation, rows, COLUMNS
        )
        key = tl.load(keys + at * PITCH + features, wanted & exists, other=0.0)
        logit = tl.sum(query * key.to(tl.float32), 1)[:, None]
        logits, largest = logits + (logit,), tl.maximum(largest, logit)  # noqa: RUF005 (Triton)

    total, result = tl.full(place.shape, 0, tl.float32), tl.full(query.shape, 0, tl.float32)
    for n in tl.static_range(9):
        at, exists = neighbour(
            place, (n // 3 - 1) * dilation, (n % 3 - 1) * dilation, rows, COLUMNS
        )
        value = tl.load(values + at * PITCH + features, wanted & exists, other=0.0)
        share = tl.exp2(logits[n] - largest)
        total, result = total + share, result + share * value.to(tl.float32)
    return result * (1 / total)


@triton.jit(do_not_specialize=["count"])
def dilated_heads(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    count: tl.int32,
    SCALE: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    HEADS: tl.constexpr,
    FEATURES: tl.constexpr,
    TILE: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    head, wanted = tl.program_id(1), place < count
    at = (place * HEADS + head) * FEATURES + tl.arange(0, FEATURES)[None, :]
    query = tl.load(q + at, wanted, other=0.0).to(tl.float32) * SCALE
    keys, values = k + head * FEATURES, v + head * FEATURES
    result = attend(query, keys, values, place, wanted, head + 1, ROWS, COLUMNS, HEADS * FEATURES)
    tl.store(out + at, result, wanted)


def attention_launch(q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> Launch:
    batch, rows, columns, heads, features = q.shape
    count, tile = batch * rows * columns, 1024 // features
    constants = {
        "ROWS": rows,
        "COLUMNS": columns,
        "HEADS": heads,
        "FEATURES": features,
        "TILE": tile,
    }
    scale = math.log2(math.e) / math.sqrt(features)
    grid = (triton.cdiv(count, tile), heads)
    return Launch(dilated_heads, grid, (q, k, v, out, count), constants | {"SCALE": scale})


def dilated_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention in which head h, from 0, sees each token's 3x3 neighbours at dilation h + 1.

    All are (batch, rows, columns, heads, features), with a power of two from 8 to 128 features.
    A neighbour outside the grid has a key and a value of zero, and stays in the softmax.
    """
    check_operands(q, k, v)
    if q.ndim != 5 or any((t.shape, t.dtype) != (q.shape, q.dtype) for t in (k, v)):
        raise ValueError(
            "q, k and v must all be (batch, rows, columns, heads, features), of one type"
        )
    if q.shape[4] not in (8, 16, 32, 64, 128):
        raise ValueError(f"features must be a power of two from 8 to 128, not {q.shape[4]}")
    out = q.new_empty(q.shape)
    if q.numel():
        run_all([attention_launch(q.contiguous(), k.contiguous(), v.contiguous(), out)], q.device)
    return out


def dilated_attention_reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """`dilated_attention` in plain, differentiable PyTorch."""
    heads = zip(q.unbind(3), k.unbind(3), v.unbind(3), strict=True)
    return torch.stack([ops.dilated_attention(*head, h + 1) for h, head in enumerate(heads)], 3)
