"""Chooses how far apart the knots of a model's baseline lie."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shmfast.models.linear.parameters import SPACINGS
from shmfast.models.linear.survey import Moments
from shmfast.recordings.samples import Doubles, median


def choose_spacing(moments: Moments, spans: Sequence[tuple[int, int]], quick: Doubles) -> int:
    """The shortest spacing whose means are nearly the steadiest that any gives.

    As blocks grow, the step from one block's mean to the next (the Allan variance) falls while
    they average vibration away, and rises once they take in drift. The moments are of blocks of the
    shortest spacing, in an array that has excerpts at the rows `spans`. `quick` is each channel's
    variance without its drift.
    """
    ranges = [np.arange(start // SPACINGS[0], -(-stop // SPACINGS[0])) for start, stop in spans]
    places, blocks = np.concatenate([part - part[0] for part in ranges]), np.concatenate(ranges)
    counts = moments.counts[blocks]
    sums = np.where(counts > 0, counts * moments.means[blocks], 0)
    curve: list[Doubles] = []
    for spacing in SPACINGS:
        if np.count_nonzero(places) < 4:
            break
        means = sums / np.where(counts >= spacing / 4, counts, np.nan)
        # The median, so that a jump does not decide.
        curve.append(median((means[1:] - means[:-1])[places[1:] > 0] ** 2) / quick)
        firsts = np.flatnonzero(places % 2 == 0)
        sums, counts = np.add.reduceat(sums, firsts), np.add.reduceat(counts, firsts)
        places = places[firsts] // 2
    known = np.isfinite(curve).all(axis=0)
    if not curve or not known.any():
        return SPACINGS[3]
    # Lost samples will make the means noisy, even if these excerpts have none.
    variances = np.array(curve)[:, known].mean(axis=1) + 0.3 / np.array(SPACINGS[: len(curve)])
    steadiest = np.minimum.accumulate(variances[::-1])[::-1]
    # A rise that a deep fall follows is a slow mode, and the blocks must outlast it.
    falls = variances / steadiest
    first = int(falls.argmax()) if falls.max() > 4 else 0
    good = variances <= 1.2 * steadiest[first] + 0.002 * (1 + variances[first])
    return SPACINGS[first + int(good[first:].argmax())]
