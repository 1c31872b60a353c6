"""A linear layer on rows whose inputs fit one tile."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import row, times
from shmfast.kernels.launch import Launch, Linear
from torch import Tensor

ROW_TILE = 64


@triton.jit
def store_linear(
    x: tl.tensor,
    out: tl.tensor,  # (rows, 1): where each row's outputs start
    wanted: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    OUTPUTS: tl.constexpr,
) -> None:
    STEP: tl.constexpr = 32
    for first in range(0, OUTPUTS, STEP):
        part = times(x, weight + first, None, STEP, OUTPUTS) + row(bias + first, STEP)
        tl.store(out + first + tl.arange(0, STEP)[None, :], part, wanted)


@triton.jit(do_not_specialize=["count"])
def linear(
    x: tl.tensor,
    out: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    count: tl.int32,
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    PITCH: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    tile = tl.load(x + place * INPUTS + tl.arange(0, INPUTS)[None, :], place < count, other=0.0)
    store_linear(tile, out + place * PITCH, place < count, weight, bias, OUTPUTS)


def linear_launch(x: Tensor, out: Tensor, layer: Linear) -> Launch:
    """Fills the first features of each row of `out`."""
    (inputs, outputs), count = layer.weight.shape, x.shape[:-1].numel()
    sizes = {"INPUTS": inputs, "OUTPUTS": outputs, "PITCH": out.shape[-1], "TILE": ROW_TILE}
    return Launch(linear, (triton.cdiv(count, ROW_TILE),), (x, out, *layer, count), sizes)
