"""One repair from file to file: read, perhaps take faults out, fill, write, and perhaps report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from shmfast.base import progress
from shmfast.base.files import PathLike
from shmfast.base.timing import timed
from shmfast.engines import api
from shmfast.engines.engine import Engine
from shmfast.jobs.reading import read_joined
from shmfast.models.linear import LinearModel
from shmfast.models.repair_model import RepairModel
from shmfast.recordings import formats
from shmfast.recordings.contents import listed
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import chunks
from shmfast.repairing.repaired import Repaired
from shmfast.repairing.whole_recording import Fill, repair

if TYPE_CHECKING:
    from shmfast.diagnosis import Verdict

_UNTAUGHT = "its neighbours could not teach its dead channels: {}"


@dataclass(frozen=True)
class Job:
    """The options of `shmfast repair`. It is plain data, so it can be sent to a worker."""

    reading: ReadOptions
    model: str | None = None
    hat: str | None = None
    max_gap: float | None = None
    faults: tuple[str, ...] = ()  # the classes whose measured samples are replaced
    backend: str = "cpu"
    precision: str | None = None
    threads: int | None = None
    fill: Fill = "mean"
    seed: int = 0


class Outcome(NamedTuple):
    before: Recording
    after: Repaired
    verdicts: list[Verdict]
    notes: list[str]  # on what was replaced, and what was not diagnosed
    seconds: float  # that the filling took

    def headline(self) -> str:
        after = self.after
        assert after.filled is not None
        filled, earlier = np.count_nonzero(after.filled), self.before.filled
        if earlier is not None:
            filled -= sum(np.count_nonzero(earlier[r] & after.filled[r]) for r in chunks(earlier))
        if not filled and not after.unfilled:
            return f"none of the {after.data.size:,} samples is lost, so nothing was filled"
        speed = after.rate and len(after.data) / after.rate / max(self.seconds, 1e-6)
        return (
            f"filled {filled:,} of {after.data.size:,} samples in {self.seconds:.2f} s"
            + (f", {speed:,.0f} times real time" if speed else "")
            + f" ({after.method})"
        )


class Repairer:
    """A job with its models loaded, for any number of recordings."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.model: Engine | LinearModel | None = None
        if job.model is not None:
            self.model = api.load(job.model, job.backend, job.precision, job.threads)
        self.hat = self._opened_hat() if job.hat else None

    def run(
        self,
        inputs: Sequence[PathLike],
        output: PathLike,
        diagnosing: bool,
        *,
        neighbours: Sequence[PathLike] = (),
    ) -> Outcome:
        """`neighbours` are other files of the structure, to learn a dead channel from."""
        before, notes = read_joined(inputs, self.job.reading), []
        try:
            others = [read_joined([path], self.job.reading) for path in neighbours]
        except (ValueError, OSError) as error:
            others, notes = [], [_UNTAUGHT.format(error)]
        if self.model:
            before = before.with_channels(self.model.stored.sensors)
            before.rate = before.rate or self.model.metadata.rate
        elif others:
            before = before.with_channels(others[0].data.shape[1])
        notes += before.doubts()
        verdicts = self._diagnose(before, notes) if diagnosing or self.job.faults else []
        marked = None
        if self.job.faults:
            from shmfast.diagnosis import mark_faulty

            marked = mark_faulty(before, verdicts, self.job.faults)

        damaged = marked.recording if marked else before
        with progress.stage("repairing"):
            after, seconds = timed(self._fill, damaged, others, notes)
        if marked:
            kept = _put_back(before, after, {verdict.channel for verdict in marked.removed})
            replaced = [verdict for verdict in marked.removed if verdict.channel not in kept]
            notes += _fault_notes(replaced, marked.spared, kept)
        formats.write(after, output)
        return Outcome(before, after, verdicts, notes, seconds)

    def _fill(self, recording: Recording, others: list[Recording], notes: list[str]) -> Repaired:
        def fill(model: RepairModel | None) -> Repaired:
            job = self.job
            return repair(recording, model, job.max_gap, job.fill, job.seed, job.reading.keep_flat)

        if others:
            from shmfast.jobs.neighbours import repair_from_neighbours

            try:
                return repair_from_neighbours(recording, others, fill)
            except ValueError as error:
                notes.append(_UNTAUGHT.format(error))
        return fill(self.model)

    @progress.stage("diagnosing")
    def _diagnose(self, recording: Recording, notes: list[str]) -> list[Verdict]:
        from shmfast.diagnosis import diagnose, reason_to_refuse

        if not (reason := reason_to_refuse(recording)):
            hat, keep_flat = self.hat or self._opened_hat(), self.job.reading.keep_flat
            return diagnose(recording, hat, True, reference=self.model, keep_flat=keep_flat)
        if self.job.faults:
            raise ValueError(f"--replace-faulty cannot be used: {reason}")
        notes.append(f"faults were not looked for: {reason}")
        return []

    def _opened_hat(self) -> Engine:
        from shmfast.diagnosis.verdicts import hat_engine  # most repairs need none of diagnosis

        return hat_engine(self.job.hat, self.job.threads)


def _put_back(before: Recording, after: Repaired, faulty: set[str]) -> list[str]:
    """Restore the faulty samples that were not rebuilt. Returns the channels where none was."""
    np.copyto(after.data, before.data, where=np.isnan(after.data))
    is_measured = dict(zip(before.names(), ~np.isnan(before.data).all(axis=0), strict=True))
    kept = [
        part.channel
        for part in after.unfilled
        if part.channel in faulty and is_measured[part.channel]
    ]
    after.unfilled = [part for part in after.unfilled if part.channel not in kept]
    return kept


def _fault_notes(
    replaced: Sequence[Verdict], spared: Sequence[Verdict], kept: Sequence[str]
) -> list[str]:
    def described(verdicts: Sequence[Verdict]) -> str:
        counts = Counter(f"{verdict.label} in {verdict.channel}" for verdict in verdicts)
        return listed([name + f" ({n} hours)" * (n > 1) for name, n in counts.items()])

    notes = [f"replaced as faulty: {described(replaced)}"] if replaced else []
    if spared:
        notes.append(f"kept as measured, since too few channels are healthy: {described(spared)}")
    if kept:
        notes.append(
            f"kept as measured, since only a model can rebuild a channel that is faulty "
            f"throughout: {listed(kept)}"
        )
    return notes or ["no fault of the chosen classes was found, so nothing measured was replaced"]
