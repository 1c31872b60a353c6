"""The linear method: a vector autoregression around a slow baseline."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from shmfast.models.linear.model import LinearModel
from shmfast.recordings.recording import Recording, as_recordings

__all__ = ["LinearModel", "fit_linear"]


def fit_linear(recordings: Recording | Iterable[Recording], keep_flat: bool = False) -> LinearModel:
    """Fit the linear method to recordings of one structure, which may have lost samples.

    The model keeps their channels, units and rate, and `shmfast.save` writes it. Dropouts that
    were written as numbers are left out, unless `keep_flat`.
    """
    from shmfast.models.linear.levels import fit_recordings  # a stored model needs none of it

    recordings = as_recordings(recordings, "fit_linear")
    model = fit_recordings(recordings, keep_flat)
    return replace(model, metadata=model.metadata.with_spectra_of(recordings, model.sensors))
