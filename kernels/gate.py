"""The end of the gated unit: channel attention, then f += the dense path x the linear path."""

from typing import NamedTuple

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, gelu, places, row, times
from shmfast.kernels.dense import grown_at
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.runs import by_channel, perceptron, runs_launches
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
    runs: tl.tensor,  # the linear path, if earlier launches had to make it
    SUMS: tl.constexpr,
    POSITIONS: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    window = tl.program_id(1)
    place, wanted = places(POSITIONS, TILE, POSITIONS % TILE > 0)
    at = (window * POSITIONS + place) * 32 + tl.arange(0, 32)[None, :]
    x = tl.load(g + at)
    if runs is not None:
        linear_path = tl.load(runs + by_channel(place, POSITIONS)).to(tl.float32)
    elif linear_in is None:
        linear_path = gelu(perceptron(x, mlp_in, mlp_in_bias, mlp_out, mlp_out_bias, STEP))
    else:
        by_time = (times(x, linear_in, None, 32, 32) + row(linear_in_bias, 32)).to(x.dtype)
        linear_path = transpose_runs(
            perceptron(transpose_runs(by_time), mlp_in, mlp_in_bias, mlp_out, mlp_out_bias, STEP)
        )

    more = tl.load(grown + window * POSITIONS * 32 + grown_at(place, 32, POSITIONS))

    attention = channel_attention(
        sums + window * SUMS * 2, squeeze_bias, excite, excite_bias, SUMS, POSITIONS
    )
    dense_path = times(x, dense_in, None, 32, 32) + row(dense_in_bias, 32)
    dense_path = times(dense_path, fuse, times(more, fuse + 32 * 32, None, 32, 32), 32, 32)
    dense_path = (dense_path + row(fuse_bias, 32)) * attention
    tl.store(f + at, tl.load(f + at) + dense_path * linear_path, wanted)


class GateWeights(NamedTuple):
    squeeze: Linear
    dense_in: Linear
    fuse: Linear
    excite: Linear
    mlp_in: Linear
    mlp_out: Linear


def gate_launches(
    g: Tensor,
    grown: Tensor,
    sums: Tensor,
    f: Tensor,
    unit: GateWeights,
    linear_in: Linear | None,
    runs: Tensor,
) -> list[Launch]:
    """`runs` is room for the linear path, (batch, channels, positions), which few sizes need."""
    tiles, positions = tiles_for("gate", g), runs.shape[2]
    before = []
    if linear_in and positions % 32:
        before = runs_launches(g, runs, linear_in, unit.mlp_in, unit.mlp_out)
    weights = [tensor for layer in (*unit[1:], linear_in or (None, None)) for tensor in layer]
    arguments = (g, grown, sums, f, unit.squeeze.bias, *weights, runs if before else None)
    sizes = {"SUMS": sums.shape[1], "POSITIONS": positions, "TILE": tiles.size, "STEP": tiles.step}
    grid = (triton.cdiv(positions, tiles.size), len(g))
    return [*before, Launch(gate, grid, arguments, sizes, tiles, joins=True)]
