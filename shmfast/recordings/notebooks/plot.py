"""Draws a recording or a repair with matplotlib."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot

from shmfast.recordings.contents import Contents
from shmfast.recordings.samples import Mask, runs

_MOST_CHANNELS = 64
_MEASURED, _FILLED, _LOST = "#33506e", "#e8710a", "#d9d9d9"


def plot(recording: Contents, columns: Sequence[int], sigma: np.ndarray | None) -> Any:
    if len(columns) > _MOST_CHANNELS:
        raise ValueError(f"plot draws up to {_MOST_CHANNELS} channels; pick some with channels=")
    figure, grid = pyplot.subplots(
        len(columns),
        sharex=True,
        squeeze=False,
        figsize=(10, 0.9 + 1.2 * len(columns)),
        layout="constrained",
    )
    x = np.arange(len(recording.data) + 1) / (recording.rate or 1)
    keys: dict[str, Any] = {}
    for axes, column in zip(grid[:, 0], columns, strict=True):
        values = recording.data[:, column]
        lost = np.isnan(values)
        filled = np.zeros_like(lost) if recording.filled is None else recording.filled[:, column]
        axes.plot(x[:-1], np.where(filled, np.nan, values), _MEASURED, lw=0.7, label="measured")
        if filled.any():
            near = _widened(filled)
            axes.plot(x[:-1], np.where(near, values, np.nan), _FILLED, lw=0.7, label="filled")
            if sigma is not None:
                band = np.where(near, values + np.outer([-2, 2], sigma[:, column]), np.nan)
                label = "two standard errors"
                axes.fill_between(x[:-1], *band, color=_FILLED, alpha=0.25, lw=0, label=label)
        if lost.any():
            spans = [(x[a], x[b] - x[a]) for a, b in zip(*runs(lost), strict=True)]
            across = axes.get_xaxis_transform()
            axes.broken_barh(spans, (0, 1), color=_LOST, lw=0, transform=across, label="lost")
        unit = recording.units[column] if recording.units else ""
        axes.set_ylabel(recording.names()[column] + f"\n({unit})" * bool(unit), parse_math=False)
        keys |= {label: key for key, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    since = f" after {recording.start_text()}" if recording.start else ""
    grid[-1, 0].set(xlabel=f"seconds{since}" if recording.rate else "sample", xlim=(0, x[-1]))
    if len(keys) > 1:
        figure.legend(keys.values(), list(keys), loc="outside upper right", ncols=4, frameon=False)
    return figure


def _widened(marks: Mask) -> Mask:
    """With a sample more on each side, so that a fill's line meets the measured one."""
    return np.asarray(marks | np.r_[marks[1:], False] | np.r_[False, marks[:-1]])
