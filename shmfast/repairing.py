"""Repairs a whole recording."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from shmfast.api import load
from shmfast.departures import Doubles
from shmfast.engine import Engine
from shmfast.files import PathLike
from shmfast.overlap import OverlapFiller
from shmfast.recording import Recording

# Values handed to the filler at once: enough windows for every thread, in a few megabytes.
_BLOCK_VALUES = 1 << 17


def repair(recording: Recording, model: Engine | PathLike | None = None) -> Recording:
    """Return a copy of `recording` with its lost samples filled; `.filled` marks them.

    `model` is a model file or a loaded engine. Channels are matched by name where both sides have
    names, and by position otherwise. Measured samples never change.
    """
    if not isinstance(recording, Recording):
        raise TypeError("repair takes a Recording: use shmfast.read or shmfast.Recording(array)")
    if model is None:
        raise ValueError("repair needs a model, which `shmfast train` makes from a recording")
    engine = model if isinstance(model, Engine) else load(model)
    filler = OverlapFiller(engine)
    columns = recording.aligned_columns(
        filler.channels, engine.channels, engine.units, engine.rate, "the model"
    )

    filler.preview(recording.data, columns)

    def finished_blocks() -> Iterator[Doubles]:
        step = _BLOCK_VALUES // len(columns)
        for start in range(0, len(recording.data), step):
            yield filler.push(recording.data[start : start + step, columns])
        yield filler.finish()

    data, filled = recording.data.copy(), np.zeros(recording.data.shape, bool)
    done, own_order = 0, np.argsort(columns)
    for block in finished_blocks():
        rows, values = slice(done, done + len(block)), block[:, own_order]
        filled[rows] = np.isnan(data[rows]) & ~np.isnan(values)
        np.copyto(data[rows], values, where=filled[rows])
        done += len(block)
    return replace(recording, data=data, filled=filled, rate=recording.rate or engine.rate)
