"""A dense layer: BatchNorm, LeakyReLU and a 3x3 convolution that appends 8 channels.

The block's first 32 channels are a linear map of g, which is cheaper to repeat than to store. The
others are `grown`, (batch, layer, positions, 8). One matmul for each row of taps gives what every
position adds to its left neighbour, itself and its right neighbour, so the input is loaded and
activated three times and not nine. A tile's two end positions are there only as neighbours.
"""

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, dot, leaky_relu, row, times
from shmfast.kernels.launch import Affine, Launch, Linear
from shmfast.kernels.tiles import tiles_for
from torch import Tensor


@triton.jit
def grown_at(place: tl.tensor, CHANNELS: tl.constexpr, POSITIONS: tl.constexpr) -> tl.tensor:
    channel = tl.arange(0, CHANNELS)[None, :]
    return (channel // 8 * POSITIONS + place) * 8 + channel % 8


@triton.jit
def add_taps(
    total: tl.tensor,
    x: tl.tensor,
    x_bias: tl.tensor,  # not yet added, since it is cheaper to add to the shift
    exists: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    taps: tl.tensor,
    USED: tl.constexpr,  # of x's channels
    INPUTS: tl.constexpr,
) -> tl.tensor:
    channel, output = tl.arange(0, x.shape[1]), tl.arange(0, 32)[None, :]
    scales = tl.load(scale + channel[None, :], channel[None, :] < USED, other=0.0)
    shifts = tl.load(shift + channel[None, :], channel[None, :] < USED, other=0.0)
    active = leaky_relu(x * scales + (x_bias * scales + shifts), exists)
    at = (output // 8 * INPUTS + channel[:, None]) * 8 + output % 8
    three = tl.load(taps + at, (channel[:, None] < USED) & (output < 24), other=0.0)
    return dot(active, three, total, three.dtype)


@triton.jit
def squeezed_sum(x: tl.tensor, own: tl.tensor, weight: tl.tensor, USED: tl.constexpr) -> tl.tensor:
    channel = tl.arange(0, x.shape[1])[:, None]
    weights = tl.load(weight + channel * 2 + tl.arange(0, 2)[None, :], channel < USED, other=0.0)
    return tl.sum(tl.sum(tl.where(own, x, 0), 0)[:, None] * weights, 0)


@triton.jit
def dense_layer(
    g: tl.tensor,
    grown: tl.tensor,
    dense_in: tl.tensor,
    dense_in_bias: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    sums: tl.tensor,  # this and the next are None but in the last layer
    squeeze: tl.tensor,
    GROWN: tl.constexpr,
    PADDED: tl.constexpr,
    POSITIONS: tl.constexpr,
    SAMPLES: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,  # rows of taps at a time: all three are faster, where the registers allow
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    INPUTS: tl.constexpr = 32 + GROWN
    g += tl.program_id(1) * POSITIONS * 32
    grown += tl.program_id(1) * POSITIONS * 32
    slot, channel = tl.arange(0, TILE)[:, None], tl.arange(0, 32)[None, :]
    place = tl.program_id(0) * (TILE - 2) + slot - 1
    own = (slot > 0) & (slot < TILE - 1) & (place < POSITIONS)
    was_grown = tl.arange(0, PADDED)[None, :] < GROWN

    total, squeezed = tl.full((TILE, 32), 0, tl.float32), tl.full((2,), 0, tl.float32)
    for first in tl.range(0, 3, STEP, disable_licm=True):
        for n in tl.static_range(STEP):
            down = first + n
            at = place + (down - 1) * SAMPLES
            exists = (at >= 0) & (at < POSITIONS)
            row_taps = taps + down * 3 * INPUTS * 8
            x = tl.load(g + at * 32 + channel, exists, other=0.0)
            x, x_bias = times(x, dense_in, None, 32, 32), row(dense_in_bias, 32)
            total = add_taps(total, x, x_bias, exists, scale, shift, row_taps, 32, INPUTS)
            if sums is not None and down == 1:
                squeezed += squeezed_sum(x + x_bias, own, squeeze, 32)
            if GROWN > 0:
                more = tl.load(
                    grown + grown_at(at, PADDED, POSITIONS), exists & was_grown, other=0.0
                )
                more = more.to(tl.float32)
                total = add_taps(
                    total,
                    more,
                    0.0,
                    exists,
                    scale + 32,
                    shift + 32,
                    row_taps + 32 * 8,
                    GROWN,
                    INPUTS,
                )
                if sums is not None and down == 1:
                    squeezed += squeezed_sum(more, own, squeeze + 32 * 2, GROWN)

    right = channel // 8 - 1
    column = (place + SAMPLES) % SAMPLES + right
    shifted = tl.gather(total, (slot + right + TILE) % TILE, 0)
    shifted = tl.where((column >= 0) & (column < SAMPLES), shifted, 0)
    new = tl.sum(shifted.reshape(TILE, 4, 8), 1) + row(bias, 8)
    tl.store(grown + GROWN * POSITIONS + grown_at(place, 8, POSITIONS), new, own)
    if sums is not None:
        squeezed += squeezed_sum(new, own, squeeze + INPUTS * 2, 8)
        program = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
        tl.store(sums + program * 2 + tl.arange(0, 2), squeezed)


def dense_tile_count(g: Tensor) -> int:
    """In one window."""
    return triton.cdiv(g.shape[1] * g.shape[2], tiles_for("dense_layer", g).size - 2)


def dense_launch(
    g: Tensor,
    grown: Tensor,
    dense_in: Linear,
    norm: Affine,
    conv: Linear,
    finish: tuple[Tensor, Linear] | None = None,
) -> Launch:
    """With `finish`, its tensor of (batch, tiles, 2) receives each tile's sum of all 64 channels,
    times that layer's weight."""
    (batch, rows, samples, _), earlier = g.shape, len(norm.scale) - 32
    tiles = tiles_for("dense_layer", g)
    sizes = {"GROWN": earlier, "PADDED": max(16, triton.next_power_of_2(earlier))}
    sizes |= {
        "POSITIONS": rows * samples,
        "SAMPLES": samples,
        "TILE": tiles.size,
        "STEP": tiles.step,
    }
    last = (finish[0], finish[1].weight) if finish else (None, None)
    arguments = (g, grown, *dense_in, *norm, *conv, *last)
    return Launch(dense_layer, (dense_tile_count(g), batch), arguments, sizes, tiles)
