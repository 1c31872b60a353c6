"""Fills a signal of any length with a linear model, in a single pass."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shmfast.base.threads import one_blas_thread
from shmfast.models.linear.baseline import Anchor, Baseline, anchor_after
from shmfast.models.linear.coarse import WithSlowModes, block_means
from shmfast.models.linear.fallback import checked_fill
from shmfast.models.linear.outliers import excursions, without_spikes
from shmfast.models.linear.parameters import Level, Parameters
from shmfast.models.linear.posterior import Posterior
from shmfast.models.linear.proportions import Proportions
from shmfast.models.linear.solver import Factors, Solver
from shmfast.models.repair_model import ErrorModel, Filler
from shmfast.recordings.samples import Doubles, Mask, Samples, dark_rows, interpolated, mean, runs

_SHORTEST_HOP = 256
# Over the loudest measured sample of the window, in any channel.
_LOUDEST_FILL = 3.0
_KNOWN_HOP_VALUES = 1 << 15


def filler_of(levels: Sequence[Level], longest_gap: float, known: Samples | None = None) -> Filler:
    """`known` is the signal to fill, if it is all at hand, for its baseline."""
    (model, factor), baseline = levels[0], None
    if known is not None:
        baseline = Baseline(known, model.spacing, Anchor.guess(model.offsets), model.scales)
    fine = LinearFiller(model, longest_gap, baseline)
    if factor == 1:
        return fine
    means = None if known is None else block_means(known, factor)
    coarse = filler_of(levels[1:], float(np.ceil(longest_gap / factor)) + 2, means)
    return WithSlowModes(fine, coarse, factor, Posterior(levels))


class LinearFiller:
    """Each window starts from the rows that the last one settled, and looks ahead past its own.

    An autoregression remembers only its last rows, so this differs from solving the whole signal
    at once only by what lies beyond the look-ahead. The result does not depend on how the signal
    is cut into blocks.

    `baseline` is for the recording that the model was fitted on, where it is known in advance.
    """

    trial_rows = 2048

    def __init__(
        self,
        model: Parameters,
        longest_gap: float,
        baseline: Baseline | None = None,
    ) -> None:
        self._model, self._known_baseline = model, baseline
        self.channels, self.longest_gap = model.sensors, longest_gap
        self.name = f"linear, order {model.order}"
        self.usual = model.usual
        self.errors: ErrorModel | None = Posterior([Level(model)])

        def whole_spacings(rows: int) -> int:
            return -(-rows // model.spacing) * model.spacing

        self._reach = max(model.longest_gap + 2 * model.order, 4 * model.order, 1)
        ahead = whole_spacings(self._reach)
        hop = _SHORTEST_HOP if baseline is None else _KNOWN_HOP_VALUES // model.sensors
        self._hop = whole_spacings(max(hop, ahead))
        self.delay = self._hop + ahead
        # A blackout that will be discarded is not solved. Of one that is wanted though it is out of
        # the model's reach, only the ends are, and the baseline serves for its middle.
        self._longest_gap = min(longest_gap, self._reach)
        self._ends = self._reach // 2 if longest_gap >= self._reach else 0
        self._varying = model.scales > 0
        self.restart()

    def restart(self) -> None:
        self._waiting = np.empty((0, self.channels))
        self._settled = np.empty((0, self.channels))  # less their baseline
        self._joint = np.full(self.channels, np.nan)  # their baseline's next value
        self._position = self._dark_rows = 0
        self._anchor = Anchor.guess(self._model.offsets.copy())
        self._proportions = Proportions(self._model.scales)
        self._recent = Factors()

    def preview(self, signal: Samples, columns: Sequence[int]) -> None:
        """Before any block, see where channels that are dead at the start will first be found.

        This changes nothing unless they depart from the model's statistics.
        """
        model = self._model
        for channel, column in enumerate(columns):
            if np.isfinite(signal[: self.delay, column]).any():
                continue
            start = int(np.isfinite(signal[:, column]).argmax())
            window = without_spikes(signal[start : start + self.delay, columns], model.scales)
            baseline = Baseline(window, model.spacing, Anchor.guess(model.offsets))
            level, own = baseline.knots[0, channel], window[: model.spacing, channel]
            scale = self._proportions.preview(window, baseline, channel)
            # An offset within the vibration's own size, or what few samples can tell, is no change.
            size = np.fmax(scale, np.sqrt(mean((own - level) ** 2, axis=None)))
            doubt = 4 / np.sqrt(max(np.isfinite(own).sum(), 1))
            if abs(level - model.offsets[channel]) > size * (1 + doubt):
                self._anchor.level[channel] = level

    def push(self, block: Samples) -> Doubles:
        """Take (samples, channels), NaN where lost, and return the samples that are now final."""
        self._waiting = np.concatenate([self._waiting, block], dtype=np.float64)
        final = [self._waiting[:0]]
        while len(self._waiting) >= self.delay:
            final.append(self._settle(self._hop))
        return np.concatenate(final)

    def finish(self) -> Doubles:
        """Return the remaining samples."""
        return self._settle(len(self._waiting)) if len(self._waiting) else self._waiting

    @one_blas_thread()
    def _settle(self, count: int) -> Doubles:
        """Fill the next `count` rows."""
        model, window = self._model, self._waiting[: self.delay]
        clean = without_spikes(window, model.scales)
        if self._known_baseline:
            baseline = self._known_baseline.between(self._position, self._position + len(window))
            vibration, scales = clean - baseline, model.scales
        else:
            fitted = Baseline(clean, model.spacing, self._anchor)
            baseline = fitted.between(0, len(window))
            # This window revises its first knot, and a live channel must not see a step there.
            self._settled += np.nan_to_num(self._joint - baseline[0])
            alive_at_end = ~np.isnan(window[max(count - model.order, 0) : count]).all(axis=0)
            self._joint = np.where(alive_at_end, baseline[min(count, len(window) - 1)], np.nan)
            self._anchor = anchor_after(clean[:count], model.spacing, self._anchor)
            vibration = clean - baseline
            scales = self._proportions.scales(clean, fitted)

        lost = np.isnan(window)
        if lost[:count].any() and model.order:
            vibration = self._solved(vibration[: self._needed(lost, count)], scales)
        self._settled = np.concatenate([self._settled, vibration[:count]])[-max(model.order, 1) :]
        alive = np.flatnonzero(~lost[:count].all(axis=1))
        self._dark_rows = count - 1 - alive[-1] if len(alive) else self._dark_rows + count
        self._waiting, self._position = self._waiting[count:], self._position + count
        estimate = baseline[:count] + np.nan_to_num(vibration[:count])
        return np.where(lost[:count], estimate, window[:count])

    def _needed(self, lost: Mask, count: int) -> int:
        """Rows beyond a stretch in which every channel is mostly measured tell next to nothing."""
        stretch = 2 * self._model.order + 16
        sums = lost[count - 1 :, self._varying].cumsum(axis=0)
        screens = np.flatnonzero((sums[stretch:] - sums[:-stretch]).max(axis=1) <= stretch / 2)
        ahead = int(screens[0]) + stretch if len(screens) else len(lost)
        return count + min(ahead, self._reach + 1)

    def _solved(self, vibration: Doubles, scales: Doubles) -> Doubles:
        """With its lost samples filled, but for blackouts that will be discarded."""
        rows = np.concatenate([self._settled, vibration])
        used = np.where(scales > 0, scales, np.nan)[self._varying]  # a stuck channel counts as lost
        scaled, skipped = rows[:, self._varying] / used, 0
        if self._dark_rows > self._longest_gap and not self._ends:
            alive = ~np.isnan(vibration).all(axis=1)
            skipped = len(self._settled) + int(alive.argmax()) if alive.any() else len(rows)
        scaled, outlying = scaled[skipped:], excursions(scaled[skipped:])
        trusted = np.where(outlying, np.nan, scaled)
        solver = self._model.solver
        filled = checked_fill(
            solver,
            trusted,
            lambda x: fill_between_blackouts(
                solver, x, self._recent, self._longest_gap, self._ends
            ),
        )
        # A channel's own lost samples do follow its excursion.
        jumped = np.flatnonzero(outlying.any(axis=0))
        filled[:, jumped] += interpolated((scaled - filled)[:, jumped])
        rows[skipped:, self._varying] = filled * used
        return rows[len(self._settled) :]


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
