"""TFGFormer's stem and head. The masked merge that follows them is in csrc/cuda."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import leaky_relu, neighbour, row
from shmfast.kernels.launch import Affine, Launch, Linear
from torch import Tensor

# The smallest map has this many positions, and every other a multiple.
MAP_TILE = 128


@triton.jit
def stem(
    x: tl.tensor,
    mask: tl.tensor,
    f: tl.tensor,
    failed: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    SENSORS: tl.constexpr,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    if tl.program_id(0) == 0:
        tl.store(failed, 0)
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    total = row(bias, 32)
    for n in tl.static_range(9):
        at, exists = neighbour(place, n // 3 - 1, n % 3 - 1, ROWS, SAMPLES)
        exists = exists & (at // SAMPLES % ROWS < SENSORS)
        sample = at - place // (ROWS * SAMPLES) * (ROWS - SENSORS) * SAMPLES
        measured = tl.load(mask + sample, exists, other=0) != 0
        total = total + tl.load(x + sample, exists & measured, other=0.0) * row(taps + n * 32, 32)
    tl.store(f + place * 32 + tl.arange(0, 32)[None, :], leaky_relu(total))


@triton.jit
def head(
    f: tl.tensor,
    x: tl.tensor,
    mask: tl.tensor,
    prediction: tl.tensor,
    failed: tl.tensor,
    scale: tl.tensor,
    shift: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    SENSORS: tl.constexpr,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    sample = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    place = sample + sample // (SENSORS * SAMPLES) * (ROWS - SENSORS) * SAMPLES
    scales, shifts = row(scale, 32), row(shift, 32)
    total = tl.full((TILE, 32), 0, tl.float32)
    for n in tl.static_range(9):
        at, exists = neighbour(place, n // 3 - 1, n % 3 - 1, ROWS, SAMPLES)
        near = tl.load(f + at * 32 + tl.arange(0, 32)[None, :], exists, other=0.0).to(tl.float32)
        total += tl.where(exists, leaky_relu(near * scales + shifts), 0) * row(taps + n * 32, 32)
    result = tl.sum(total, 1)[:, None] + tl.load(bias)
    tl.store(prediction + sample, result)

    merged = tl.where(tl.load(mask + sample) != 0, tl.load(x + sample), result)
    if tl.min((tl.abs(merged) < float("inf")).to(tl.int32)) == 0:
        tl.store(failed, 1)


def _sizes(x: Tensor, f: Tensor, tile: int) -> dict[str, int]:
    return {"SENSORS": x.shape[2], "ROWS": f.shape[1], "SAMPLES": f.shape[2], "TILE": tile}


def stem_launch(x: Tensor, mask: Tensor, f: Tensor, failed: Tensor, conv: Linear) -> Launch:
    """Also clears `failed`."""
    grid = (f.shape[:3].numel() // MAP_TILE,)
    return Launch(stem, grid, (x, mask, f, failed, *conv), _sizes(x, f, MAP_TILE))


def head_launch(
    f: Tensor,
    x: Tensor,
    mask: Tensor,
    prediction: Tensor,
    failed: Tensor,
    norm: Affine,
    conv: Linear,
) -> Launch:
    """Sets `failed` if the merged result will not be finite."""
    tile = MAP_TILE // 2  # an odd count of the shortest rows
    arguments = (f, x, mask, prediction, failed, *norm, *conv)
    return Launch(head, (x.numel() // tile,), arguments, _sizes(x, f, tile), warps=8)
