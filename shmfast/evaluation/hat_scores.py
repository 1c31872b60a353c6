"""Scores `diagnose` against a user's labels, or against faults injected into healthy channels."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

from shmfast.base.arguments import whole_number
from shmfast.base.files import PathLike
from shmfast.diagnosis.hours import stretches
from shmfast.diagnosis.labels import UNLABELLED, labelled_hours
from shmfast.diagnosis.simulation.faults import inject
from shmfast.diagnosis.simulation.randomness import Doubles
from shmfast.diagnosis.verdicts import UNKNOWN, diagnose, hat_engine
from shmfast.engines.engine import Engine
from shmfast.networks.architecture import FAULTS
from shmfast.recordings.recording import Recording

_VERDICTS = (*FAULTS, UNKNOWN)


@dataclass(frozen=True, eq=False)
class HatScores:
    """Figures for each class are in the order of FAULTS. No verdict counts as a wrong one."""

    confusion: npt.NDArray[np.int64]  # a row for each true class, and a last column for "unknown"

    @classmethod
    def of(cls, pairs: Iterable[tuple[str, str]]) -> HatScores:
        """From (true label, verdict) pairs."""
        confusion = np.zeros((len(FAULTS), len(_VERDICTS)), np.int64)
        for truth, verdict in pairs:
            confusion[FAULTS.index(truth), _VERDICTS.index(verdict)] += 1
        if not confusion.any():
            raise ValueError("there is no labelled hour to score")
        return cls(confusion)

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
            | {name: dict(zip(FAULTS, v.tolist(), strict=True)) for name, v in figures.items()}
            | {"verdicts": list(_VERDICTS), "confusion": self.confusion.tolist()}
        )

    def __str__(self) -> str:
        def line(name: str, counts: Iterable[object], figures: Iterable[object]) -> str:
            cells = [*(f"{count:>8}" for count in counts), *(f"{x:>10}" for x in figures)]
            return f"{name:<8}{''.join(cells)}".rstrip()

        columns = self.precision, self.recall, self.f1
        lines = [line("truth", _VERDICTS, ("precision", "recall", "F1"))]
        for n in np.flatnonzero(self.cases):
            lines.append(line(FAULTS[n], self.confusion[n], (f"{c[n]:.3f}" for c in columns)))
        lines.append(line("macro", [""] * 8, (f"{self._macro(c):.3f}" for c in columns)))
        return "\n".join([*lines, f"accuracy {self.accuracy:.3f} on {self.cases.sum()} cases"])


def score_labelled(
    recordings: Iterable[Recording], labels: PathLike, model: Engine | PathLike | None = None
) -> HatScores:
    engine = hat_engine(model)
    return HatScores.of(
        (FAULTS[truth], verdict.label)
        for hour, classes in labelled_hours(recordings, labels)
        if (classes != UNLABELLED).any()
        for truth, verdict in zip(classes, diagnose(hour, engine), strict=True)
        if truth != UNLABELLED
    )


def score_injected(
    recordings: Iterable[Recording], model: Engine | PathLike | None = None, seeds: int = 5
) -> HatScores:
    """Take every channel as healthy, and give each of its hours each fault once for each seed.

    The untouched hours count once for each seed too, so that all classes weigh the same.
    """
    engine, pairs = hat_engine(model), []
    generators = [np.random.default_rng(n) for n in range(whole_number("seeds", seeds, 1, 1000))]
    for hour in (whole.rows(rows) for whole in recordings for rows in stretches(whole)):
        assert hour.rate
        pairs += [("normal", verdict.label) for verdict in diagnose(hour, engine)] * seeds
        for rng in generators:
            for fault in FAULTS[1:]:
                data = [inject(fault, x.astype(np.float64), hour.rate, rng) for x in hour.data.T]
                faulty = replace(hour, data=np.stack(data).T)
                pairs += [(fault, verdict.label) for verdict in diagnose(faulty, engine)]
    return HatScores.of(pairs)
