"""Cross-spectra for a linear model whose file has none, as those of release 0.2.0."""

from __future__ import annotations

import numpy as np

from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.linear.parameters import Parameters
from shmfast.models.metadata import Metadata
from shmfast.models.segments import SEGMENT

# A model of fewer rows, in all or for each channel, predicts too poorly to blame a sensor by.
_ROWS, _ROWS_A_CHANNEL = 2048, 256


def implied_spectra(model: Parameters, known: Metadata) -> CrossSpectra | None:
    """Those of the autoregression."""
    varying, order = np.flatnonzero(model.scales), model.order
    width, rows = len(varying), sum(part.samples for part in known.trained_on or ())
    if width < 2 or 0 < rows < max(_ROWS, _ROWS_A_CHANNEL * width):
        return None
    factor = np.linalg.inv(model.whitening)
    # The newest row against each of the others, and then against older ones by the recursion.
    lags = list((factor[-width:] @ factor.T).reshape(width, -1, width).swapaxes(0, 1)[::-1])
    last = model.whitening[-width:]
    predict = -np.linalg.solve(last[:, -width:], last[:, :-width])
    while len(lags) < SEGMENT:
        lags.append(predict @ np.concatenate(lags[-order:]))
    lagged, scales = np.zeros((SEGMENT, model.sensors, model.sensors)), model.scales[varying]
    lagged[:, varying[:, None], varying] = np.array(lags[:SEGMENT]) * np.outer(scales, scales)
    return CrossSpectra.of_covariances(lagged)
