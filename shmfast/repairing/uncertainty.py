"""How wrong each fill is, and a random instance of that error.

Trials on known samples give the size of each channel's error. A linear model says how it is spread
over the lost samples, and the loudness how it changes with time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from shmfast.models.repair_model import ErrorModel
from shmfast.recordings.jumps import jumps_in_gaps, without_jumps
from shmfast.recordings.samples import Doubles, Indices, Mask, Samples, run_lengths
from shmfast.repairing.expected_error import ErrorSizes, error_sizes
from shmfast.repairing.loudness import Loudness
from shmfast.repairing.methods import Method, fitted_on

# With this many fills in each channel, a draw itself shows how large the model's errors are.
_MANY = 4096
# Across a gap, a change of level by this many times the vibration is taken for a jump.
_JUMP = 5.0


class Uncertainty:
    """Of the fills that `wanted` marks. Nothing is worked out until it is asked for.

    `filled` marks every fill in `repaired`. `unfilled` marks the dropouts that kept their value.
    """

    def __init__(self, method: Method, repaired: Samples, filled: Mask, wanted: Mask) -> None:
        self._method: Method | None = method
        self._repaired, self._filled, self.wanted = repaired, filled, wanted
        self._errors, self._columns, self._jumps = method.errors, method.columns, method.jumps
        self._trial_rows = method.trial_rows
        self.unfilled: Mask | None = None

    def estimate(self, damaged: Samples | None = None) -> ErrorSizes:
        """`damaged` is what was repaired, if that is still at hand."""
        if self._method:
            data = self._damaged() if damaged is None else damaged
            data = without_jumps(data)[0] if self._jumps else data
            self._sizes = error_sizes(
                data, self._repaired, self.wanted, self._loudness, self._method
            )
            self._doubtful = list(self._jumps)
            for column in np.flatnonzero(self._sizes.power > 0).tolist():
                least = _JUMP * self._sizes.power[column] ** 0.5
                self._doubtful += jumps_in_gaps(data[:, column], column, least, self._trial_rows)
            self._method = None  # with its fit, which is large
        return self._sizes._replace(level=self._sizes.level + self._at_jumps(None))

    def variances(self) -> Doubles:
        errors, columns, lost = self._error_model()
        variances = self._modelled(errors.variances, columns, lost)
        variances[:, ~variances.any(axis=0)] = 1
        variances *= self._gains(variances)
        self._at_jumps(variances)
        for column in np.flatnonzero(self._sizes.level):
            wanted = self.wanted[:, column]
            if (long := wanted & (run_lengths(lost[:, column]) >= self._trial_rows)).any():
                variances[long, column] += self._sizes.level[column] * wanted.sum() / long.sum()
        return variances

    def draw(self, rng: np.random.Generator) -> Doubles:
        """Only the vibration is drawn: a random level would add nothing that a user wants."""
        errors, columns, lost = self._error_model()
        drawn = self._modelled(partial(errors.draw, rng=rng), columns, lost)
        counts, unmodelled = self.wanted.sum(axis=0), ~drawn.any(axis=0)
        drawn[:, unmodelled] = rng.standard_normal((len(drawn), unmodelled.sum()))
        if ((counts == 0) | (counts >= _MANY)).all():
            return drawn * np.sqrt(self._gains(drawn**2))
        variances = self._modelled(errors.variances, columns, lost)
        return drawn * np.sqrt(self._gains(np.where(unmodelled, 1, variances)))

    @cached_property
    def _loudness(self) -> Loudness:
        return Loudness(
            self._repaired, self._filled, self._jumps, self._misses if self._errors else None
        )

    def _misses(self, signal: Doubles, rows: Indices) -> Doubles:
        assert self._errors
        return self._errors.misses(signal[:, self._columns], rows)[:, np.argsort(self._columns)]

    def _damaged(self) -> Samples:
        lost = self._filled if self.unfilled is None else self._filled | self.unfilled
        return np.where(lost, np.nan, self._repaired)

    def _error_model(self) -> tuple[ErrorModel, Sequence[int], Mask]:
        """With where the recording has its channels, and which samples it lost."""
        self.estimate()
        damaged = self._damaged()
        if self._errors:
            return self._errors, self._columns, np.isnan(damaged)
        # A network's errors are spread much as the linear method's are.
        linear = fitted_on(damaged, None, 0)
        assert linear.errors
        return linear.errors, linear.columns, np.isnan(damaged)

    def _modelled(
        self, of: Callable[[Mask, Mask], Doubles], columns: Sequence[int], lost: Mask
    ) -> Doubles:
        return of(lost[:, columns], self.wanted[:, columns])[:, np.argsort(columns)]

    def _gains(self, variances: Doubles) -> Doubles:
        """What turns the model's variances into the real ones, or 0 where none is wanted."""
        loudness = self._loudness.at(slice(0, len(variances))) * self.wanted
        totals = np.maximum((loudness * variances).sum(axis=0), 1e-300)
        sizes = np.where(totals > 1e-300, self._sizes.vibration * self.wanted.sum(axis=0), 0)
        # With no trial to go by, the model's own figure stands.
        return loudness * np.where(np.isnan(sizes), self._errors is not None, sizes / totals)

    def _at_jumps(self, variances: Doubles | None) -> Doubles:
        """A sample lost at a jump may be on either side. Returns what that adds to each mean."""
        totals = np.zeros(self.wanted.shape[1])
        for column, before, after, size in self._doubtful:
            rows, late = slice(before + 1, after), np.arange(1, after - before) / (after - before)
            doubt = size**2 * late * (1 - late) * self.wanted[rows, column]
            totals[column] += doubt.sum()
            if variances is not None:
                variances[rows, column] += doubt
        return totals / np.maximum(self.wanted.sum(axis=0), 1) if self._doubtful else totals

    def __getstate__(self) -> dict[str, Any]:
        self.estimate()  # a method cannot be pickled
        return vars(self)
