"""How wrong each fill is, and a random instance of that error. csrc/uncertainty/ works them out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.base.threads import one_blas_thread, runtime
from shmfast.extensions import _native
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.repair_model import Filler, NativeLevel
from shmfast.recordings.jumps import Jump
from shmfast.recordings.samples import Doubles, Mask, Samples
from shmfast.repairing.methods import Method, fitted_on

# A linear model that stands in for a network is fitted on at most this many parts of this size.
_PARTS, _PART_VALUES = 8, 1 << 19


class ErrorSizes(NamedTuple):
    """For each channel, a number of fills and mean squares over them, or NaN if untried."""

    fills: Sequence[float]
    vibration: Sequence[float]  # of the error in the vibration
    level: Sequence[float]  # of the error in the level, which no trial shows
    power: Sequence[float]  # of the vibration itself


class OwnErrors(NamedTuple):
    """Of the fills in distrusted channels, which never use the channel's own samples."""

    spans: npt.ArrayLike = ()
    errors: Sequence[float] = ()  # mean squares, for each channel
    powers: Sequence[float] = ()


@dataclass(eq=False)
class Uncertainty:
    """Of the fills that `filled` marks in `data`. Nothing is worked out until it is asked for.

    Spans are rows of (column, start, stop).
    """

    data: Samples
    filled: Mask
    trials: _native.TrialMethod | None  # until the estimate is made
    levels: Sequence[NativeLevel]  # none, for a network
    columns: Sequence[int]  # where `data` has their channels
    jumps: Sequence[Jump]
    distrusted: OwnErrors = field(default_factory=OwnErrors)
    dropouts: npt.ArrayLike = ()  # the spans of those that kept their value
    refilled: npt.ArrayLike = ()  # the spans that another method answers for
    _found: _native.ErrorEstimate | None = None

    @classmethod
    def of_no_fills(cls, data: Samples) -> Uncertainty:
        return cls(
            data,
            np.zeros(data.shape, bool),
            None,
            (),
            (),
            (),
            _found=_native.ErrorEstimate(data.shape[1]),
        )

    @classmethod
    def of_fit(cls, data: Samples, filled: Mask, method: Method) -> Uncertainty:
        columns = range(data.shape[1])
        model = _error_model(method.levels, columns)
        trials = _native.TrialMethod.refitted(method.trial, model, len(data))
        return cls(data, filled, trials, method.levels, columns, method.jumps)

    @classmethod
    def of_model(
        cls,
        data: Samples,
        filled: Mask,
        filler: Filler,
        columns: Sequence[int],
        jumps: Sequence[Jump],
        spectra: CrossSpectra | None,
    ) -> Uncertainty:
        wander, unexplained = [], None
        if spectra:
            wander = spectra.wander[np.argsort(columns)].tolist()
            unexplained = None if filler.levels else partial(_unexplained, spectra, columns)
        model = _error_model(filler.levels, columns)
        trials = _native.TrialMethod.stored(filler.native, model, len(data), wander, unexplained)
        return cls(data, filled, trials, filler.levels, columns, jumps)

    def sizes(self) -> list[ErrorSizes]:
        found, own = self._estimate(), self.distrusted
        sizes = [ErrorSizes(found.wanted, found.vibration, found.level, found.power)]
        if len(own.errors):
            sizes.append(ErrorSizes(found.own_fills, own.errors, [0] * len(own.errors), own.powers))
        return sizes

    def sigma(self, excess: float) -> Samples:
        """`excess` is the fills' variance over that of the best estimate."""
        found = self._estimate()
        return _native.find_sigma(self._fills(), self._model(), found, excess, runtime())

    def add_draw(self, seed: int) -> None:
        """To the fills in `data`."""
        if self.trials:
            self.trials.prepare_for_draw()
        found = self._estimate()
        _native.add_draw(self._fills(), self._model(), found, seed, runtime())

    def _estimate(self) -> _native.ErrorEstimate:
        if trials := self.trials:
            self._found = _native.estimate_errors(self._fills(), trials, runtime())
            self.trials = None  # with its fit, which is large
        assert self._found
        return self._found

    def _fills(self) -> _native.Fills:
        spans, errors, _ = self.distrusted
        return _native.Fills(
            self.data, self.filled, self.jumps, spans, errors, self.dropouts, self.refilled
        )

    def _model(self) -> _native.ErrorModel:
        # A network's errors are spread much as the linear method's are.
        if not self.levels and self._estimate().has_fills:
            with one_blas_thread():
                self.levels = fitted_on(self._measured_parts(), None, 0).levels
            self.columns = range(self.data.shape[1])
        return _error_model(self.levels, self.columns)

    def _measured_parts(self) -> Doubles:
        """Evenly spaced, each after a blackout that parts it from the last."""
        rows, channels = self.data.shape
        fills, length = self._fills(), _PART_VALUES // channels
        if rows <= _PARTS * length:
            return fills.measured(0, rows)
        apart = np.full((64, channels), np.nan)
        starts = np.linspace(0, rows - length, _PARTS, dtype=int).tolist()
        return np.concatenate([p for n in starts for p in (apart, fills.measured(n, length))][1:])

    def __getstate__(self) -> dict[str, Any]:
        self._estimate()  # the trials cannot be pickled
        return vars(self)


def _unexplained(spectra: CrossSpectra, columns: Sequence[int], dead: list[bool]) -> Doubles:
    return spectra.unexplained(np.array(dead)[columns])[np.argsort(columns)]


def _error_model(levels: Sequence[NativeLevel], columns: Sequence[int]) -> _native.ErrorModel:
    return _native.ErrorModel([level.native for level in levels], columns)
