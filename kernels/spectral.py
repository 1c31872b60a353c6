"""Spectral gating, irfft2(GELU(rfft2(x) · W1) · W2), with every DFT a matmul on tensor cores.

A window that fits on chip takes one launch. A larger one takes three: the DFT along time, all that
is local to a time bin, and the inverse DFT.
"""

import functools
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import triton
from shmfast.kernels.bins import gate_bins, gate_window
from shmfast.kernels.launch import Launch, check_operands, run_all
from shmfast.kernels.tiles import SHORTEST_SIDE, Tiles, tiles_for
from shmfast.kernels.time_dft import factors, inverse_time_dft, time_dft
from torch import Tensor

from shmfast.networks.architecture import FftNorm, forward_divisor
from shmfast.networks.fourier import turns
from shmfast.networks.reference import ops


class SpectralPlan:
    """The tiles and DFT tables for maps of (rows, samples, channels) cut into windows."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        window: tuple[int, int],
        dtype: torch.dtype,
        device: torch.device,
        norm: FftNorm = "backward",
    ) -> None:
        (rows, samples, channels), (height, width) = shape, window
        self._dtype, self._device, self._channels = dtype, device, channels
        self._map = {"ROWS": rows, "SAMPLES": samples, "HEIGHT": height, "CHANNELS": channels}
        # Of the windows as if they lay side by side.
        self._rows, self._across = triton.cdiv(rows, height) * height, triton.cdiv(samples, width)
        self._bins = self._across * (width // 2 + 1)

        # Short windows are stacked, under a block-diagonal DFT, to fill a matmul's side.
        bands = range(height, max(height, SHORTEST_SIDE) + 1, height)
        self._band = band = max(n for n in bands if self._rows % n == 0)
        tall, long = (max(SHORTEST_SIDE, triton.next_power_of_2(n)) for n in (band, width))
        stacked = np.kron(np.eye(band // height), turns(height, height, height))
        self._sensors, self._tall = self._table(stacked, tall, tall), tall
        gain = (height * width) ** 0.75 / forward_divisor(norm, window)
        self._sizes = {"HEIGHT": height, "GAIN": gain, "CHANNELS": channels}
        self._sizes |= {"BAND": band, "H": tall}

        # In float32, even the smallest window overflows an RTX 4090's shared memory.
        self._on_chip = dtype == torch.float16 and tall * long * channels <= 16384
        if self._on_chip:
            self._time = [self._table(turns(width, width, width), long, long)]
            self._time_sizes = {"LENGTH": width, "T": long}
            return
        self._time_sizes = sizes = factors(width)
        fine, coarse, j, p, q = (sizes[name] for name in ("FINE", "COARSE", "J", "P", "Q"))
        padded = triton.cdiv(fine, j) * j
        self._time = [
            self._table(turns(coarse, coarse, coarse), p, p),
            self._table(turns(fine, coarse, width), padded, p, torch.float32),
            self._table(turns(fine // 2, fine, fine), q, padded),
        ]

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
        return 0 if self._on_chip else batch * self._rows * self._bins * 2 * self._channels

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

        w1 and w2 are (real and imaginary, in, out), without either transform's share of the 1/N.
        """
        bands, gating = len(x) * self._rows // self._band, (self._sensors, w1, w2)
        if self._on_chip:
            arguments = (x, out, skip, *self._time, *gating)
            sizes = self._map | self._sizes | self._time_sizes | {"ADD": add}
            tiles = Tiles(size=0, step=0, warps=8, stages=1)
            return [Launch(gate_window, (bands * self._across,), arguments, sizes, tiles)]

        tiles = tiles_for("gate_bins", x)
        step = min(self._tall, tiles.step)
        together = max(1, tiles.size // (step * self._channels))
        if self._tall > 32:
            tiles, together = tiles._replace(warps=8), 1
        sizes = {"BINS": self._bins, "TOGETHER": together, "STEP": step}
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
        tall, wide = max(sizes["J"], sizes["Q"]), sizes["P"]
        values = max(512, tall * wide * (2 if max(tall, wide) > 32 else 1))
        group = min(self._channels, max(1, tiles.size // values))
        if values > tiles.size:  # one channel is more than the tiles were chosen for
            tiles = tiles._replace(warps=max(8, tiles.warps))
        grid = (len(x) * self._rows * self._across * self._channels // group,)
        sizes = self._map | sizes | {"GROUP": group, **constants}
        return Launch(kernel, grid, (*arguments, *self._time), sizes, tiles)


_cached_plan = functools.lru_cache(maxsize=16)(SpectralPlan)


def spectral_gate(
    x: Tensor, w1: Tensor, w2: Tensor, window: tuple[int, int] | None = None
) -> Tensor:
    """irfft2(GELU(rfft2(x) · w1) · w2) on each window of x, (batch, channels, rows, samples).

    w1 and w2 are complex (in, out), for 16 or 32 channels. GELU acts on the real and imaginary
    parts separately. A window defaults to the whole map. It has up to 128 rows, and 8 to 4,096
    samples, an even number with no prime factor above 5. Where windows do not divide an axis, the
    last lies flush with its end. A channels-last x is used without a copy.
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
    if not (1 <= height <= 128 and 8 <= width <= 4096 and width % 2 == 0 and 30**12 % width == 0):
        raise ValueError(
            "a window is 1 to 128 rows by 8 to 4,096 samples, an even number with no prime factor "
            f"above 5, not {height} x {width}"
        )
    if height > rows or width > samples:
        raise ValueError(
            f"a window of {height} x {width} is larger than the map, {rows} x {samples}"
        )

    last = x.permute(0, 2, 3, 1).contiguous()
    out = torch.empty_like(last)
    if x.numel():
        plan = _cached_plan((rows, samples, channels), (height, width), x.dtype, x.device)
        if plan.spectrum_size(batch) >= 2**31:
            raise ValueError("the windows overlap too much for so large a tensor; split the batch")
        w1, w2 = (torch.stack([w.real, w.imag]).to(x.dtype).contiguous() for w in (w1, w2))
        run_all(plan.launches(last, out, x.new_empty(plan.spectrum_size(batch)), w1, w2), x.device)
    return out.permute(0, 3, 1, 2)


def spectral_gate_reference(
    x: Tensor, w1: Tensor, w2: Tensor, window: tuple[int, int] | None = None
) -> Tensor:
    """`spectral_gate` in plain, differentiable PyTorch, for float32 or float64."""
    return ops.spectral_gate(x, w1, w2, window or (x.shape[2], x.shape[3]))
