"""A dense layer: BatchNorm, LeakyReLU and a 3x3 convolution that appends 8 channels."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import dot, leaky_relu, neighbour
from shmfast.kernels.ends import MAP_TILE
from shmfast.kernels.launch import Affine, Launch, Linear
from torch import Tensor


@triton.jit
def dense_layer(
    dense: tl.tensor,
    sums: tl.tensor,  # None but in the last layer
    scale: tl.tensor,
    shift: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    INPUTS: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    channel, output = tl.arange(0, PADDED), tl.arange(0, 16)[None, :]  # a matmul is 16 wide or more
    used = (channel < INPUTS)[None, :]
    scales = tl.load(scale + channel[None, :], used, other=0.0)
    shifts = tl.load(shift + channel[None, :], used, other=0.0)
    total = tl.load(bias + output, output < 8, other=0.0).broadcast_to(TILE, 16)
    for n in range(9):
        at, exists = neighbour(place, n // 3 - 1, n % 3 - 1, ROWS, SAMPLES)
        near = tl.load(dense + at * 64 + channel[None, :], exists & used, other=0.0)
        active = tl.where(exists, leaky_relu(near.to(tl.float32) * scales + shifts), 0)
        in_tap = (channel[:, None] < INPUTS) & (output < 8)
        tap = tl.load(taps + (n * INPUTS + channel[:, None]) * 8 + output, in_tap, other=0.0)
        total = dot(active, tap, total, tap.dtype)
    tl.store(dense + place * 64 + INPUTS + output, total, output < 8)

    if sums is not None:
        earlier = tl.load(dense + place * 64 + channel[None, :], used, other=0.0).to(tl.float32)
        own = sums + tl.program_id(0) * 64
        tl.store(own + channel[None, :], tl.sum(earlier, 0)[None, :], used)
        tl.store(own + INPUTS + output, tl.sum(total, 0)[None, :], output < 8)


def dense_launch(dense: Tensor, norm: Affine, conv: Linear, sums: Tensor | None = None) -> Launch:
    """`sums`, (batch, tiles, 64), receives each tile's sum of every channel."""
    (batch, rows, samples, _), inputs = dense.shape, len(norm.scale)
    sizes = {"INPUTS": inputs, "PADDED": triton.next_power_of_2(inputs)}
    sizes |= {"ROWS": rows, "SAMPLES": samples, "TILE": MAP_TILE}
    grid = (batch * rows * samples // MAP_TILE,)
    return Launch(
        dense_layer,
        grid,
        (dense, sums, *norm, *conv),
        sizes,
        warps=8,
        stages=4 // dense.element_size(),
    )
