"""Loss of a random kind and size, varied enough that one model serves any pattern."""

import numpy as np
from numpy.random import Generator

from shmfast.recordings import loss_patterns
from shmfast.recordings.loss_patterns import Shape
from shmfast.recordings.samples import Mask


def _dead_sensors(rng: Generator, shape: Shape) -> Mask:
    # Up to three quarters of the sensors, but mostly few.
    count = 1 + int(rng.random() ** 2 * (3 * shape[1] // 4))
    return loss_patterns.dead_sensors(rng, shape, count, shape[0])


def _scattered(rng: Generator, shape: Shape) -> Mask:
    return loss_patterns.scattered(rng, shape, rng.uniform(0.02, 0.6))


def _gaps(rng: Generator, shape: Shape) -> Mask:
    """Each channel's have a length of their own."""
    longest = int(min(shape[0], 256) * 0.7)
    lengths = rng.integers(1, longest + 1, shape[1]).tolist()
    return np.hstack([loss_patterns.gaps(rng, (shape[0], 1), n, 2 * longest) for n in lengths])


def _dropped_packets(rng: Generator, shape: Shape) -> Mask:
    lost = loss_patterns.blackouts(rng, shape, int(32 ** rng.random()), 64)
    if rng.random() < 0.2:  # how a recording that is shorter than the window looks
        lost[rng.integers(shape[0] // 8, shape[0]) :] = True
    return lost


_KINDS = (_dead_sensors, _scattered, _gaps, _dropped_packets)
_SHARES = (0.3, 0.32, 0.3, 0.08)
_MIXED = 0.15


def random_loss(rng: Generator, shape: Shape) -> Mask:
    """One kind of loss, or now and then two at once."""
    kinds = rng.choice(len(_KINDS), size=1 + (rng.random() < _MIXED), replace=False, p=_SHARES)
    return np.asarray(np.any([_KINDS[kind](rng, shape) for kind in kinds], axis=0))
