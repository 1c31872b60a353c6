"""Small operations on (samples, channels) arrays in which NaN is a lost sample."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt

Samples = npt.NDArray[np.floating[Any]]
Doubles = npt.NDArray[np.float64]
Mask = npt.NDArray[np.bool_]
Indices = npt.NDArray[np.intp]

# Values handled at once: enough windows for every thread, in a few megabytes.
BLOCK_VALUES = 1 << 17


def native_samples(data: Samples) -> Samples:
    """As the native code reads them in place: row after row, in float32 or float64."""
    return np.require(data, np.float32 if data.itemsize <= 4 else np.float64, ("C", "A"))


def mean(values: Samples, axis: int | tuple[int, ...] | None) -> Doubles:
    """Of the measured values; NaN, with no warning, where there are none."""
    measured = ~np.isnan(values)
    counts = measured.sum(axis=axis)
    totals = np.where(measured, values, 0).sum(axis=axis, dtype=np.float64)
    return totals / np.where(counts, counts, np.nan)


def median(values: Samples) -> Doubles:
    """The lower median of each column's measured values, or NaN."""
    middle = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0) // 2
    return np.sort(values, axis=0)[middle, np.arange(values.shape[1])].astype(np.float64)


def interpolated(data: Samples) -> Doubles:
    """A copy with straight lines across each channel's gaps. An empty channel stays lost."""
    result = data.astype(np.float64)
    for column in result.T:
        lost = np.isnan(column)
        if not lost.all():
            column[lost] = np.interp(np.flatnonzero(lost), np.flatnonzero(~lost), column[~lost])
    return result


def chunks(data: npt.NDArray[Any], multiple: int = 1) -> list[slice]:
    """Rows in pieces of bounded size, each but the last a whole number of `multiple` long."""
    step = max(1, BLOCK_VALUES // (data.shape[1] * multiple)) * multiple
    return [slice(start, min(start + step, len(data))) for start in range(0, len(data), step)]


def runs(flags: Mask) -> tuple[Indices, Indices]:
    """The starts and stops of the runs of True."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False))
    return edges[::2], edges[1::2]


def run_lengths(flags: Mask) -> Indices:
    """For each flag, the length of the run of True along the first axis that it is in, or 0."""
    apart = np.zeros((*flags.shape[1:], len(flags) + 1), bool)
    apart[..., :-1] = flags.T
    starts, stops = runs(apart.ravel())
    lengths = np.zeros(apart.shape, np.intp)
    lengths[apart] = np.repeat(stops - starts, stops - starts)
    return lengths[..., :-1].T
