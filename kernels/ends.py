"""TFGFormer's stem and head. The masked merge that follows them is in csrc/cuda."""

from typing import Any

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, leaky_relu, neighbour, places, row
from shmfast.kernels.launch import Affine, Launch, Linear
from shmfast.kernels.tiles import tiles_for
from torch import Tensor


@triton.jit(do_not_specialize=["count"])
def stem(
    x: tl.tensor,
    mask: tl.tensor,
    f: tl.tensor,
    taps: tl.tensor,
    bias: tl.tensor,
    count: tl.int32,
    SENSORS: tl.constexpr,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    TILE: tl.constexpr,
    RAGGED: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place, wanted = places(count, TILE, RAGGED)
    total = row(bias, 32)
    for n in tl.static_range(9):
        at, exists = neighbour(place, n // 3 - 1, n % 3 - 1, ROWS, SAMPLES)
        exists = exists & (at // SAMPLES % ROWS < SENSORS)
        sample = at - place // (ROWS * SAMPLES) * (ROWS - SENSORS) * SAMPLES
        measured = tl.load(mask + sample, exists, other=0) != 0
        total = total + tl.load(x + sample, exists & measured, other=0.0) * row(taps + n * 32, 32)
    tl.store(f + place * 32 + tl.arange(0, 32)[None, :], leaky_relu(total, place >= 0), wanted)


@triton.jit(do_not_specialize=["count"])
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
    count: tl.int32,
    SENSORS: tl.constexpr,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    TILE: tl.constexpr,
    RAGGED: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    sample, wanted = places(count, TILE, RAGGED)
    place = sample + sample // (SENSORS * SAMPLES) * (ROWS - SENSORS) * SAMPLES
    scales, shifts = row(scale, 32), row(shift, 32)
    total = tl.full((TILE, 32), 0, tl.float32)
    for n in tl.static_range(9):
        at, exists = neighbour(place, n // 3 - 1, n % 3 - 1, ROWS, SAMPLES)
        near = tl.load(f + at * 32 + tl.arange(0, 32)[None, :], exists, other=0.0).to(tl.float32)
        total += leaky_relu(near * scales + shifts, exists) * row(taps + n * 32, 32)
    result = tl.sum(total, 1)[:, None] + tl.load(bias)
    tl.store(prediction + sample, result, wanted)

    merged = tl.where(tl.load(mask + sample) != 0, tl.load(x + sample), result)
    if tl.min((tl.abs(merged) < float("inf")).to(tl.int32)) == 0:
        tl.store(failed, 1)


def _launch(kernel: Any, x: Tensor, f: Tensor, count: int, *arguments: Tensor) -> Launch:
    tiles = tiles_for(kernel.__name__, f)
    sizes = {"SENSORS": x.shape[2], "ROWS": f.shape[1], "SAMPLES": f.shape[2], "TILE": tiles.size}
    sizes["RAGGED"] = count // len(x) % tiles.size > 0  # the same for every batch
    return Launch(kernel, (triton.cdiv(count, tiles.size),), (*arguments, count), sizes, tiles)


def stem_launch(x: Tensor, mask: Tensor, f: Tensor, conv: Linear) -> Launch:
    return _launch(stem, x, f, f.shape[:3].numel(), x, mask, f, *conv)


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
    return _launch(head, x, f, x.numel(), f, x, mask, prediction, failed, *norm, *conv)
