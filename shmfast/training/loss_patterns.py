"""Random patterns of lost samples, varied enough that one model serves any of them.

Each is (channels, samples), True where a sample is lost.
"""

import numpy as np
import numpy.typing as npt

Mask = npt.NDArray[np.bool_]


def dead_sensors(rng: np.random.Generator, channels: int, samples: int) -> Mask:
    # Up to three quarters of the sensors, but mostly few.
    count = 1 + int(rng.random() ** 2 * (3 * channels // 4))
    return np.repeat(rng.permutation(channels)[:, None] < count, samples, axis=1)


def scattered(rng: np.random.Generator, channels: int, samples: int) -> Mask:
    return rng.random((channels, samples)) < rng.uniform(0.02, 0.6)


def gaps(rng: np.random.Generator, channels: int, samples: int) -> Mask:
    longest = min(samples, 256) * 0.7
    lost = np.zeros((channels, samples), bool)
    for channel in rng.integers(channels, size=1 + rng.poisson(channels * samples / longest / 2)):
        length = 1 + int(rng.random() * longest)
        start = rng.integers(1 - length, samples)
        lost[channel, max(start, 0) : start + length] = True
    return lost


def dropped_packets(rng: np.random.Generator, channels: int, samples: int) -> Mask:
    """Every channel at once. A run that reaches the end is also how a short recording looks."""
    lost = np.zeros((channels, samples), bool)
    for start in rng.integers(samples, size=1 + rng.poisson(samples / 64)):
        lost[:, start : start + int(32 ** rng.random())] = True
    if rng.random() < 0.2:
        lost[:, rng.integers(samples // 8, samples) :] = True
    return lost


_KINDS = (dead_sensors, scattered, gaps, dropped_packets)
_SHARES = (0.3, 0.32, 0.3, 0.08)
_MIXED = 0.15


def random_loss(rng: np.random.Generator, channels: int, samples: int) -> Mask:
    """One kind of loss, or now and then two at once."""
    kinds = rng.choice(len(_KINDS), size=1 + (rng.random() < _MIXED), replace=False, p=_SHARES)
    return np.any([_KINDS[kind](rng, channels, samples) for kind in kinds], axis=0)
