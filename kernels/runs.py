"""The gated unit's linear path, where it cannot be part of the gate's own launch.

The gate on time takes runs of 32 from the map flattened as (channel, sensor, sample). Unless 32
divides the positions, runs cross from one channel into the next, so the map is written out in
that order first.
"""

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, gelu, places, row, times
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.tiles import tiles_for
from torch import Tensor


@triton.jit
def perceptron(
    x: tl.tensor,
    mlp_in: tl.tensor,
    mlp_in_bias: tl.tensor,
    mlp_out: tl.tensor,
    mlp_out_bias: tl.tensor,
    STEP: tl.constexpr,
) -> tl.tensor:
    total = row(mlp_out_bias, 32).broadcast_to(x.shape[0], 32)
    for first in range(0, 64, STEP):
        hidden = gelu(times(x, mlp_in + first, None, STEP, 64) + row(mlp_in_bias + first, STEP))
        total = times(hidden, mlp_out + first * 32, total, 32, 32)
    return total


@triton.jit
def by_channel(place: tl.tensor, POSITIONS: tl.constexpr) -> tl.tensor:
    """Where this window's channels at these places lie among the runs."""
    return (tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]) * POSITIONS + place


@triton.jit
def make_runs(
    g: tl.tensor,
    runs: tl.tensor,
    linear_in: tl.tensor,
    linear_in_bias: tl.tensor,
    POSITIONS: tl.constexpr,
    TILE: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place, wanted = places(POSITIONS, TILE, True)
    x = tl.load(g + (tl.program_id(1) * POSITIONS + place) * 32 + tl.arange(0, 32)[None, :])
    x = times(x, linear_in, None, 32, 32) + row(linear_in_bias, 32)
    tl.store(runs + by_channel(place, POSITIONS), x, wanted)


@triton.jit
def gate_runs(
    runs: tl.tensor,
    mlp_in: tl.tensor,
    mlp_in_bias: tl.tensor,
    mlp_out: tl.tensor,
    mlp_out_bias: tl.tensor,
    POSITIONS: tl.constexpr,  # as many as there are runs
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    run, wanted = places(POSITIONS, TILE, True)
    at = runs + (tl.program_id(1) * POSITIONS + run) * 32 + tl.arange(0, 32)[None, :]
    x = tl.load(at, wanted, other=0.0)
    tl.store(at, perceptron(x, mlp_in, mlp_in_bias, mlp_out, mlp_out_bias, STEP), wanted)


def runs_launches(
    g: Tensor, runs: Tensor, linear_in: Linear, mlp_in: Linear, mlp_out: Linear
) -> list[Launch]:
    """Leaves the linear path in `runs`, (batch, channels, positions)."""
    tiles, positions = tiles_for("gate", g), runs.shape[2]
    grid = (triton.cdiv(positions, tiles.size), len(g))
    sizes = {"POSITIONS": positions, "TILE": tiles.size}
    return [
        Launch(make_runs, grid, (g, runs, *linear_in), sizes, tiles),
        Launch(gate_runs, grid, (runs, *mlp_in, *mlp_out), sizes | {"STEP": tiles.step}, tiles),
    ]
