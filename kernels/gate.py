"""The end of the gated unit: channel attention, then f += the dense path x the linear path."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import gelu, row, times
from shmfast.kernels.ends import MAP_TILE
from shmfast.kernels.launch import Launch, Linear
from torch import Tensor


@triton.jit
def channel_attention(
    sums: tl.tensor,
    attention: tl.tensor,
    squeeze: tl.tensor,
    squeeze_bias: tl.tensor,
    excite: tl.tensor,
    excite_bias: tl.tensor,
    TILES: tl.constexpr,
    POSITIONS: tl.constexpr,
) -> None:
    window, channel, unit = tl.program_id(0), tl.arange(0, 64), tl.arange(0, 2)
    total = tl.full((64, 64), 0, tl.float32)
    for first in range(0, TILES, 64):
        tile = first + tl.arange(0, 64)[:, None]
        total += tl.load(
            sums + (window * TILES + tile) * 64 + channel[None, :], tile < TILES, other=0.0
        )
    means = tl.sum(total, 0)[:, None] / POSITIONS
    squeezed = tl.sum(means * tl.load(squeeze + channel[:, None] * 2 + unit[None, :]), 0)
    squeezed = tl.maximum(squeezed + tl.load(squeeze_bias + unit), 0)[:, None]
    output = tl.arange(0, 32)[None, :]
    excited = tl.sum(squeezed * tl.load(excite + unit[:, None] * 32 + output), 0)[None, :]
    tl.store(attention + window * 32 + output, tl.sigmoid(excited + row(excite_bias, 32)))


@triton.jit
def transpose_runs(x: tl.tensor) -> tl.tensor:
    """Swaps samples and channels in each run of 32 samples."""
    return x.reshape(x.shape[0] // 32, 32, 32).permute(0, 2, 1).reshape(x.shape[0], 32)


@triton.jit
def gate(
    g: tl.tensor,
    dense: tl.tensor,
    attention: tl.tensor,
    f: tl.tensor,
    fuse: tl.tensor,
    fuse_bias: tl.tensor,
    linear_in: tl.tensor,  # None for the gate on channels, where it is folded into mlp_in
    linear_in_bias: tl.tensor,
    mlp_in: tl.tensor,
    mlp_in_bias: tl.tensor,
    mlp_out: tl.tensor,
    mlp_out_bias: tl.tensor,
    POSITIONS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    first = tl.program_id(0) * TILE
    place = first + tl.arange(0, TILE)[:, None]
    at = place * 32 + tl.arange(0, 32)[None, :]

    x = tl.load(g + at)
    if linear_in is not None:
        x = transpose_runs(
            (times(x, linear_in, None, 32, 32) + row(linear_in_bias, 32)).to(x.dtype)
        )
    hidden = gelu(times(x, mlp_in, None, 64, 64) + row(mlp_in_bias, 64))
    linear_path = times(hidden, mlp_out, None, 32, 32) + row(mlp_out_bias, 32)
    linear_path = gelu(linear_path) if linear_in is None else transpose_runs(linear_path)

    grown = tl.load(dense + place * 64 + tl.arange(0, 64)[None, :])
    dense_path = times(grown, fuse, None, 32, 32) + row(fuse_bias, 32)
    dense_path *= row(attention + first // POSITIONS * 32, 32)
    tl.store(f + at, tl.load(f + at).to(tl.float32) + dense_path * linear_path)


def channel_attention_launch(
    sums: Tensor, attention: Tensor, squeeze: Linear, excite: Linear
) -> Launch:
    batch, tiles, _ = sums.shape
    sizes = {"TILES": tiles, "POSITIONS": tiles * MAP_TILE}
    return Launch(channel_attention, (batch,), (sums, attention, *squeeze, *excite), sizes)


def gate_launch(
    g: Tensor,
    dense: Tensor,
    attention: Tensor,
    f: Tensor,
    fuse: Linear,
    linear_in: Linear | None,
    mlp_in: Linear,
    mlp_out: Linear,
) -> Launch:
    batch, rows, samples, _ = g.shape
    tile = MAP_TILE // 2
    arguments = (g, dense, attention, f, *fuse, *(linear_in or (None, None)), *mlp_in, *mlp_out)
    sizes = {"POSITIONS": rows * samples, "TILE": tile}
    return Launch(gate, (batch * rows * samples // tile,), arguments, sizes)
