"""Refuses a recording that was not filtered as a model's training data was."""

from __future__ import annotations

import numpy as np

from shmfast.recordings.contents import Filters, same_rate
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import mean, median

# A high-pass leaves next to no mean in a block of this many of its periods, even with gaps in it.
_PERIODS, _LEAST_ROWS = 8, 256
_MOST_MEAN = 0.2  # of the block's standard deviation
_BLOCKS = 16


def check_filters(recording: Recording, trained: Filters) -> None:
    """A recording that another program has already filtered in this way passes."""
    given, rate = recording.filters, recording.rate or trained.resample
    resampled = not (trained.resample and rate) or same_rate(trained.resample, rate)
    if not trained.highpass or given.highpass:
        highpassed = trained.highpass in (None, given.highpass)
    else:
        highpassed = not _has_slow_part(recording, round(_PERIODS * (rate or 0) / trained.highpass))
    if not (resampled and highpassed):
        used = {name: hertz for name, hertz in vars(trained).items() if hertz}
        flags = " ".join(f"--{name} {hertz:g}" for name, hertz in used.items())
        keywords = ", ".join(f"{name}={hertz:g}" for name, hertz in used.items())
        raise ValueError(
            f"the model was trained on filtered data, and the recording does not match it; "
            f"give {flags} (in Python, read it with {keywords})"
        )


def _has_slow_part(recording: Recording, rows: int) -> bool:
    """Whether any channel has an offset or a drift."""
    data, rows = recording.data, max(rows, _LEAST_ROWS)
    starts = np.unique(np.linspace(0, max(len(data) - rows, 0), _BLOCKS).astype(int))
    shares = []
    for block in (data[start : start + rows] for start in starts):
        level, count = mean(block, axis=0), np.isfinite(block).sum(axis=0)
        spread = np.sqrt(mean((block - level) ** 2, axis=0))
        # Few samples have a mean by chance, and a constant block is a dropout.
        allowed = spread * np.maximum(_MOST_MEAN, 4 / np.sqrt(np.maximum(count, 1)))
        shares.append(np.abs(level) / np.where(allowed > 0, allowed, np.nan))
    return bool((median(np.array(shares)) > 1).any())
