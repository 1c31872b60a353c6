"""A stretch of signal as the spectra of short, overlapping segments."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import numpy.typing as npt

from shmfast.recordings.samples import Doubles, Indices, Samples, chunks, in_blocks, mean, median

Complexes = npt.NDArray[np.complex128]

SEGMENT = 64
STRIDE = SEGMENT // 2
TAPER = np.sin(np.pi * (np.arange(SEGMENT) + 0.5) / SEGMENT) ** 2

_WAVES = np.exp(-2j * np.pi * np.outer(np.arange(SEGMENT // 2), np.arange(SEGMENT)) / SEGMENT)
_TRANSFORM = np.array([_WAVES.real, _WAVES.imag]) * TAPER
# Losses shorter than this many rows act as noise, and longer ones as a weaker signal.
_BRIEF = 4
_LEVEL_ROWS, _LEVELS = 256, 32


class Segments:
    """Of at least SEGMENT rows, with NaN where lost. Loud segments are turned down.

    That keeps a spike, or the peak of an earthquake, from outweighing the rest.
    """

    def __init__(self, rows: Doubles, bins: Indices) -> None:
        count = len(rows) // STRIDE - 1
        halves = rows[: (count + 1) * STRIDE].reshape(count + 1, STRIDE, -1).swapaxes(0, 1)
        cut = np.concatenate([halves[:, :-1], halves[:, 1:]])  # (SEGMENT, segments, channels)
        lost = np.isnan(cut)
        self._measured = ~lost if lost.any() else None
        if self._measured is None:
            cut -= cut.sum(axis=0) / SEGMENT
        else:
            cut[lost] = 0
            cut -= cut.sum(axis=0) / np.maximum(self._measured.sum(axis=0), 1)
            cut *= self._measured
        parts = _TRANSFORM[:, bins].reshape(-1, SEGMENT) @ cut.reshape(SEGMENT, -1)
        power = np.einsum("fn,fn->n", parts, parts).reshape(count, -1)
        usual = np.sort(power, axis=0)[count * 2 // 3]
        relative = power[:, usual > 0] / usual[usual > 0] if usual.any() else np.ones((count, 1))
        # The hush before an earthquake holds only noise, and must stay small beside it.
        # A glitch in every channel takes up two segments, and is no earthquake.
        common = np.sort(np.sort(relative)[:, (relative.shape[1] - 1) // 2])
        shaking = common[: max(count - 2, 1)].mean()
        weights = np.sqrt(np.minimum(shaking / (relative.mean(axis=1) + 1e-30), 1))
        spectra = (parts[: len(bins)] + 1j * parts[len(bins) :]).reshape(len(bins), count, -1)
        self.bins = bins
        self.spectra: Complexes = spectra * weights[:, None]  # (bins, segments, channels)

    def powers(self) -> Doubles:
        return np.einsum("fcc->c", self.products).real / self.spectra[..., 0].size

    @cached_property
    def products(self) -> Complexes:
        """The cross-spectra, summed over the segments: (bins, channels, channels)."""
        return self.spectra.swapaxes(1, 2) @ self.spectra.conj()

    @cached_property
    def coverage(self) -> tuple[Doubles, Doubles]:
        """For each pair of channels, in segments: what both measured, and what lies in scraps."""
        _, count, channels = self.spectra.shape
        if self._measured is None:
            return np.full((channels, channels), float(count)), np.zeros((channels, channels))
        marks = self._measured * (TAPER / np.sqrt(TAPER @ TAPER))[:, None, None]
        marks = marks.reshape(-1, channels)
        apart = marks[_BRIEF * count :].T @ marks[: -_BRIEF * count]
        apart = (apart + apart.T) / 2 * (TAPER @ TAPER) / (TAPER[_BRIEF:] @ TAPER[:-_BRIEF])
        return apart, marks.T @ marks - apart

    def expected(self, matrices: Complexes, columns: Indices | slice = slice(None)) -> Complexes:
        """What `products` would be for a model's `Group.matrices`, with the losses of `columns`."""
        shared, scraps = (part[columns][:, columns] for part in self.coverage)
        return np.asarray(matrices[:-1] * shared + matrices[-1] * scraps)

    def signal(self, spectra: Complexes) -> Doubles:
        """Spectra like these, (bins, segments, channels), as rows again."""
        cut = np.tensordot(_WAVES[self.bins].conj().T, spectra, 1).real
        rows = np.zeros((cut.shape[1] + 1, STRIDE, cut.shape[2]))
        rows[:-1] += cut[:STRIDE].swapaxes(0, 1)
        rows[1:] += cut[STRIDE:].swapaxes(0, 1)
        return rows.reshape(-1, cut.shape[2])


def block_means(data: Samples, step: int) -> Doubles:
    """The mean of the measured samples in each `step` rows."""
    if step == 1:
        return data.astype(np.float64)
    blocks, ones = in_blocks(data, step), np.ones(step)
    lost = np.isnan(blocks)
    blocks[lost] = 0
    counts = step - ones @ lost
    return np.asarray(ones @ blocks / np.where(counts, counts, np.nan))


def wander(data: Samples, step: int) -> Doubles:
    """How far each channel's baseline typically strays within some minutes, in its own unit."""
    length = _LEVEL_ROWS * step
    levels = [block_means(data[rows], length) for rows in chunks(data, length)]
    spans = np.array_split(np.concatenate(levels), max(1, len(data) // (length * _LEVELS)))
    return np.sqrt(median(np.array([mean((s - mean(s, axis=0)) ** 2, axis=0) for s in spans])))
