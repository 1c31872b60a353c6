"""From a map to tokens and back. A patch is 4 samples x 32 channels in each of two rows."""

import triton
import triton.language as tl
from shmfast.kernels.blocks import row
from shmfast.kernels.launch import Launch, Linear
from shmfast.kernels.tokens import TOKEN_TILE, add_to_tokens, from_tokens, normalise, store_tokens
from torch import Tensor


@triton.jit
def patch_part(place: tl.tensor, first: tl.tensor, COLUMNS: tl.constexpr) -> tl.tensor:
    """Where 64 of each token's 256 patch values, from `first` on, lie in the map."""
    map_row = place // COLUMNS * 2 + first // 128
    return (map_row * COLUMNS + place % COLUMNS) * 128 + first % 128 + tl.arange(0, 64)[None, :]


@triton.jit
def patch_in(
    f: tl.tensor,
    tokens: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    COLUMNS: tl.constexpr,
    TILE: tl.constexpr,
) -> None:
    place = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    low, high = row(bias, 64).broadcast_to(TILE, 64), row(bias + 64, 32).broadcast_to(TILE, 32)
    for first in range(0, 256, 64):
        part = tl.load(f + patch_part(place, first, COLUMNS))
        low, high = add_to_tokens(low, high, part, weight + first * 96)
    store_tokens(tokens, place, low, high)


@triton.jit
def patch_out(
    low: tl.tensor,
    high: tl.tensor,
    g: tl.tensor,
    weight: tl.tensor,
    bias: tl.tensor,
    place: tl.tensor,
    COLUMNS: tl.constexpr,
) -> None:
    """The last layer ends with this, on tokens that are still in registers."""
    low, high = normalise(low, high)
    for first in range(0, 256, 64):
        part = from_tokens(low, high, weight + first, bias + first, 64, 256)
        tl.store(g + patch_part(place, first, COLUMNS), part)


def patch_in_launch(f: Tensor, tokens: Tensor, layer: Linear) -> Launch:
    grid = (tokens.shape[:3].numel() // TOKEN_TILE,)
    return Launch(
        patch_in, grid, (f, tokens, *layer), {"COLUMNS": tokens.shape[2], "TILE": TOKEN_TILE}
    )
