"""A block's scaled skip. Only a network without spectral gating launches it alone."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, places
from shmfast.kernels.launch import Launch
from shmfast.kernels.windows import store_gated
from torch import Tensor

_TILE = 64


@triton.jit(do_not_specialize=["count"])
def scaled_skip(
    x: tl.tensor,
    out: tl.tensor,
    skip: tl.tensor,
    count: tl.int32,
    ADD: tl.constexpr,
    TILE: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place, wanted = places(count, TILE, True)
    channel, nothing = tl.arange(0, 32)[None, :], tl.full((TILE, 32), 0, tl.float32)
    store_gated(nothing, x, out, skip, place * 32 + channel, wanted, channel, ADD)


def skip_launch(x: Tensor, out: Tensor, skip: Tensor, add: bool) -> Launch:
    """out = skip * x, + out if `add`."""
    count = x.shape[:3].numel()
    grid = (triton.cdiv(count, _TILE),)
    return Launch(scaled_skip, grid, (x, out, skip, count), {"ADD": add, "TILE": _TILE})
