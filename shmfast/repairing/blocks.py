"""What `repair` and `Stream` share: opening a model, and running its filler."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from shmfast.base import progress
from shmfast.base.arrays import is_module
from shmfast.base.files import PathLike
from shmfast.base.threads import runtime
from shmfast.engines.api import compile, load
from shmfast.engines.engine import Engine
from shmfast.extensions import _native
from shmfast.models.metadata import Scaling
from shmfast.models.repair_model import RepairModel
from shmfast.recordings.samples import Mask, Samples, native_samples

if TYPE_CHECKING:
    from torch import nn


def opened(model: RepairModel | PathLike | nn.Module) -> RepairModel:
    if is_module(model):
        engine = compile(cast("nn.Module", model))
        if not isinstance(engine, Engine):
            raise TypeError(
                f"repair takes a TFGFormer, not a {type(model).__name__} that holds one"
            )
        # A module that does not say how its data was scaled takes the recording's own units.
        engine.scaling = engine.scaling or Scaling("none")
        return engine
    return load(model) if isinstance(model, str | os.PathLike) else cast(RepairModel, model)


def gap_in_rows(max_gap: float | None, rate: float | None) -> float | None:
    if max_gap is None or max_gap in (0, math.inf):
        return max_gap
    if not max_gap > 0:
        raise ValueError(f"the longest gap to fill must be 0 or more seconds, not {max_gap!r}")
    if rate is None:
        raise ValueError("the longest gap to fill is in seconds, so the recording needs a rate")
    # A rate from a time column is a little off, and must not cost a gap its last row.
    return float(np.floor(max_gap * rate + 0.5))


def fill_in_place(
    filler: _native.Filler, data: Samples, columns: Sequence[int] = (), unknown: Sequence[int] = ()
) -> Mask:
    """Returns what was filled. `data` is as `native_samples` gives it.

    It has the filler's channels in its `columns`. The `unknown` channels stay lost, and so do an
    over-long blackout and a channel whose level is unknown.
    """
    return _native.fill_signal(filler, data, columns, unknown, runtime(), progress.advance)


def filled_copy(
    filler: _native.Filler, data: Samples, columns: Sequence[int] = (), unknown: Sequence[int] = ()
) -> tuple[Samples, Mask]:
    result = native_samples(data.copy())
    filled = fill_in_place(filler, result, columns, unknown)
    return result.astype(data.dtype, copy=False), filled
