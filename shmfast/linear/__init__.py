"""The linear method: a vector autoregression around a slow baseline."""

from __future__ import annotations

from collections.abc import Iterable

from shmfast.linear.model import LinearModel
from shmfast.recording import Recording

__all__ = ["LinearModel", "fit_linear"]


def fit_linear(recordings: Recording | Iterable[Recording]) -> LinearModel:
    """Fit the linear method to recordings of one structure, which may have lost samples.

    The model keeps their channels, units and rate, and `shmfast.save` writes it.
    """
    from shmfast.linear.fitting import fit_recordings  # SciPy is slow to import

    return fit_recordings([recordings] if isinstance(recordings, Recording) else list(recordings))
