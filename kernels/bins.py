"""All of spectral gating that is local to a time bin: the DFT along sensors, the gate, and back.

Spectra are stored scaled down, so that float16 holds them. GELU sees the true value, which is
GAIN times larger, in float32.
"""

import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, dot, gelu
from shmfast.kernels.time_dft import complex_dot, complex_tile
from shmfast.kernels.windows import in_map, store_gated


@triton.jit
def gate_frequencies(
    re: tl.tensor,  # (frequencies, bins x channels), fresh from the DFT along sensors
    im: tl.tensor,
    w1: tl.tensor,
    w2: tl.tensor,
    HEIGHT: tl.constexpr,
    GAIN: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> "tuple[tl.tensor, tl.tensor]":
    """GELU(z · w1) · w2, with the scales of both DFTs along sensors."""
    DTYPE: tl.constexpr = w1.dtype.element_ty
    TALL: tl.constexpr = re.shape[0] * re.shape[1] // CHANNELS
    square = tl.arange(0, CHANNELS)[:, None] * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    z_re = (re * HEIGHT**-0.75).to(DTYPE).reshape(TALL, CHANNELS)
    z_im = (im * HEIGHT**-0.75).to(DTYPE).reshape(TALL, CHANNELS)

    by_re, by_im = complex_tile(w1, square, CHANNELS * CHANNELS)
    z_re, z_im = complex_dot(z_re, z_im, by_re, by_im, DTYPE)
    z_re, z_im = gelu(z_re * GAIN) * (1 / GAIN), gelu(z_im * GAIN) * (1 / GAIN)
    by_re, by_im = complex_tile(w2, square, CHANNELS * CHANNELS)
    z_re, z_im = complex_dot(z_re, z_im, by_re, by_im, DTYPE)
    z_re, z_im = (z_re * HEIGHT**-0.25).to(DTYPE), (z_im * HEIGHT**-0.25).to(DTYPE)
    return z_re.reshape(re.shape), z_im.reshape(re.shape)


@triton.jit
def gate_bins(
    spectrum: tl.tensor,
    sensors: tl.tensor,
    w1: tl.tensor,
    w2: tl.tensor,
    HEIGHT: tl.constexpr,
    GAIN: tl.constexpr,
    CHANNELS: tl.constexpr,
    STEP: tl.constexpr,  # rows at a time, which bounds registers and shared memory
    BAND: tl.constexpr,  # rows in one program: one window's, or several short windows'
    H: tl.constexpr,  # BAND, padded
    BINS: tl.constexpr,  # in one row of the map
    TOGETHER: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    DTYPE: tl.constexpr = w1.dtype.element_ty
    TILES: tl.constexpr = (BINS + TOGETHER - 1) // TOGETHER
    WIDE: tl.constexpr = TOGETHER * CHANNELS
    sensor, step, pair = tl.arange(0, H)[:, None], tl.arange(0, STEP), tl.arange(0, WIDE)[None, :]
    band, k = tl.program_id(0) // TILES, tl.program_id(0) % TILES * TOGETHER + pair // CHANNELS
    top = spectrum + (band * BAND * BINS + k) * (2 * CHANNELS) + pair % CHANNELS

    out_re, out_im = tl.full((H, WIDE), 0, tl.float32), tl.full((H, WIDE), 0, tl.float32)
    # Hoisting the weights out of this loop would hold them on chip throughout.
    for frequency in tl.range(0, BAND, STEP, disable_licm=True):
        re, im = tl.full((STEP, WIDE), 0, tl.float32), tl.full((STEP, WIDE), 0, tl.float32)
        for first in range(0, BAND, STEP):
            rows = first + step[:, None]
            part, there = top + rows * (BINS * 2 * CHANNELS), (rows < BAND) & (k < BINS)
            z_re, z_im = tl.load(part, there, other=0.0), tl.load(part + CHANNELS, there, other=0.0)
            tile = (frequency + step[:, None]) * H + first + step[None, :]
            by_re, by_im = complex_tile(sensors, tile, H * H)
            z_re, z_im = complex_dot(by_re, by_im, z_re, z_im, DTYPE)
            re, im = re + z_re, im + z_im
        re, im = gate_frequencies(re, im, w1, w2, HEIGHT, GAIN, CHANNELS)
        back_re, back_im = complex_tile(sensors, sensor * H + frequency + step[None, :], H * H)
        re, im = complex_dot(back_re, -back_im, re, im, DTYPE)
        out_re, out_im = out_re + re, out_im + im

    tl.debug_barrier()  # every warp has read the bins that are now overwritten
    at, exists = top + sensor * (BINS * 2 * CHANNELS), (sensor < BAND) & (k < BINS)
    tl.store(at, out_re, exists)
    tl.store(at + CHANNELS, out_im, exists)


@triton.jit
def gate_window(
    x: tl.tensor,
    out: tl.tensor,
    skip: tl.tensor,
    direct: tl.tensor,  # (2, k, t)
    sensors: tl.tensor,
    w1: tl.tensor,
    w2: tl.tensor,
    ROWS: tl.constexpr,
    SAMPLES: tl.constexpr,
    HEIGHT: tl.constexpr,
    LENGTH: tl.constexpr,  # a window's samples
    T: tl.constexpr,  # LENGTH, padded
    GAIN: tl.constexpr,
    CHANNELS: tl.constexpr,
    BAND: tl.constexpr,
    H: tl.constexpr,
    ADD: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    """The whole of spectral gating, for windows that fit on chip."""
    begin(EARLY)
    DTYPE: tl.constexpr = w1.dtype.element_ty
    ACROSS: tl.constexpr = (SAMPLES + LENGTH - 1) // LENGTH
    t, pair = tl.arange(0, T), tl.arange(0, H * CHANNELS)[None, :]
    sensor, channel = pair // CHANNELS, pair % CHANNELS
    band, window = tl.program_id(0) // ACROSS, tl.program_id(0) % ACROSS
    place = ((band * BAND + sensor) * ACROSS + window) * LENGTH + t[:, None]
    place, kept = in_map(place, ROWS, SAMPLES, HEIGHT, LENGTH)
    at, exists = place * CHANNELS + channel, (sensor < BAND) & (t[:, None] < LENGTH)
    samples = tl.load(x + at, exists, other=0.0)

    gated = tl.full((T, H * CHANNELS), 0, tl.float32)
    # Eight bins at a time: their real and imaginary parts fill one side of a matmul.
    for first in range(0, LENGTH // 2 + 1, 8):
        k, part = first + tl.arange(0, 16) // 2, tl.arange(0, 16) % 2
        basis = (part * T + k) * T
        z = dot(tl.load(direct + basis[:, None] + t[None, :]), samples, None, DTYPE)
        z = (z * LENGTH**-0.75).to(DTYPE).reshape(8, 2, H, CHANNELS).permute(2, 0, 3, 1)
        re, im = z.reshape(H, 8 * CHANNELS, 2).split()
        by_re, by_im = complex_tile(
            sensors, tl.arange(0, H)[:, None] * H + tl.arange(0, H)[None, :], H * H
        )
        re, im = complex_dot(by_re, by_im, re, im, DTYPE)
        re, im = gate_frequencies(re, im, w1, w2, HEIGHT, GAIN, CHANNELS)
        re, im = complex_dot(by_re, -by_im, re, im, DTYPE)
        z = tl.join(re.to(DTYPE), im.to(DTYPE)).reshape(H, 8, CHANNELS, 2).permute(1, 3, 0, 2)
        # A bin stands for its negative too, but for zero and Nyquist. Later ones count for none.
        counts = (k <= LENGTH // 2).to(DTYPE) + ((k > 0) & (k < LENGTH // 2)).to(DTYPE)
        inverse = tl.load(direct + basis[None, :] + t[:, None]) * counts[None, :]
        gated = dot(inverse, z.reshape(16, H * CHANNELS), gated, DTYPE)
    store_gated(gated * LENGTH**-0.25, x, out, skip, at, exists & kept, channel, ADD)
