"""Simulated structures, and sensors on them that lie."""

import numpy as np
from scipy import signal


def vibration(rate=20, seconds=600, modes=(0.8, 2.1), seed=0):
    """Resonators under white noise: made another way than the structures that HAT learned from."""
    rng = np.random.default_rng(seed)
    force = rng.standard_normal((len(modes) + 1, round(rate * seconds)))
    filters = [signal.iirpeak(mode, 25, fs=rate) for mode in modes]
    x = sum(signal.lfilter(*taps, f) for taps, f in zip(filters, force[1:], strict=True))
    return x / x.std() + 0.05 * force[0]


def structure(rows, seed=0, channels=6, modes=(0.8, 2.1, 3.4), rate=20):
    """Channels that mix a few modes, with 3% noise. The seed changes only the loading."""
    shapes = np.random.default_rng(1).standard_normal((len(modes), channels))
    rng = np.random.default_rng(seed)
    force = rng.standard_normal((len(modes), rows))
    filters = [signal.iirpeak(mode, 12, fs=rate) for mode in modes]
    motion = np.array([signal.lfilter(*taps, f) for taps, f in zip(filters, force, strict=True)])
    return (motion.T / motion.std(axis=1)) @ shapes + 0.03 * rng.standard_normal((rows, channels))
