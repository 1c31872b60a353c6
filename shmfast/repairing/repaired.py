"""A recording after `repair`, with how far to trust it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np

from shmfast.recordings.contents import listed
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Samples

_LISTED, _LISTED_DISTRUSTED = 5, 10
# A channel that keeps less of its power than this biases a fatigue count by over 3%.
_ENOUGH_POWER = 0.98


class ExpectedError(NamedTuple):
    rms: float  # in the channel's unit
    relative: float  # to the channel's vibration: 1 is no better than its mean


class Unfilled(NamedTuple):
    """Rows from `start` up to `stop` that stay lost, in one channel or (None) in all."""

    start: int
    stop: int
    channel: str | None
    reason: str


class Distrusted(NamedTuple):
    """Rows from `start` up to `stop` in which a channel was left out of the others' fills."""

    start: int
    stop: int
    channel: str
    label: str  # reversed, gain, clock, swapped or detached
    reason: str


@dataclass(eq=False, repr=False)
class Repaired(Recording):
    """A recording after `repair`, with how far to trust it."""

    # By name, for each channel that was filled. `rms` is that of `sigma` over its fills.
    expected_error: Mapping[str, ExpectedError] = field(default_factory=dict)
    unfilled: Sequence[Unfilled] = ()
    method: str = ""
    fill: str = "mean"
    # By name, how many samples were dropouts that had been written as numbers.
    dropouts: Mapping[str, int] = field(default_factory=dict)
    # By name, the share of the lost samples' power that their fills have.
    power_kept: Mapping[str, float] = field(default_factory=dict)
    distrusted: Sequence[Distrusted] = ()
    unchecked: bool = False  # its model has nothing to check the channels against
    _find_sigma: Callable[[], Samples] | None = None

    @cached_property
    def sigma(self) -> Samples:
        """Each fill's standard error in its channel's unit: 0 where measured, NaN where still lost.

        It is worked out when it is first asked for.
        """
        return self._find_sigma() if self._find_sigma else unknown_sigma(self)

    def rows(self, span: slice) -> Repaired:
        return self._part(super().rows(span), span)

    def select(self, channels: Iterable[str]) -> Repaired:
        channels = list(channels)
        return self._part(super().select(channels), np.s_[:, self.columns_of(channels)])

    def _part(self, part: Recording, index: Any) -> Repaired:
        return replace(cast(Repaired, part), _find_sigma=partial(_sigma_at, self, index))

    def summary(self) -> list[str]:
        """Lines for people: dropouts, each channel's expected error, power, and what stays lost."""
        return [*self.notes(), *self._errors(), *self._still_lost()]

    def notes(self) -> list[str]:
        """What a reader of the repaired samples should know."""
        return [*self._found(), *self._power()]

    def troubles(self) -> list[str]:
        """What was wrong with the recording, and what stays lost."""
        return [*self._found(), *self._still_lost()]

    def _found(self) -> list[str]:
        lines = [
            f"channel {channel} is distrusted ({label}) in rows {start + 1:,} to {stop:,}, and "
            f"left out of the others' fills: {reason}"
            for start, stop, channel, label, reason in self.distrusted[:_LISTED_DISTRUSTED]
        ]
        if rest := self.distrusted[_LISTED_DISTRUSTED:]:
            names = listed(list(dict.fromkeys(part.channel for part in rest)))
            lines.append(f"{len(rest):,} more stretches are distrusted, in {names}")
        if self.unchecked:
            lines.append(
                "the channels were not checked against the model, which has no cross-spectra; "
                "train it again, or save it with trained_on="
            )
        if self.dropouts:
            count = len(self.dropouts)
            lines.append(
                f"{sum(self.dropouts.values()):,} samples in {count} channel{'s' * (count > 1)} "
                "were dropouts written as zeros, a held value or a marker, and count as lost "
                "(--keep-flat takes them as measured)"
            )
        return lines

    def _power(self) -> list[str]:
        lines = []
        if self.fill == "draw":
            lines.append(
                "the fills are a random draw with the right energy, so single samples are 1.4 "
                "times as far off as the best estimate"
            )
        elif self.power_kept and self.filled is not None:
            shares = dict(zip(self.names(), self.filled.mean(axis=0), strict=True))
            kept = {name: part for name, part in self.power_kept.items() if name in shares}
            name = max(kept, key=lambda name: shares[name] * (1 - kept[name]), default=None)
            if name is not None:
                whole = 1 - shares[name] * (1 - kept[name])
                overall = np.average(list(kept.values()), weights=[shares[n] + 1e-12 for n in kept])
                advice = "use --fill draw" if whole < _ENOUGH_POWER else "--fill draw adds the rest"
                lines.append(
                    f"the fills keep {overall:.0%} of the lost samples' power, which leaves "
                    f"channel {name} with {whole:.1%} of its own; "
                    f"for fatigue, spectra or damping, {advice}"
                )
        return lines

    def _errors(self) -> list[str]:
        names, units = self.names(), self.units or [""] * self.data.shape[1]
        counts = np.zeros(len(names)) if self.filled is None else self.filled.sum(axis=0)
        if not counts.any():
            return []
        lines = ["expected error of the filled samples (filling with the mean scores 1):"]
        width = max(map(len, names))
        for name, unit, count in zip(names, units, counts, strict=True):
            if error := self.expected_error.get(name):
                size = f"{error.rms:.2g} {unit}".rstrip()
                lines.append(f"  {name:<{width}}  {error.relative:.3f}  ({size} RMS)")
            elif count:
                lines.append(f"  {name:<{width}}  unknown: it was not tested on known samples")
        return lines

    def _still_lost(self) -> list[str]:
        lines = [f"channel {p.channel} stays lost: {p.reason}" for p in self.unfilled if p.channel]
        blackouts = [part for part in self.unfilled if not part.channel]
        for start, stop, _, reason in blackouts[:_LISTED]:
            lines.append(f"rows {start + 1:,} to {stop:,} stay lost: {reason}")
        if rest := blackouts[_LISTED:]:
            rows = sum(part.stop - part.start for part in rest)
            lines.append(f"{len(rest):,} more blackouts, of {rows:,} rows in all, stay lost")
        return lines


def never_measured(recording: Recording, channel: str) -> Unfilled:
    reason = "it was never measured, so only a model trained on it can fill it"
    return Unfilled(0, len(recording.data), channel, reason)


def unknown_sigma(recording: Recording) -> Samples:
    """NaN for what is lost, and for fills that came with no sigma."""
    unknown = np.isnan(recording.data) | (False if recording.filled is None else recording.filled)
    return np.where(unknown, np.nan, np.zeros((), recording.data.dtype))


def _sigma_at(whole: Repaired, index: Any) -> Samples:
    return whole.sigma[index]
