"""How far a repair is from the truth, and the table that shows it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shmfast.evaluation.peaks import Peaks
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Mask, Samples, mean

_HEADINGS = {"mae": "MAE", "rmse": "RMSE", "re": "RE", "r2": "R²", "snr": "SNR (dB)"}


class Spread(NamedTuple):
    """Over the seeds."""

    mean: float
    deviation: float

    @classmethod
    def of(cls, values: Sequence[float]) -> Spread:
        spread = len(values) > 1 and np.isfinite(values).all()
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if spread else math.nan)

    def text(self, style: str) -> str:
        if math.isnan(self.mean):
            return "-"
        after = "" if math.isnan(self.deviation) else f" ± {self.deviation:{style}}"
        return f"{self.mean:{style}}{after}"

    def as_json(self) -> dict[str, float | None]:
        return {key: x if math.isfinite(x) else None for key, x in self._asdict().items()}


class Scores(NamedTuple):
    """One method on one kind of loss. The metrics are "mae", "rmse", "re", "r2" and "snr"."""

    lost: dict[str, Spread]  # over the hidden samples
    whole: dict[str, Spread]  # over whole windows, measured samples included
    peak_shift: Spread  # the largest among the spectrum's main peaks, in percent

    @classmethod
    def over(cls, trials: Sequence[dict[str, float]]) -> Scores:
        spreads = {key: Spread.of([trial[key] for trial in trials]) for key in trials[0]}
        lost, whole = ({m: spreads[f"{o} {m}"] for m in _HEADINGS} for o in ("lost", "whole"))
        return cls(lost, whole, spreads["peak shift"])


class Scorer:
    """Each channel is centred and divided by its standard deviation, so that all count alike.

    MAE and RMSE stay in the channels' unit, unless they have several.
    """

    def __init__(self, truths: Sequence[Doubles], like: Recording) -> None:
        self.truths, self.samples = truths, sum(map(len, truths))
        self._centres = [np.nan_to_num(mean(truth, axis=0)) for truth in truths]
        centred = self._centred(truths)
        # A constant channel's rounding is not a signal.
        varies = np.any([np.fmax.reduce(t) > np.fmin.reduce(t) for t in truths], axis=0)
        if not varies.any():
            raise ValueError("the recording has no varying samples to score a repair on")
        self.spreads = np.where(varies, np.sqrt(mean(centred**2, axis=0)), 0)
        self._divisors = np.where(varies, self.spreads, np.nan)
        self._truth = centred / self._divisors
        units = set(like.units or [""])
        self.unit = units.pop() if len(units) == 1 else "standard deviations"
        self._to_unit = np.ones(len(varies)) if len(units) else self.spreads
        self._peaks = Peaks(self._truth)
        self.peaks = tuple(self._peaks.frequencies * like.rate) if like.rate else ()

    def _centred(self, parts: Sequence[Samples]) -> Doubles:
        return np.concatenate([p - c for p, c in zip(parts, self._centres, strict=True)])

    def measure(self, repaired: Sequence[Samples], hidden: Sequence[Mask]) -> dict[str, float]:
        known = ~np.isnan(self._truth)
        lost = np.concatenate(hidden) & known
        if not lost.any():
            raise ValueError("this loss hides no known sample that varies")
        # What a method leaves lost counts as the mean.
        result = np.where(known, np.nan_to_num(self._centred(repaired) / self._divisors), np.nan)
        values = {"peak shift": self._peaks.shift(result, np.asarray(lost.any(axis=0)))}
        for over, chosen in (("lost", lost), ("whole", known)):
            truth, error = self._truth[chosen], (result - self._truth)[chosen]
            in_unit = error * np.broadcast_to(self._to_unit, chosen.shape)[chosen]
            with np.errstate(divide="ignore", invalid="ignore"):
                relative = np.sqrt(np.sum(error**2) / np.sum(truth**2))
                values |= {
                    f"{over} mae": np.abs(in_unit).mean(),
                    f"{over} rmse": np.sqrt(np.mean(in_unit**2)),
                    f"{over} re": relative,
                    f"{over} r2": 1 - np.mean(error**2) / truth.var(),
                    f"{over} snr": -20 * np.log10(relative),
                }
        return values


@dataclass(frozen=True)
class Evaluation:
    """`scores[loss][method]`, for the models, "linear" and "interpolation". Prints as a table."""

    scores: dict[str, dict[str, Scores]]
    samples: int  # scored, in each channel
    seeds: int
    noise: float
    unit: str  # of MAE and RMSE
    peaks: tuple[float, ...]  # the spectrum's main ones, in Hz
    note: str

    def as_json(self) -> dict[str, Any]:
        def plain(scores: Scores) -> dict[str, Any]:
            return {
                "lost": {name: spread.as_json() for name, spread in scores.lost.items()},
                "whole": {name: spread.as_json() for name, spread in scores.whole.items()},
                "peak_shift": scores.peak_shift.as_json(),
            }

        scores = {
            loss: {method: plain(scores) for method, scores in methods.items()}
            for loss, methods in self.scores.items()
        }
        return vars(self) | {"scores": scores, "peaks": list(map(float, self.peaks))}

    def __str__(self) -> str:
        noise = f", with {self.noise * 100:g}% noise" if self.noise else ""
        lines = [
            f"{self.samples:,} samples a channel{noise}; "
            f"mean ± standard deviation over {self.seeds} seed{'s' * (self.seeds > 1)}.",
            self.note,
            f"MAE and RMSE are in {self.unit or 'the unit of the recording'}. "
            "Filling with the mean has an RE of 1 over lost samples.",
        ]
        if self.peaks:
            lines.append(f"Main peaks: {', '.join(f'{hertz:.3g}' for hertz in self.peaks)} Hz.")
        rows = []
        for loss, methods in self.scores.items():
            rows += [[], [loss, *_HEADINGS.values(), "peak shift (%)"]]
            for method, scores in methods.items():
                shift = scores.peak_shift.text(".2f")
                rows.append([f"  {method}, lost samples", *_cells(scores.lost), ""])
                rows.append([f"  {method}, whole windows", *_cells(scores.whole), shift])
        widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
        for row in rows:
            lines.append("  ".join(map(str.ljust, row, widths)).rstrip())
        return "\n".join(lines)


def _cells(metrics: dict[str, Spread]) -> list[str]:
    size = metrics["mae"].mean
    decimals = max(0, 2 - math.floor(math.log10(size))) if 0 < size < math.inf else 0
    in_unit = f".{decimals}f" if decimals < 9 else ".2e"
    styles = in_unit, in_unit, ".3f", ".3f", ".1f"
    return [metrics[name].text(style) for name, style in zip(_HEADINGS, styles, strict=True)]
