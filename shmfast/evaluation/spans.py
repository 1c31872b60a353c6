"""Which rows an evaluation scores, and which its linear yardstick is fitted on."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from shmfast.evaluation.losses import WINDOW
from shmfast.models.provenance import rows_seen
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Doubles, Mask, runs

_SHORTEST = 64
_FITTED_SHARE = 0.7
_STRETCH = 4 * WINDOW


class HeldOut(NamedTuple):
    fitted: list[Recording]
    scored: list[Recording]
    as_trained: bool  # the fitted rows are the model's own
    note: str


def in_one_order(recordings: Sequence[Recording], models: Iterable[RepairModel]) -> list[Recording]:
    """With their channels in the first model's order, or else in the first recording's."""
    model, first = next(iter(models), None), recordings[0]
    like = model.metadata if model else first
    ordered = []
    for own in recordings:
        if model:
            own = own.with_channels(count := model.filler().channels)
            columns = model.metadata.columns_in(own, count)
        else:
            layout = first.data.shape[1], first.channels, first.units, first.rate
            columns = own.aligned_columns(*layout, "the first recording")
        if first.channels and own.channels and not like.channels:
            columns = own.columns_of(first.channels)
        data = own.data[:, columns]
        if own.filled is not None:
            data[own.filled[:, columns]] = np.nan  # an earlier repair's fill is no truth
        names, units = (x and [x[c] for c in columns] for x in (own.channels, own.units))
        known = own.rate or like.rate, names or like.channels, units or like.units
        ordered.append(Recording(data, *known, own.start, filters=own.filters))
    return ordered


def held_out(recordings: Sequence[Recording], models: Mapping[str, RepairModel]) -> HeldOut:
    """No model is scored on rows that any of them was trained on."""
    trained_on = [part for model in models.values() for part in model.metadata.trained_on or ()]
    used = [rows_seen(recording, trained_on) for recording in recordings]
    subject = "a model" if len(models) > 1 else "the model"
    if as_trained := any(mask.any() for mask in used):
        note = f"The rows that {subject} was trained on are left out."
        if [model.kind for model in models.values()] != ["linear"]:
            note += " The linear method learns from the same ones."
    else:
        used = [np.arange(len(r.data)) < _FITTED_SHARE * len(r.data) for r in recordings]
        note = f"The linear method learns the first {_FITTED_SHARE:.0%}, and the rest is scored."
    if unknown := [repr(name) for name, model in models.items() if not model.metadata.trained_on]:
        note += (
            f" The training data of {', '.join(unknown)} is unknown: be sure that this is not it."
        )
    scored = [part for r, mask in zip(recordings, used, strict=True) for part in _parts(r, ~mask)]
    scored = [part for part in scored if len(part.data) >= _SHORTEST]
    if not scored:
        raise ValueError(
            f"{subject} was trained on all of this; evaluate it on another recording"
            if as_trained
            else f"an evaluation needs {np.ceil(_SHORTEST / (1 - _FITTED_SHARE)):.0f} samples"
        )
    fitted = [part for r, mask in zip(recordings, used, strict=True) for part in _parts(r, mask)]
    return HeldOut(fitted, scored, as_trained, note)


def _parts(recording: Recording, chosen: Mask) -> list[Recording]:
    return [recording.rows(slice(start, stop)) for start, stop in zip(*runs(chosen), strict=True)]


def bounded(recordings: Sequence[Recording], values: int) -> list[Doubles]:
    """Their samples, or evenly spread stretches that hold about `values`."""
    spans = [recording.data for recording in recordings]
    if sum(span.size for span in spans) > values:
        spans = [s[t : t + _STRETCH] for s in spans for t in range(0, len(s), _STRETCH)]
        spans = [span for span in spans if not np.isnan(span).all()] or spans
        count = min(max(values // (_STRETCH * spans[0].shape[1]), 1), len(spans))
        spans = [spans[n * len(spans) // count] for n in range(count)]
    return [span.astype(np.float64) for span in spans]
