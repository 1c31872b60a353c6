"""The Fourier transforms of one window as real matrices, for hardware that prefers matmuls.

Time is factored as t = fine * i + j, and frequency as k = p + coarse * q. The coarse stage goes
from i to p, and the fine stage, one matrix for each p with its twiddles inside, from j to q. A real
signal needs only p <= coarse / 2. Those bins that land above Nyquist are conjugated, which makes
them the positive frequencies that the other p would have given.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[np.float64]


class FourierMatrices(NamedTuple):
    """Each multiplies from the left. An axis of 2 is the real and the imaginary part."""

    coarse: Array  # (p * 2, i)
    fine: Array  # (p, q * 2, 2 * j)
    sensors: Array  # (rows * 2, 2 * rows)
    sensors_inverse: Array
    fine_inverse: Array  # (p, 2 * j, q * 2)
    coarse_inverse: Array  # (i, p * 2)
    # The forward matrices give the unnormalised spectrum divided by this, and the inverse ones,
    # which include the 1/N, expect it so.
    divisor: float


def turns(
    rows: int | npt.NDArray[np.integer], columns: int, length: int
) -> npt.NDArray[np.complex128]:
    """exp(-2 pi i r c / length) for each c below `columns`, and each r in or below `rows`."""
    r = np.arange(rows) if isinstance(rows, int) else rows
    return np.exp(-2j * np.pi * (r[..., None] * np.arange(columns) % length) / length)


def real_form(matrix: npt.NDArray[np.complex128]) -> Array:
    """The real matrix that acts on stacked (real, imaginary) parts as `matrix` does."""
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


def fourier_matrices(rows: int, samples: int, fine: int) -> FourierMatrices:
    coarse = samples // fine
    p, q = np.arange(coarse // 2 + 1), np.arange(fine)

    first = turns(p, coarse, coarse)
    first_real = np.stack([first.real, first.imag], axis=1).reshape(-1, coarse)

    k = p[:, None] + coarse * q
    second = real_form(turns(k, fine, samples)).reshape(len(p), 2, fine, 2 * fine)
    second[:, 1] *= np.where(k > samples // 2, -1, 1)[:, :, None]
    # A bin stands for its negative too, unless that is also among the bins, at p = 0 or coarse / 2.
    # The imaginary parts at zero and Nyquist have no effect on a real signal, so they drop out.
    counts = np.where(2 * p % coarse == 0, 1, 2)[:, None, None]
    second_real = second.transpose(0, 2, 1, 3).reshape(len(p), 2 * fine, 2 * fine)
    by_part = real_form(turns(rows, rows, rows)).reshape(2, rows, -1)
    across = by_part.swapaxes(0, 1).reshape(2 * rows, -1)

    # float16 ends at 65,504. A power of 3/4 leaves as much room above a pure tone, which grows with
    # the length, as below noise, which grows with its root.
    power = 0.75
    return FourierMatrices(
        first_real / coarse**power,
        second_real / fine**power,
        across / rows**power,
        across.T / rows ** (1 - power),
        counts * second_real.transpose(0, 2, 1) / fine ** (1 - power),
        first_real.T / coarse ** (1 - power),
        float(rows * samples) ** power,
    )
