"""What a healthy accelerometer records on a random structure.

The range is wide on purpose: whatever HAT has not seen as normal, it may call a fault.
"""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
from scipy import fft

from shmfast.diagnosis.simulation.randomness import Doubles, Rng, log_uniform, standardised, wander
from shmfast.networks.architecture import HAT_RATE

_BAND = HAT_RATE / 2
# Steps of 0.2%, which resolve the most lightly damped mode.
_FREQUENCIES = np.geomspace(0.01, 50, 4096).astype(np.float32)


def healthy(rng: Rng, count: int, rate: float) -> Doubles:
    """`count` samples at `rate` Hz, whose vibration below 5 Hz has a spread of about 1."""
    x = _response(rng, count, rate)
    if rng.random() < 0.35:
        x = x + log_uniform(rng, 0.3, 8) * _machinery(rng, count, rate)
    # The noise floor is sized by its part below 5 Hz.
    floor = log_uniform(rng, 0.01, 1) * (rate / HAT_RATE) ** 0.5
    x = x + floor * rng.standard_normal(count, np.float32)
    if rng.random() < 0.25:
        x = x + log_uniform(rng, 0.03, 0.35) * wander(rng, count, log_uniform(rng, 0.3, 100))
    x = x.astype(np.float64) + rng.normal() * log_uniform(rng, 0.01, 1000)
    if rng.random() < 0.15:
        step = log_uniform(rng, 0.05, 0.7)
        x = np.round(x / step) * step
    return x


def lose_some(rng: Rng, x: Doubles, rate: float) -> Doubles:
    """A copy with up to about a third of its samples lost, which is not yet the fault "missing"."""
    x, share = x.copy(), log_uniform(rng, 0.005, 0.38)
    if rng.random() < 0.4:
        x[rng.random(len(x), np.float32) < share] = np.nan
        return x
    length = max(1, int(log_uniform(rng, min(0.2 * rate, share * len(x)), share * len(x))))
    for start in rng.integers(len(x) - length, size=round(share * len(x) / length)):
        x[start : start + length] = np.nan
    return x


def _response(rng: Rng, count: int, rate: float) -> Doubles:
    size = fft.next_fast_len(count, real=True)
    frequencies = fft.rfftfreq(size, 1 / rate)
    transfer = np.interp(frequencies, _FREQUENCIES, _transfer(rng, rate)).astype(np.complex64)
    low = transfer[frequencies <= _BAND]
    transfer /= np.sqrt(np.vdot(low, low).real / len(transfer))
    force = rng.standard_normal(size, np.float32)
    force[:count] *= _loading(rng, count, rate)
    return fft.irfft(fft.rfft(force) * transfer, size)[:count]


def _transfer(rng: Rng, rate: float) -> npt.NDArray[np.complex64]:
    """From force to the logger's input: a sum of modes, a coloured load, and filters."""
    modes = int(log_uniform(rng, 1, 24))
    lowest = log_uniform(rng, 0.05, 4.2) if rng.random() < 0.6 else rng.uniform(0.5, 4.2)
    highest = min(0.48 * rate, lowest * log_uniform(rng, 1.5, 60))
    natural = lowest * (highest / lowest) ** np.append(0, rng.random(modes - 1))
    damping = log_uniform(rng, 0.004, 0.06) * np.exp(0.4 * rng.standard_normal(modes))
    # Sized by the energy that each mode gets, with the lowest always in sight.
    shares = np.append(1, rng.standard_normal(modes - 1) * log_uniform(rng, 0.3, 2.5))
    sizes = (shares * np.sqrt(damping / natural)).astype(np.float32)

    ratio = _FREQUENCIES / natural[:, None].astype(np.float32)
    poles = 1 - ratio**2 + 2j * damping[:, None].astype(np.float32) * ratio
    # Acceleration has the power 2; a load that falls with frequency acts as a lower one.
    order = int(rng.choice(3, p=(0.15, 0.3, 0.55)))
    transfer = (sizes[:, None] * ratio**order / poles).sum(axis=0)
    if rng.random() < 0.4:
        transfer /= 1 + 1j * _FREQUENCIES / (lowest * log_uniform(rng, 1, 10))
    if order == 0 or rng.random() < 0.4:
        corner = 1j * _FREQUENCIES / (lowest * rng.uniform(0.1, 0.6))
        transfer *= (corner / (1 + corner)) ** rng.integers(1, 5)
    return transfer


def _loading(rng: Rng, count: int, rate: float) -> Doubles:
    """The force's strength over time: gusts, traffic, knocks and earthquakes on a level of 1."""
    seconds = count / rate
    level = np.ones(count)
    if rng.random() < 0.7:
        gusts = wander(rng, count, seconds / log_uniform(rng, 10, 3000))
        level = np.exp(log_uniform(rng, 0.1, 1.1) * np.minimum(gusts, 2.5))
    if rng.random() < 0.1:  # a machine starts or stops, or the road opens
        level[rng.integers(count) :: rng.choice((-1, 1))] *= log_uniform(rng, 1.5, 10)

    def add_events(number: int, duration: float, strength: float) -> None:
        for _ in range(number):
            length = max(2, int(duration * rate * rng.uniform(0.5, 1.5)))
            span = level[(start := rng.integers(count)) : start + length]
            phase = np.arange(1, len(span) + 1) * (8 / length)
            span += strength * rng.uniform(0.3, 1) * phase * np.exp(1 - phase)

    if rng.random() < 0.4:
        vehicles = 1 + int(seconds / log_uniform(rng, 20, 1500))
        add_events(vehicles, log_uniform(rng, 3, 60), log_uniform(rng, 2, 50))
    if rng.random() < 0.3:
        knocks = 1 + int(seconds / log_uniform(rng, 40, 2000))
        add_events(knocks, log_uniform(rng, 0.6, 3), log_uniform(rng, 3, 25))
    if rng.random() < 0.12:
        add_events(int(rng.integers(1, 3)), log_uniform(rng, 10, 200), log_uniform(rng, 10, 2000))
    return level


def _machinery(rng: Rng, count: int, rate: float) -> Doubles:
    """A rotor or shed vortices: a few harmonics, whose speed and size vary."""
    seconds = count / rate
    speed = 1 + log_uniform(rng, 0.001, 0.08) * wander(rng, count, seconds / 300)
    phase = (np.cumsum(speed) * (2 * np.pi * log_uniform(rng, 0.1, 4) / rate)).astype(np.float32)
    tones = np.sin(phase)
    for multiple in rng.integers(2, 7, size=rng.integers(3)).tolist():
        tones += rng.uniform(0.1, 1) * np.sin(multiple * phase + rng.uniform(0, 2 * np.pi))
    swell = wander(rng, count, seconds / log_uniform(rng, 20, 1000))
    return standardised(tones * np.exp(rng.uniform(0.05, 0.6) * swell))
