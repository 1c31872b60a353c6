"""What the spectra of a stretch's short, overlapping segments add up to."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.extensions import _native
from shmfast.recordings.samples import Doubles, Samples, mean, median, native_samples

Complexes = npt.NDArray[np.complex128]

TAPER = np.array(_native.TAPER)
SEGMENT = len(TAPER)
_LEVEL_ROWS, _LEVELS = 256, 32


class SegmentSums(NamedTuple):
    products: Complexes  # the cross-spectra: (bins, channels, channels)
    # For each pair of channels, in segments: what both measured, and what lies in scraps.
    shared: Doubles
    scraps: Doubles
    powers: Doubles  # each channel's mean


def segment_sums(rows: Samples, step: int) -> SegmentSums:
    """Of at least SEGMENT means of `step` rows, in one group of channels."""
    spectra, shared, scraps = _native.segment_spectra(rows, step)
    bins, count, _ = spectra.shape
    products = spectra.swapaxes(1, 2) @ spectra.conj()
    powers = np.einsum("fcc->c", products).real / (bins * count)
    return SegmentSums(products, count * shared.astype(float), count * scraps.astype(float), powers)


def wander(data: Samples, step: int) -> Doubles:
    """How far each channel's baseline typically strays within some minutes, in its own unit."""
    length = _LEVEL_ROWS * step
    levels = _native.block_means(native_samples(data), length)
    spans = np.array_split(levels, max(1, len(data) // (length * _LEVELS)))
    return np.sqrt(median(np.array([mean((s - mean(s, axis=0)) ** 2, axis=0) for s in spans])))
