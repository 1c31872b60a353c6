"""Where the FFT's windows lie in a map, and how a result goes back there.

The spectral kernels count places as if the windows lay side by side. Where they do not divide an
axis, the last really lies flush with its end, and only its part beyond the others is kept.
"""

import triton
import triton.language as tl


@triton.jit
def along_axis(
    at: tl.tensor, LENGTH: tl.constexpr, WINDOW: tl.constexpr
) -> "tuple[tl.tensor, tl.tensor]":
    """For lines of LENGTH, one after another: the true place, and whether it is kept."""
    WHOLE: tl.constexpr = LENGTH // WINDOW * WINDOW
    OVERLAP: tl.constexpr = (WINDOW - LENGTH % WINDOW) % WINDOW
    line, along = at // (LENGTH + OVERLAP), at % (LENGTH + OVERLAP)
    kept = (along < WHOLE) | (along >= WHOLE + OVERLAP)
    return line * LENGTH + tl.where(along < WHOLE, along, along - OVERLAP), kept


@triton.jit
def in_map(
    place: tl.tensor,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    HEIGHT: tl.constexpr,
    LENGTH: tl.constexpr,
) -> "tuple[tl.tensor, tl.tensor]":
    """For maps of ROWS x SAMPLES and windows of HEIGHT x LENGTH: as `along_axis`, on both axes."""
    kept = tl.full(place.shape, 1, tl.int1)
    if ROWS % HEIGHT + SAMPLES % LENGTH > 0:
        WIDE: tl.constexpr = (SAMPLES + LENGTH - 1) // LENGTH * LENGTH
        row, row_kept = along_axis(place // WIDE, ROWS, HEIGHT)
        sample, sample_kept = along_axis(place % WIDE, SAMPLES, LENGTH)
        place, kept = row * SAMPLES + sample, row_kept & sample_kept
    return place, kept


@triton.jit
def store_gated(
    gated: tl.tensor,
    x: tl.tensor,
    out: tl.tensor,
    skip: tl.tensor,
    at: tl.tensor,
    exists: tl.tensor,
    channel: tl.tensor,
    ADD: tl.constexpr,
) -> None:
    """out = gated + skip * x if there is a skip, + out if ADD."""
    if skip is not None:
        gated += tl.load(skip + channel) * tl.load(x + at, exists, other=0.0).to(tl.float32)
    if ADD:
        gated += tl.load(out + at, exists, other=0.0).to(tl.float32)
    tl.store(out + at, gated, exists)
