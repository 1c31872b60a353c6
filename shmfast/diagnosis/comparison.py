"""Compares a recording's channels with a model of the structure, or with their own past."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.diagnosis.findings import duration
from shmfast.extensions import _native
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.repair_model import RepairModel
from shmfast.models.segments import wander
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Samples, native_samples

# A fault must last this many hops. Something that shakes one sensor alone may last fewer.
_LASTING = 3
# With no model, the first so many rows are the reference for a few times as many, and so on.
_FIRST_ROWS, _GROWTH = 4096, 4


class Fault(NamedTuple):
    """A channel that holds `gain` times the signal of channel `source`, `lag` rows late."""

    label: str
    source: int
    gain: float = 1.0  # 0 for one that follows no other
    lag: float = 0.0


class Disagreement(NamedTuple):
    column: int
    rows: range
    fault: Fault  # its source is a column too
    reason: str


class Comparison:
    """Of a whole recording. `mismatch` says why the reference does not fit, if it does not."""

    def __init__(self, recording: Recording, data: Samples, reference: RepairModel | None) -> None:
        """`data` is the recording's, with its dropouts lost."""
        self._recording, self._data = recording, data
        self._spectra = reference and reference.metadata.spectra
        self._columns = list(range(recording.data.shape[1]))
        self.mismatch: str | None = None
        self.disagreements: list[Disagreement] = []
        if reference:
            columns = reference.metadata.columns_in(recording, reference.filler().channels)
            self._columns = columns if self._spectra else self._columns
        self._names = [recording.names()[column] for column in self._columns]
        if self._spectra:
            self._with_reference(data, self._spectra)
        elif len(self._columns) > 2:
            self._with_itself(data)

    def wander(self, rows: slice) -> Doubles | None:
        """How far each channel's baseline strays there, over how far it does in the reference."""
        if not self._spectra or self.mismatch:
            return None
        usual = self._spectra.wander[np.argsort(self._columns)]
        return wander(self._data[rows], self._spectra.step) / (usual + 1e-300)

    def _with_reference(self, data: Samples, spectra: CrossSpectra) -> None:
        watch = self._watched(data, spectra)
        if not watch.mostly_mismatched:
            self._note(watch, 0, len(data), "")
            return
        assert watch.last_mismatch
        self.mismatch = watch.last_mismatch.explained(self._names)
        for channel, source in enumerate(watch.last_mismatch.order):
            if channel != source:
                self._add(channel, range(len(data)), _native.Fault.swapped(source), "")

    def _with_itself(self, data: Samples) -> None:
        known = _FIRST_ROWS
        while known + _FIRST_ROWS // 2 <= len(data):
            end = known * _GROWTH
            spectra = CrossSpectra.learn([data[:known]])
            if spectra and self._lasting(
                watch := self._watched(data[known : end + known], spectra)
            ):
                # A longer reference would take in the fault.
                watch = self._watched(data[known:], spectra) if end + known < len(data) else watch
                span = duration(known / (self._recording.rate or 1))
                self._note(watch, known, len(data), f", compared with the first {span}")
                return
            known = end

    def _watched(self, data: Samples, spectra: CrossSpectra) -> _native.Watch:
        return _native.Watch(spectra.native, native_samples(data), self._columns)

    def _lasting(self, watch: _native.Watch) -> bool:
        return any(episode.hops >= _LASTING for episode in watch.episodes)

    def _note(self, watch: _native.Watch, first: int, total: int, basis: str) -> None:
        # Against a reference, a short recording need only be faulty throughout.
        enough = _LASTING if first else min(_LASTING, max(total // watch.hop - 1, 1))
        for episode in watch.episodes:
            if episode.hops >= enough:
                rows = range(first + episode.began, first + episode.ended)
                self._add(episode.channel, rows, episode.fault, basis)

    def _add(self, channel: int, rows: range, found: _native.Fault, basis: str) -> None:
        reason = found.described(self._names, self._recording.rate or 0) + basis
        fault = Fault(found.label, self._columns[found.source], found.gain, found.lag)
        self.disagreements.append(Disagreement(self._columns[channel], rows, fault, reason))
