"""Turns excerpts into what the autoregression learns from: no spikes, no baseline, one size."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from shmfast.models.linear.baseline import Anchor, Baseline
from shmfast.models.linear.outliers import excursions, without_spikes
from shmfast.models.linear.parallel import in_parallel
from shmfast.models.linear.parameters import SPACINGS
from shmfast.models.linear.spacing import choose_spacing
from shmfast.models.linear.survey import Moments
from shmfast.recordings.samples import Doubles, Samples, mean, median

_POWER_ROWS = 64


class Vibration:
    """`parts` are the excerpts' samples."""

    def __init__(self, parts: Sequence[Samples]) -> None:
        raw = Moments.joined(in_parallel(partial(Moments.of, length=SPACINGS[0]), parts))
        self.measured = raw.counts.any(axis=0)
        self.offsets = np.where(self.measured, median(raw.means), 0)
        # The typical variance in a short block, which drift and spikes do not reach.
        quick = median(np.where(raw.variances > 0, raw.variances, np.nan))

        def cleaned(part: Samples) -> tuple[Doubles, Moments]:
            clean = without_spikes(part, np.sqrt(quick))
            return clean, Moments.of(clean, SPACINGS[0])

        self._parts, moments = zip(*in_parallel(cleaned, parts), strict=True)
        self.spacing = choose_spacing(moments, quick)

        def take_out_baseline(part: Doubles) -> tuple[Doubles, Doubles]:
            baseline = Baseline(part, self.spacing, Anchor.guess(self.offsets))
            part -= baseline.between(0, len(part))
            return Moments.of(part, _POWER_ROWS).powers, baseline.least_scales()

        powers, least = zip(*in_parallel(take_out_baseline, self._parts), strict=True)
        self.scales = np.maximum(_sizes(np.concatenate(powers)), median(np.array(least)))

    def write_scaled(self, excerpt: int, out: Doubles) -> None:
        """The channels that vary, over their scales."""
        part, varying = self._parts[excerpt], self.scales > 0
        part = part if varying.all() else part.compress(varying, axis=1)
        np.divide(part, self.scales[varying], out=out)
        if (outlying := excursions(out)).any():
            out[outlying] = np.nan


def _sizes(powers: Doubles) -> Doubles:
    """Each channel's RMS, with its loudest blocks held down so that a jump does not set it."""
    typical = median(np.where(powers > 0, powers, np.nan))
    return np.sqrt(np.fmax(mean(np.minimum(powers, 100 * typical), axis=0), 0))
