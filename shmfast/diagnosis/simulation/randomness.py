"""Random sizes and curves, from which structures and faults are simulated."""

from __future__ import annotations

import math

import numpy as np
import numpy.typing as npt

Doubles = npt.NDArray[np.float64]
Rng = np.random.Generator


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def standardised(x: Doubles) -> Doubles:
    return (x - x.mean()) / (x.std() or 1.0)


def stretched(points: Doubles, count: int) -> Doubles:
    """Straight lines through evenly spaced points, as `count` samples."""
    return np.interp(np.linspace(0, len(points) - 1, count), np.arange(len(points)), points)


def wander(rng: Rng, count: int, cycles: float, steepness: float = 4.0) -> Doubles:
    """A curve of unit variance, whose spectrum falls off above `cycles` in its whole length."""
    points = 1 << math.ceil(math.log2(max(256, 16 * cycles)))
    # The curve is half of a periodic one, so that its two ends are unrelated.
    gains = 1 / (1 + (np.arange(points + 1) / (2 * cycles)) ** steepness)
    spectrum = gains * (rng.standard_normal(points + 1) + 1j * rng.standard_normal(points + 1))
    return stretched(standardised(np.fft.irfft(spectrum)[:points]), count)
