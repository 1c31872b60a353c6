"""A linear model's filler, which is in csrc/linear/."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.models.linear.parameters import Level
from shmfast.models.linear.posterior import Posterior
from shmfast.models.linear.solver import Factors, Solver
from shmfast.models.repair_model import Filler
from shmfast.recordings.samples import Doubles, Samples, dark_rows, native_samples, runs

_TRIAL_ROWS = 2048
_LOUDEST_FILL = 3.0


def filler_of(levels: Sequence[Level], longest_gap: float, known: Samples | None = None) -> Filler:
    """`known` is the signal to fill, if it is all at hand, for its baseline."""
    name, trial_rows = f"linear, order {levels[0].parameters.order}", _TRIAL_ROWS
    if levels[0].factor > 1:
        name += f", with slow modes in means of {levels[0].factor} rows"
    for _, factor in levels[:-1]:
        trial_rows = trial_rows * factor // 4
    known = None if known is None else native_samples(known)
    native = _native.linear_filler(
        [level.native for level in levels], longest_gap, known, runtime()
    )
    return Filler(name, native, trial_rows, levels, Posterior(levels))


def fill_between_blackouts(
    solver: Solver, window: Doubles, recent: Factors, longest_gap: float, ends: int = 0
) -> Doubles:
    """Blackouts over `longest_gap` rows stay NaN, but for `ends` rows at each end."""
    starts, stops = runs(dark_rows(np.isnan(window)))
    long = stops - starts > longest_gap
    filled = np.full(window.shape, np.nan)
    firsts, lasts = [0, *(stops[long] - ends)], [*(starts[long] + ends), len(window)]
    for start, stop in zip(firsts, lasts, strict=True):
        filled[start:stop] = solver.fill(window[start:stop], recent)
    # The ends fade into the baseline, so that a slow mode leaves no step.
    fade = np.sin(np.linspace(0, np.pi / 2, ends // 2))[:, None] ** 2
    for start, stop in zip(starts[long] + ends, stops[long] - ends, strict=True):
        filled[start - len(fade) : start] *= fade[::-1]
        filled[stop : stop + len(fade)] *= fade
    # A model that was fitted on next to nothing can amplify without bound.
    loudest = _LOUDEST_FILL * np.fmax.reduce(np.abs(window), axis=None, initial=1.0)
    return np.clip(filled, -loudest, loudest, out=filled)
