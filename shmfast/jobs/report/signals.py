"""One channel before and after its repair: the whole of it, a close look, and its spectrum."""

from __future__ import annotations

import numpy as np

from shmfast.jobs.report.markup import Markup, tag
from shmfast.jobs.report.plots import WIDTH, AxisLabels, Frame, Values, number_ticks
from shmfast.jobs.report.times import time_ticks
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import runs
from shmfast.repairing.repaired import Repaired

_BARS = 512
_CLOSE_ROWS = 120, 400  # the fewest and the most
_SPECTRUM_ROWS = 1024
_DECADES = 8


def channel_plots(before: Recording, after: Repaired, column: int) -> Markup:
    assert after.filled is not None
    old, new = (r.data[:, column].astype(np.float64) for r in (before, after))
    filled, sigma = after.filled[:, column], after.sigma[:, column]
    # A dropout that kept its recorded value is still no measurement.
    unfilled = np.isnan(sigma) & ~filled
    old[unfilled] = new[unfilled] = np.nan
    if np.isnan(new).all():
        return tag("p", "Nothing was measured, and nothing was filled.")
    measured, faulty = np.where(filled, np.nan, old), np.where(filled & (old != new), old, np.nan)
    curves = {"fault": faulty, "filled": new, "measured": measured}
    unit = f" ({after.units[column]})" if after.units and after.units[column] else ""
    doubt = {"low": new - 2 * sigma, "high": new + 2 * sigma}
    old = measured if after.names()[column] in after.dropouts else old
    pair = _close_look(after, curves | doubt, filled, unit), _spectra(old, new, after.rate)
    return tag("div", _whole(after, curves, doubt, unit), tag("div", pair, class_="pair"))


def cell_starts(rows: int, most: int) -> Values:
    return np.linspace(0, rows, min(rows, most), endpoint=False).astype(np.intp)


def _placed(curves: dict[str, Values]) -> tuple[dict[str, Values], AxisLabels]:
    """The curves from 0 to 1, and their axis. A fault may be far too large to share it."""
    known = np.concatenate([curves[style].ravel() for style in curves if style != "fault"])
    known = known[np.isfinite(known)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0.0, 0.0)
    margin = 0.06 * (high - low) or abs(high) or 1.0
    low, high = low - margin, high + margin
    with np.errstate(over="ignore", invalid="ignore"):
        placed = {style: np.clip((c - low) / (high - low), 0, 1) for style, c in curves.items()}
    return placed, number_ticks(low, high, 5)


def _whole(
    recording: Recording, curves: dict[str, Values], doubt: dict[str, Values], unit: str
) -> Markup:
    frame, rows = Frame(WIDTH, 150), slice(0, len(recording.data))
    starts = cell_starts(rows.stop, _BARS)
    extremes = {
        style: np.stack([np.fmin.reduceat(curve, starts), np.fmax.reduceat(curve, starts)])
        for style, curve in curves.items()
    }
    sigma = np.stack(
        [np.fmin.reduceat(doubt["low"], starts), np.fmax.reduceat(doubt["high"], starts)]
    )
    placed, ticks = _placed({"sigma": sigma} | extremes)
    bands = (frame.band(low, high, style) for style, (low, high) in placed.items())
    return frame.drawn(f"The whole recording{unit}", time_ticks(recording, rows, 10), ticks, bands)


def _close_look(
    recording: Recording, curves: dict[str, Values], filled: Values, unit: str
) -> Markup:
    starts, stops = runs(filled)
    title, first, length = "The start", 0, 0
    if len(starts):
        longest = int(np.argmax(stops - starts))
        title, first, length = "The longest fill", starts[longest], stops[longest] - starts[longest]
    size = min(int(np.clip(2.5 * length, *_CLOSE_ROWS)), len(filled))
    first = int(np.clip(first - max((size - length) // 2, size // 4), 0, len(filled) - size))
    rows, frame = slice(first, first + size), Frame(WIDTH // 2, 200)
    placed, ticks = _placed({style: curve[rows] for style, curve in curves.items()})
    # The fill is drawn only where there is one, and on to the measured sample at each end.
    for style in ("filled", "low"):
        placed[style][np.convolve(filled[rows], np.ones(3))[1:-1] == 0] = np.nan
    band = frame.area(np.arange(size) / size, placed.pop("low"), placed.pop("high"), "sigma")
    title = "The start of the longest fill" if length > size * 3 // 4 else title
    lines = (frame.line(np.arange(size) / size, y, style) for style, y in placed.items())
    return frame.drawn(title + unit, time_ticks(recording, rows, 5), ticks, band, lines)


def _spectra(old: Values, new: Values, rate: float | None) -> Markup | None:
    from scipy.signal import welch

    if len(new) < 32:
        return None
    scale = max(np.fmax.reduce(np.abs(new)), np.fmax.reduce(np.abs(old), initial=0)) or 1.0
    levels = {}
    for style, values in (("filled", new / scale), ("measured", old / scale)):
        if not np.isnan(values).all():
            centred = np.nan_to_num(values - np.nanmean(values))
            _, density = welch(centred, rate or 1, nperseg=min(_SPECTRUM_ROWS, len(new) // 4))
            levels[style] = np.log10(np.maximum(density[1:-1], 1e-300)) + 2 * np.log10(scale)
    high = max(level.max() for level in levels.values()) + 0.2
    low = max(min(level.min() for level in levels.values()) - 0.2, high - _DECADES)
    frame, bins = Frame(WIDTH // 2, 200), len(levels["filled"]) + 1
    lines = [
        frame.line(np.arange(1, bins) / bins, np.clip((level - low) / (high - low), 0, 1), style)
        for style, level in reversed(levels.items())
    ]
    decades = range(int(np.ceil(low)), int(np.floor(high)) + 1, 1 + (high - low > 5))
    return frame.drawn(
        "Power spectral density" + ("" if rate else ", by cycles a sample"),
        number_ticks(0, (rate or 1) / 2, 6, " Hz" if rate else ""),
        [((decade - low) / (high - low), f"1e{decade}") for decade in decades],
        lines,
    )
