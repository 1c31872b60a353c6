"""Scores `diagnose` against a user's labels, or against faults injected into healthy channels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import numpy.typing as npt

from shmfast.base import progress
from shmfast.base.arguments import whole_number
from shmfast.base.files import PathLike
from shmfast.diagnosis.findings import UNKNOWN
from shmfast.diagnosis.hours import hours_for_hat
from shmfast.diagnosis.judge import findings
from shmfast.diagnosis.labels import UNLABELLED, labelled_hours
from shmfast.diagnosis.simulation.faults import inject
from shmfast.diagnosis.simulation.randomness import Doubles
from shmfast.diagnosis.verdicts import classes_of, hat_engine
from shmfast.engines.engine import Engine
from shmfast.models.provenance import rows_seen
from shmfast.networks.architecture import FAULTS
from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording


@dataclass(frozen=True, eq=False)
class HatScores:
    """Figures for each class are in the order of `classes`. No verdict counts as a wrong one."""

    confusion: npt.NDArray[np.int64]  # a row for each true class, and a last column for "unknown"
    classes: tuple[str, ...] = FAULTS
    left_out: int = 0  # hours, because the HAT was trained on them

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]], classes: tuple[str, ...] = FAULTS) -> HatScores:
        """From (true label, verdict) pairs."""
        confusion = np.zeros((len(classes), len(classes) + 1), np.int64)
        for truth, verdict in pairs:
            confusion[classes.index(truth), (*classes, UNKNOWN).index(verdict)] += 1
        if not confusion.any():
            raise ValueError("there is no labelled hour to score")
        return cls(confusion, classes)

    @property
    def cases(self) -> npt.NDArray[np.int64]:
        return self.confusion.sum(axis=1)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def precision(self) -> Doubles:
        return self.confusion.diagonal() / np.maximum(self.confusion.sum(axis=0)[:-1], 1)

    @property
    def recall(self) -> Doubles:
        return self.confusion.diagonal() / np.maximum(self.cases, 1)

    @property
    def f1(self) -> Doubles:
        both = self.cases + self.confusion.sum(axis=0)[:-1]
        return 2 * self.confusion.diagonal() / np.maximum(both, 1)

    @property
    def macro_f1(self) -> float:
        return self._macro(self.f1)

    def _macro(self, values: Doubles) -> float:
        """The mean over the classes that have cases."""
        return float(values[self.cases > 0].mean())

    def as_json(self) -> dict[str, Any]:
        figures = {"precision": self.precision, "recall": self.recall, "f1": self.f1}
        return (
            {"accuracy": self.accuracy}
            | {f"macro_{name}": self._macro(values) for name, values in figures.items()}
            | {
                name: dict(zip(self.classes, v.tolist(), strict=True))
                for name, v in figures.items()
            }
            | {"verdicts": [*self.classes, UNKNOWN], "confusion": self.confusion.tolist()}
            | {"hours_left_out": self.left_out}
        )

    def __str__(self) -> str:
        verdicts = (*self.classes, UNKNOWN)
        width = 1 + max(map(len, verdicts))

        def line(name: str, counts: Iterable[object], figures: Iterable[object]) -> str:
            cells = [*(f"{count:>{width}}" for count in counts), *(f"{x:>10}" for x in figures)]
            return f"{name:<{width}}{''.join(cells)}".rstrip()

        columns = self.precision, self.recall, self.f1
        lines = [line("truth", verdicts, ("precision", "recall", "F1"))]
        for n in np.flatnonzero(self.cases):
            lines.append(line(verdicts[n], self.confusion[n], (f"{c[n]:.3f}" for c in columns)))
        lines.append(
            line("macro", [""] * len(verdicts), (f"{self._macro(c):.3f}" for c in columns))
        )
        lines.append(f"accuracy {self.accuracy:.3f} on {self.cases.sum()} cases")
        if self.left_out:
            hours = f"{self.left_out} labelled hour{'s' * (self.left_out > 1)}"
            lines.append(f"left out: {hours} that this HAT was trained on")
        return "\n".join(lines)


@progress.stage("scoring")
def score_labelled(
    recordings: Iterable[Recording], labels: PathLike, model: Engine | PathLike | None = None
) -> HatScores:
    """Hours that the HAT was trained on are left out, since they would flatter it."""
    engine = hat_engine(model)
    classes, trained_on = classes_of(engine), engine.metadata.trained_on
    pairs, left_out = [], 0
    for hour, truths in labelled_hours(recordings, labels, classes):
        if (truths == UNLABELLED).all():
            continue
        if trained_on and rows_seen(hour, trained_on).mean() > 0.5:
            left_out += 1
            continue
        verdicts = zip(truths, _labels(hour, engine), strict=True)
        pairs += [(classes[n], label) for n, label in verdicts if n != UNLABELLED]
    if left_out and not pairs:
        raise ValueError("this HAT was trained on every labelled hour; score it on other hours")
    return replace(HatScores.of(pairs, classes), left_out=left_out)


@progress.stage("scoring")
def score_injected(
    recordings: Iterable[Recording], model: Engine | PathLike | None = None, seeds: int = 5
) -> HatScores:
    """Take every channel as healthy, and give each of its hours each class once for each seed.

    Neighbours get different classes, since a baseline that wanders in all of them is no fault.
    """
    engine, pairs = hat_engine(model), list[tuple[str, str]]()
    if classes_of(engine) != FAULTS:
        raise ValueError("only the seven faults can be injected; score this HAT with --labels")
    generators = [np.random.default_rng(n) for n in range(whole_number("seeds", seeds, 1, 1000))]
    for hour in (hour for whole in recordings for hour in progress.each(hours_for_hat(whole))):
        assert hour.rate
        channels = hour.data.T.astype(np.float64)
        for rng, turn in progress.each(list(product(generators, range(len(FAULTS))))):
            faults = [FAULTS[(turn + 3 * n) % len(FAULTS)] for n in range(len(channels))]
            data = [inject(f, x, hour.rate, rng) for f, x in zip(faults, channels, strict=True)]
            # A lone channel is compared with its untouched self.
            data += list(channels) * (len(channels) == 1)
            labels = _labels(Recording(np.stack(data).T, hour.rate), engine)
            pairs += zip(faults, labels, strict=False)
    return HatScores.of(pairs)


def _labels(hour: Recording, engine: Engine) -> list[str]:
    """As `diagnose` gives them, before it compares the channels' motion with each other."""
    classes = classes_of(engine)
    found = findings(hour, without_dropouts(hour.data), engine, classes)
    return [finding.label if finding.label in classes else UNKNOWN for finding in found]
