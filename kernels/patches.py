"""From a map to tokens and back. A patch is 4 samples x 32 channels in each of two rows."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, places, row
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.tokens import add_to_tokens, from_tokens, normalise, store_tokens, token_launch
from torch import Tensor


@triton.jit
def patch_part(
    place: tl.tensor, first: tl.tensor, COLUMNS: tl.constexpr, STEP: tl.constexpr
) -> tl.tensor:
    """Where STEP of each token's 256 patch values, from `first` on, lie in the map."""
    map_row, along = place // COLUMNS * 2 + first // 128, first - first // 128 * 128
    return (map_row * COLUMNS + place % COLUMNS) * 128 + along + tl.arange(0, STEP)[None, :]


@triton.jit(do_not_specialize=["count"])
def patch_in(
    f: tl.tensor,
    tokens: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    count: tl.int32,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
    STEP: tl.constexpr,
    RAGGED: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    place, wanted = places(count, TILE, RAGGED)
    low, high = row(bias, 64).broadcast_to(TILE, 64), row(bias + 64, 32).broadcast_to(TILE, 32)
    for first in range(0, 256, STEP):
        part = tl.load(f + patch_part(place, first, COLUMNS, STEP))
        low, high = add_to_tokens(low, high, part, weight + first * 96)
    store_tokens(tokens, place, wanted, low, high)


@triton.jit
def patch_out(
    low: tl.tensor,
    high: tl.tensor,
    g: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    place: tl.tensor,
    wanted: tl.tensor,
    COLUMNS: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """Adds to g. The last layer ends with this, on tokens that are still in registers."""
    low, high = normalise(low, high)
    for first in range(0, 256, STEP):
        at = g + patch_part(place, first, COLUMNS, STEP)
        so_far = tl.load(at)
        part = from_tokens(low, high, weight + first, bias + first, STEP, 256)
        tl.store(at, so_far + part, wanted)


def patch_in_launch(f: Tensor, tokens: Tensor, layer: Linear) -> Launch:
    return token_launch(patch_in, tokens, f, tokens, *layer)
