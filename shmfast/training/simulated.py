"""HAT's examples from simulated structures."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.diagnosis.labels import Classes
from shmfast.diagnosis.simulation.faults import inject
from shmfast.diagnosis.simulation.randomness import Doubles, Rng, log_uniform
from shmfast.diagnosis.simulation.structures import healthy, lose_some
from shmfast.networks.architecture import FAULTS, HAT_RATE, SEGMENT
from shmfast.networks.hat_preparation import prepare_for_hat

Singles = npt.NDArray[np.float32]

# Normal has the largest share, so that a doubtful case is called normal.
_SHARES = (0.33, 0.03, 0.08, 0.14, 0.08, 0.15, 0.19)
# Higher rates cost more to simulate, and look the same once prepared.
_RATES, _RATE_SHARES = (10, 20, 30, 50), (0.2, 0.6, 0.14, 0.06)
_NORMAL, _MISSING = FAULTS.index("normal"), FAULTS.index("missing")


class Labelled(NamedTuple):
    x: Singles  # prepared, (batch, 500 * segments)
    classes: Classes  # (batch,)
    segment_classes: Classes | None = None  # (batch, segments): each segment, judged alone


def simulated_batch(seed: tuple[int, ...], segments_in_all: int) -> Labelled:
    """Examples of one length, from 10 to 70 minutes; short ones teach most for their cost."""
    rng = np.random.default_rng(seed)
    segments = int(rng.choice((12, 72, log_uniform(rng, 12, 85)), p=(0.3, 0.12, 0.58)))
    classes = rng.choice(len(FAULTS), max(1, round(segments_in_all / segments)), p=_SHARES)
    x, segment_classes = zip(*(_example(rng, FAULTS[c], segments) for c in classes), strict=True)
    return Labelled(np.stack(x), classes, np.stack(segment_classes))


def _example(rng: Rng, fault: str, segments: int) -> tuple[Singles, Classes]:
    while True:
        rate = int(rng.choice(_RATES, p=_RATE_SHARES))
        before = healthy(rng, int(segments * SEGMENT * rate / HAT_RATE), rate)
        if rng.random() < 0.15:
            before = lose_some(rng, before, rate)
        after = inject(fault, before, rate, rng)
        prepared = prepare_for_hat(after[None], rate)[0]
        if _survives_preparation(fault, prepared, before, rate):
            break
    lost, changed = np.isnan(after), (after != before) & ~np.isnan(before)
    classes = np.where(changed.reshape(segments, -1).any(axis=1), FAULTS.index(fault), _NORMAL)
    return prepared, np.where(lost.reshape(segments, -1).all(axis=1), _MISSING, classes)


def _survives_preparation(fault: str, prepared: Singles, before: Doubles, rate: float) -> bool:
    """A fault that HAT cannot see would teach it to accuse healthy channels."""
    if fault == "outlier":
        peak = np.abs(prepare_for_hat(before[None], rate)).max()
        return bool(np.abs(prepared).max() > max(7, min(1.3 * peak, 20)))
    if fault == "square":
        return bool(np.square(np.square(prepared)).mean() < 2)  # a Gaussian's kurtosis is 3
    return True
