"""Spectral gating, irfft2(GELU(rfft2(x) · W1) · W2), with every DFT a matmul on tensor cores.

A window that fits on chip takes one launch. A larger one takes three: the DFT along time, all that
is local to a time bin, and the inverse DFT. Spectra are stored scaled down, so that float16 holds
them, and GELU sees the true value in float32.
"""

import functools
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import triton
import triton.language as tl
from shmfast.kernels.blocks import begin, dot, gelu
from shmfast.kernels.launch import Launch, check_operands, run_all
from shmfast.kernels.tiles import Tiles, tiles_for
from shmfast.kernels.time_dft import (
    complex_dot,
    complex_tile,
    inverse_time_dft,
    store_gated,
    time_dft,
)
from torch import Tensor

from shmfast.networks.fourier import turns
from shmfast.networks.reference import ops

# The shortest side of a matmul on tensor cores.
_SIDE = 16


@triton.jit
def gate_frequencies(
    re: tl.tensor,  # (frequencies, bins x channels), fresh from the DFT along sensors
    im: tl.tensor,
    w1: tl.tensor,
    w2: tl.tensor,
    HEIGHT: tl.constexpr,
    SAMPLES: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> "tuple[tl.tensor, tl.tensor]":
    """GELU(z · w1) · w2, with the scales of both DFTs along sensors."""
    DTYPE: tl.constexpr = w1.dtype.element_ty
    TALL: tl.constexpr = re.shape[0] * re.shape[1] // CHANNELS
    DIVISOR: tl.constexpr = (HEIGHT * SAMPLES) ** 0.75
    square = tl.arange(0, CHANNELS)[:, None] * CHANNELS + tl.arange(0, CHANNELS)[None, :]
    z_re = (re * HEIGHT**-0.75).to(DTYPE).reshape(TALL, CHANNELS)
    z_im = (im * HEIGHT**-0.75).to(DTYPE).reshape(TALL, CHANNELS)

    by_re, by_im = complex_tile(w1, square, CHANNELS * CHANNELS)
    z_re, z_im = complex_dot(z_re, z_im, by_re, by_im, DTYPE)
    z_re, z_im = gelu(z_re * DIVISOR) * (1 / DIVISOR), gelu(z_im * DIVISOR) * (1 / DIVISOR)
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
    SAMPLES: tl.constexpr,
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
        re, im = gate_frequencies(re, im, w1, w2, HEIGHT, SAMPLES, CHANNELS)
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
    HEIGHT: tl.constexpr,
    SAMPLES: tl.constexpr,
    CHANNELS: tl.constexpr,
    BAND: tl.constexpr,
    H: tl.constexpr,
    ACROSS: tl.constexpr,  # windows in one row of the map
    ADD: tl.constexpr,
    EARLY: tl.constexpr,
) -> None:
    begin(EARLY)
    DTYPE: tl.constexpr = w1.dtype.element_ty
    t, pair = tl.arange(0, SAMPLES), tl.arange(0, H * CHANNELS)[None, :]
    sensor, channel = pair // CHANNELS, pair % CHANNELS
    band, window = tl.program_id(0) // ACROSS, tl.program_id(0) % ACROSS
    at = (((band * BAND + sensor) * ACROSS + window) * SAMPLES + t[:, None]) * CHANNELS + channel
    samples = tl.load(x + at, sensor < BAND, other=0.0)

    gated = tl.full((SAMPLES, H * CHANNELS), 0, tl.float32)
    # Eight bins at a time: their real and imaginary parts fill one side of a matmul.
    for first in range(0, SAMPLES // 2 + 1, 8):
        k, part = first + tl.arange(0, 16) // 2, tl.arange(0, 16) % 2
        basis = (part * SAMPLES + k) * SAMPLES
        z = (
            dot(tl.load(direct + basis[:, None] + t[None, :]), samples, None, DTYPE)
            * SAMPLES**-0.75
        )
        z = z.to(DTYPE).reshape(8, 2, H, CHANNELS).permute(2, 0, 3, 1)
        re, im = z.reshape(H, 8 * CHANNELS, 2).split()
        by_re, by_im = complex_tile(
            sensors, tl.arange(0, H)[:, None] * H + tl.arange(0, H)[None, :], H * H
        )
        re, im = complex_dot(by_re, by_im, re, im, DTYPE)
        re, im = gate_frequencies(re, im, w1, w2, HEIGHT, SAMPLES, CHANNELS)
        re, im = complex_dot(by_re, -by_im, re, im, DTYPE)
        z = tl.join(re.to(DTYPE), im.to(DTYPE)).reshape(H, 8, CHANNELS, 2).permute(1, 3, 0, 2)
        # A bin stands for its negative too, but for zero and Nyquist. Later ones count for none.
        counts = (k <= SAMPLES // 2).to(DTYPE) + ((k > 0) & (k < SAMPLES // 2)).to(DTYPE)
        inverse = tl.load(direct + basis[None, :] + t[:, None]) * counts[None, :]
        gated = dot(inverse, z.reshape(16, H * CHANNELS), gated, DTYPE)
    store_gated(gated * SAMPLES**-0.25, x, out, skip, at, sensor < BAND, channel, ADD)


class SpectralPlan:
    """The tiles and DFT tables for maps of (rows, samples, channels) cut into windows."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        window: tuple[int, int],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        (rows, samples, channels), (height, width) = shape, window
        self._rows, self._across, self._dtype, self._device = rows, samples // width, dtype, device
        self._bins = self._across * (width // 2 + 1)

        # Short windows are stacked, under a block-diagonal DFT, to fill a matmul's side.
        self._band = max(n for n in range(height, max(height, _SIDE) + 1, height) if rows % n == 0)
        padded = max(_SIDE, triton.next_power_of_2(self._band))
        stacked = np.kron(np.eye(self._band // height), turns(height, height, height))
        self._sensors = self._table(stacked, padded, padded)
        self._sizes = {"HEIGHT": height, "SAMPLES": width, "CHANNELS": channels, "BAND": self._band}
        self._sizes["H"] = padded

        # In float32, even the smallest window overflows an RTX 4090's shared memory.
        self._on_chip = dtype == torch.float16 and padded * width * channels <= 16384
        if self._on_chip:
            self._time = [self._table(turns(width, width, width), width, width)]
            return
        fine = max(_SIDE, 1 << width.bit_length() // 2)
        coarse = width // fine
        p, q = max(_SIDE, coarse), max(_SIDE, fine // 2)
        self._time = [
            self._table(turns(coarse, coarse, coarse), p, p),
            self._table(turns(fine, coarse, width), fine, p, torch.float32),
            self._table(turns(fine // 2, fine, fine), q, fine),
        ]
        self._time_sizes = {"CHANNELS": channels, "FINE": fine, "COARSE": coarse, "P": p, "Q": q}

    def _table(
        self,
        values: npt.NDArray[np.complexfloating],
        rows: int,
        columns: int,
        dtype: torch.dtype | None = None,
    ) -> Tensor:
        padded = np.pad(values, [(0, rows - values.shape[0]), (0, columns - values.shape[1])])
        parts = np.stack([padded.real, padded.imag])
        return torch.tensor(parts, dtype=dtype or self._dtype, device=self._device)

    def spectrum_size(self, batch: int) -> int:
        return 0 if self._on_chip else batch * self._rows * self._bins * 2 * self._sizes["CHANNELS"]

    def launches(
        self,
        x: Tensor,
        out: Tensor,
        spectrum: Tensor,
        w1: Tensor,
        w2: Tensor,
        skip: Tensor | None = None,
        add: bool = False,
    ) -> list[Launch]:
        """out = FM(x), + skip * x if there is a skip, + out if `add`. Channels come last.

        w1 and w2 are (real and imaginary, in, out), without the inverse transform's 1/N.
        """
        bands, gating = len(x) * self._rows // self._band, (self._sensors, w1, w2)
        if self._on_chip:
            arguments = (x, out, skip, *self._time, *gating)
            sizes = self._sizes | {"ACROSS": self._across, "ADD": add}
            tiles = Tiles(size=0, step=0, warps=8, stages=1)
            return [Launch(gate_window, (bands * self._across,), arguments, sizes, tiles)]

        height, channels = self._sizes["H"], self._sizes["CHANNELS"]
        tiles = tiles_for("gate_bins", x)
        if height > 32:
            tiles = tiles._replace(warps=8)
        together = max(1, tiles.size // (height * channels))
        sizes = {"BINS": self._bins, "TOGETHER": together, "STEP": min(height, tiles.step)}
        grid = (bands * triton.cdiv(self._bins, together),)
        return [
            self._along_time(time_dft, x, (x, spectrum)),
            Launch(gate_bins, grid, (spectrum, *gating), self._sizes | sizes, tiles),
            self._along_time(inverse_time_dft, x, (spectrum, x, out, skip), ADD=add),
        ]

    def _along_time(
        self, kernel: Any, x: Tensor, arguments: tuple[Any, ...], **constants: bool
    ) -> Launch:
        tiles, sizes = tiles_for(kernel.__name__, x), self._time_sizes
        # The tables of a longer transform take more of the shared memory.
        values = max(1024, sizes["FINE"] * sizes["P"] * (2 if sizes["FINE"] > 32 else 1))
        group = min(sizes["CHANNELS"], max(1, tiles.size // values))
        grid = (len(x) * self._rows * self._across * sizes["CHANNELS"] // group,)
        sizes = sizes | {"GROUP": group, **constants}
        return Launch(kernel, grid, (*arguments, *self._time), sizes, tiles)


_cached_plan = functools.lru_cache(maxsize=16)(SpectralPlan)


def spectral_gate(
    x: Tensor, w1: Tensor, w2: Tensor, window: tuple[int, int] | None = None
) -> Tensor:
    """irfft2(GELU(rfft2(x) · w1) · w2) on each window of x, (batch, channels, rows, samples).

    w1 and w2 are complex (in, out), for 16 or 32 channels. GELU acts on the real and imaginary
    parts separately. A window is at most 128 rows by a power of two from 16 to 4,096 samples, tiles
    the map exactly, and defaults to all of it. A channels-last x is used without a copy.
    """
    check_operands(x, w1, w2)
    if x.ndim != 4 or x.shape[1] not in (16, 32):
        raise ValueError(
            f"x must be (batch, 16 or 32 channels, rows, samples), not {tuple(x.shape)}"
        )
    batch, channels, rows, samples = x.shape
    if any(w.shape != (channels, channels) or not w.is_complex() for w in (w1, w2)):
        raise ValueError(f"w1 and w2 must be complex, and ({channels}, {channels})")
    height, width = window or (rows, samples)
    if not (1 <= height <= 128 and 16 <= width <= 4096 and width.bit_count() == 1):
        raise ValueError("a window is 1 to 128 rows by a power of two from 16 to 4,096 samples")
    if rows % height or samples % width:
        raise ValueError(f"windows of {height} x {width} do not tile a map of {rows} x {samples}")

    last = x.permute(0, 2, 3, 1).contiguous()
    out = torch.empty_like(last)
    if x.numel():
        plan = _cached_plan((rows, samples, channels), (height, width), x.dtype, x.device)
        w1, w2 = (torch.stack([w.real, w.imag]).to(x.dtype).contiguous() for w in (w1, w2))
        run_all(plan.launches(last, out, x.new_empty(plan.spectrum_size(batch)), w1, w2), x.device)
    return out.permute(0, 3, 1, 2)


def spectral_gate_reference(
    x: Tensor, w1: Tensor, w2: Tensor, window: tuple[int, int] | None = None
) -> Tensor:
    """`spectral_gate` in plain, differentiable PyTorch, for float32 or float64."""
    return ops.spectral_gate(x, w1, w2, window or (x.shape[2], x.shape[3]))
