"""The end of the gated unit: channel attention, then f += the dense path x the linear path."""

import math
from typing import NamedTuple

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, gelu, row, times
from shmfast.kernels.dense import grown_at
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.tiles import tiles_for
from torch import Tensor


@triton.jit
def channel_attention(
    sums: tl.tensor,
    squeeze_bias: tl.tensor,
    excite: tl.tensor,
    excite_bias: tl.tensor,
    SUMS: tl.constexpr,
    POSITIONS: tl.constexpr,
) -> tl.tensor:
    """Every program repeats this, which costs less than a launch of its own."""
    unit = tl.arange(0, 2)
    total = tl.full((512, 2), 0, tl.float32)
    for first in range(0, SUMS, 512):
        tile = first + tl.arange(0, 512)[:, None]
        total += tl.load(sums + tile * 2 + unit[None, :], tile < SUMS, other=0.0)
    squeezed = tl.maximum(tl.sum(total, 0) / POSITIONS + tl.load(squeeze_bias + unit), 0)
    one, other = squeezed.split()
    return tl.sigmoid(one * row(excite, 32) + other * row(excite + 32, 32) + row(excite_bias, 32))


@triton.jit
def transpose_runs(x: tl.tensor) -> tl.tensor:
    """Swaps samples and channels in each run of 32 samples."""
    return x.reshape(x.shape[0] // 32, 32, 32).permute(0, 2, 1).reshape(x.shape[0], 32)


@triton.jit
def gate(
    g: tl.tensor,
    grown: tl.tensor,
    sums: tl.tensor,
    f: tl.tensor,
    squeeze_bias: tl.tensor,
    dense_in: tl.tensor,
    dense_in_bias: tl.tensor,
    fuse: tl.tensor,
    fuse_bias: tl.tensor,
    excite: tl.tensor,
    excite_bias: tl.tensor,
    mlp_in: tl.tensor,
    mlp_in_bias: tl.tensor,
    mlp_out: tl.tensor,
    mlp_out_bias: tl.tensor,
    linear_in: tl.tensor,  # None for the gate on channels, where it is folded into mlp_in
    linear_in_bias: tl.tensor,
    SUMS: tl.constexpr,
    POSITIONS: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    window, place = tl.program_id(1), tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    at = (window * POSITIONS + place) * 32 + tl.arange(0, 32)[None, :]
    x = tl.load(g + at)
    more = tl.load(grown + window * POSITIONS * 32 + grown_at(place, 32, POSITIONS))

    attention = channel_attention(
        sums + window * SUMS * 2, squeeze_bias, excite, excite_bias, SUMS, POSITIONS
    )
    dense_path = times(x, dense_in, None, 32, 32) + row(dense_in_bias, 32)
    dense_path = times(dense_path, fuse, times(more, fuse + 32 * 32, None, 32, 32), 32, 32)
    dense_path = (dense_path + row(fuse_bias, 32)) * attention

    if linear_in is not None:
        x = transpose_runs(
            (times(x, linear_in, None, 32, 32) + row(linear_in_bias, 32)).to(x.dtype)
        )
    linear_path = row(mlp_out_bias, 32).broadcast_to(TILE, 32)
    for first in range(0, 64, STEP):
        hidden = gelu(times(x, mlp_in + first, None, STEP, 64) + row(mlp_in_bias + first, STEP))
        linear_path = times(hidden, mlp_out + first * 32, linear_path, 32, 32)
    linear_path = gelu(linear_path) if linear_in is None else transpose_runs(linear_path)
    tl.store(f + at, tl.load(f + at) + dense_path * linear_path)


class GateWeights(NamedTuple):
    squeeze: Linear
    dense_in: Linear
    fuse: Linear
    excite: Linear
    mlp_in: Linear
    mlp_out: Linear


def gate_launch(
    g: Tensor, grown: Tensor, sums: Tensor, f: Tensor, unit: GateWeights, linear_in: Linear | None
) -> Launch:
    tiles, positions = tiles_for("gate", g), g.shape[1] * g.shape[2]
    tile = math.gcd(tiles.size, positions)
    weights = [tensor for layer in (*unit[1:], linear_in or (None, None)) for tensor in layer]
    arguments = (g, grown, sums, f, unit.squeeze.bias, *weights)
    sizes = {"SUMS": sums.shape[1], "POSITIONS": positions, "TILE": tile, "STEP": tiles.step}
    return Launch(gate, (positions // tile, len(g)), arguments, sizes, tiles, joins=True)
