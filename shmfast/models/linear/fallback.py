"""Replaces a window's fills where a straight line or the baseline would do better.

That happens when the structure moves as the model has never seen, as in its first earthquake.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shmfast.models.linear.solver import Solver
from shmfast.recordings.samples import Doubles, interpolated, run_lengths, runs

_EVERY, _STRETCH, _ENOUGH_SAMPLES = 4, 64, 16  # rows tried, and how many are judged together
_MARGIN = 1.1
# Gaps cost a second solve to check, so that waits for errors of this many times the usual power.
_SURPRISING = 10.0
_SHORTEST_GAP, _TRIED = 8, 48  # rows


def checked_fill(solver: Solver, window: Doubles, solve: Callable[[Doubles], Doubles]) -> Doubles:
    """What `solve` makes of `window`, but for the channels where it loses on measured samples."""
    filled = solve(window)
    rows = np.arange(solver.order, len(window) - solver.order, _EVERY)
    if len(rows) < _ENOUGH_SAMPLES:
        return filled
    missed, usual = solver.errors_if_hidden(np.nan_to_num(filled), rows)
    if np.mean(missed**2 / usual) > _SURPRISING:
        _shrink_gaps(window, filled, solve)

    line = window[rows] - (window[rows - 1] + window[rows + 1]) / 2
    known = ~np.isnan(line)
    squares = np.where(known, np.stack([missed, line, window[rows], known]) ** 2, 0)
    # Each stretch is judged alone, since an event may begin or end inside the window.
    firsts = np.linspace(0, len(rows), max(len(rows) // _STRETCH, 1), endpoint=False).astype(int)
    sums, edges = np.add.reduceat(squares, firsts, axis=1), [0, *rows[firsts[1:]], len(window)]
    beaten = (sums[0] > _MARGIN * sums[1:3].min(axis=0)) & (sums[3] >= _ENOUGH_SAMPLES)
    for column in np.flatnonzero(beaten.any(axis=0)):
        model, straight, level, chosen = np.vstack([sums[:3, :, column], beaten[:, column]]).repeat(
            np.diff(edges), axis=1
        )
        lengths = run_lengths(np.isnan(window[:, column]))
        wanted = (lengths > 0) & (chosen > 0) & ~np.isnan(filled[:, column])
        filled[wanted & (model > _MARGIN * level), column] = 0
        # A line's error grows with the square of its span, while the signal is smooth.
        wanted &= straight * np.maximum(((lengths + 1) / 2) ** 4 / 2, 1) < np.minimum(model, level)
        filled[wanted, column] = interpolated(window[:, [column]])[wanted, 0]
    return filled


def _shrink_gaps(window: Doubles, filled: Doubles, solve: Callable[[Doubles], Doubles]) -> None:
    """Widens each gap into its measured rows, and scales its fill as would have been best there."""
    gaps, wider = [], window.copy()
    lit = ~np.isnan(window).all(axis=1)
    for column in range(window.shape[1]):
        for start, stop in zip(*runs(np.isnan(window[:, column]) & lit), strict=True):
            if stop - start >= _SHORTEST_GAP:
                extra = min(stop - start, _TRIED)
                gaps.append(
                    (slice(start, stop), slice(max(start - extra, 0), stop + extra), column)
                )
                wider[gaps[-1][1:]] = np.nan
    tried = solve(wider) if gaps else wider
    for gap, around, column in gaps:
        truth, guess = window[around, column], tried[around, column]
        if np.nansum((truth - guess) ** 2) > np.nansum(truth**2):
            best = np.nansum(truth * guess) / np.nansum((guess + 0 * truth) ** 2)
            filled[gap, column] *= max(best, 0)
