"""The six faults, injected into a healthy channel at its own rate."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shmfast.diagnosis.simulation.randomness import (
    Doubles,
    Rng,
    log_uniform,
    standardised,
    stretched,
    wander,
)


def inject(fault: str, x: Doubles, rate: float, rng: Rng) -> Doubles:
    """A copy of one channel's samples with a random case of `fault`. Lost samples stay lost."""
    lost = np.isnan(x)
    if fault == "normal" or lost.all():
        return x.copy()
    mean = x[~lost].mean()
    centred = np.where(lost, 0, x - mean)
    faulty = _FAULTS[fault](centred, rate, rng)
    return np.where(lost | (faulty == centred), x, faulty + mean)


def _missing(x: Doubles, rate: float, rng: Rng) -> Doubles:
    """Empty or stuck, for all or most of the time."""
    length = len(x) if rng.random() < 0.25 else int(rng.uniform(0.58, 1) * len(x))
    start = rng.choice((0, len(x) - length, int(rng.integers(len(x)))))
    value = rng.choice((np.nan, np.nan, 0, x[start - 1], 5 * x.std() * rng.normal()))
    return np.where((np.arange(len(x)) - start) % len(x) < length, value, x)


def _minor(x: Doubles, rate: float, rng: Rng) -> Doubles:
    """The electronics' own noise, with at most a trace of the vibration."""
    noise = rng.standard_normal(len(x)) if rng.random() < 0.85 else rng.uniform(-1.7, 1.7, len(x))
    if rng.random() < 0.3:
        noise += rng.uniform(0, 0.1) * x / (np.abs(x).max() / 4 or 1)
    if rng.random() < 0.15:
        noise += rng.uniform(0, 0.06) * wander(rng, len(x), log_uniform(rng, 0.5, 30))
    if rng.random() < 0.3:
        period = log_uniform(rng, 0.5, 30) * rate
        ticks = np.arange(rng.uniform(0, period), len(x) - 1, period).astype(int)
        noise[ticks] += rng.choice((-1, 1)) * log_uniform(rng, 2, 10)
    if rng.random() < 0.5:
        step = log_uniform(rng, 0.5, 3)
        noise = np.round(noise / step + rng.uniform(-0.3, 0.3)) * step
    return noise * x.std() * log_uniform(rng, 0.002, 0.05)


def _outlier(x: Doubles, rate: float, rng: Rng) -> Doubles:
    """One to a few dozen spikes of a few samples, the largest well above all of the vibration."""
    height = max(np.abs(x).max(), 6 * x.std()) * log_uniform(rng, 2, 20)
    signs = ((1,), (-1,), (-1, 1), (-1, 1))[rng.integers(4)]
    widest, x = rng.integers(1, 6), x.copy()
    for spike in range(int(log_uniform(rng, 1, 48))):
        width = rng.integers(1, widest + 1)
        start = rng.integers(len(x) - width)
        size = height * (rng.uniform(0.4, 1) if spike else 1)
        x[start : start + width] += rng.choice(signs) * size * rng.uniform(0.7, 1, width)
    return x


def _square(x: Doubles, rate: float, rng: Rng) -> Doubles:
    """Between two rails: the vibration saturates the amplifier, or the amplifier oscillates."""
    kind = rng.random()
    if kind < 0.5:
        rail = np.quantile(np.abs(x[:: 1 + len(x) // 4096]), log_uniform(rng, 0.01, 0.6))
        wave = np.clip(x / (rail or 1), -1, 1)
    else:
        period = rate / log_uniform(rng, 0.02, 4)
        jitter = log_uniform(rng, 0.002, 0.5) if kind < 0.85 else 1.0
        halves = rng.gamma(jitter**-2, jitter**2, int(2.5 * len(x) / period) + 30)
        duty = rng.uniform(0.35, 0.65)
        edges = np.cumsum(halves * period * np.resize((duty, 1 - duty), len(halves)))
        flips = np.bincount(edges[edges < len(x)].astype(int), minlength=len(x))
        wave = np.cumsum(flips) % 2 * 2.0 - 1
    if rng.random() < 0.4:
        rest = rng.standard_normal(len(x)) if rng.random() < 0.5 else np.tanh(standardised(x) / 3)
        wave += log_uniform(rng, 0.005, 0.25) * standardised(rest)
    return wave * x.std() * log_uniform(rng, 1, 50)


def _trend(x: Doubles, rate: float, rng: Rng) -> Doubles:
    """A monotone ramp or curve that dwarfs the vibration."""
    time = np.linspace(0, 1, 512)
    curves = (
        time,
        time ** log_uniform(rng, 0.4, 3),
        np.exp(-log_uniform(rng, 0.5, 6) * time[:: rng.choice((-1, 1))]),
        np.tanh(rng.uniform(1.5, 5) * (time - rng.uniform(0.3, 0.7))),
        np.cumsum(np.exp(rng.uniform(0.2, 0.8) * wander(rng, len(time), 3))),
    )
    curve = standardised(curves[rng.integers(len(curves))]) * rng.choice((-1, 1))
    return x + stretched(curve, len(x)) * x.std() * _dominance(rng, 1.2)


def _drift(x: Doubles, rate: float, rng: Rng) -> Doubles:
    """A baseline that wanders, with several turns."""
    time = np.linspace(0, 1, 2048)
    fastest = max(4, 0.02 * len(x) / rate)  # cycles; the slowest bridges' modes are near 0.05 Hz
    while True:
        cycles = log_uniform(rng, 1.2, fastest if rng.random() < 0.4 else 8)
        kind = rng.random()
        if kind < 0.2:
            curve = np.sin(2 * np.pi * (max(cycles, 1.4) * time + rng.random()))
        elif kind < 0.35:
            curve = np.cumsum(rng.standard_normal(len(time)))
        elif kind < 0.45:
            curve = stretched(rng.standard_normal(3 + int(2 * cycles)), len(time))
        else:
            curve = wander(rng, len(time), cycles, steepness=rng.uniform(1.5, 6))
        curve = standardised(curve)
        # Whatever a parabola explains has too few turns.
        if (curve - np.polyval(np.polyfit(time, curve, 2), time)).std() > 0.5:
            return x + stretched(curve, len(x)) * x.std() * _dominance(rng, 0.9)


def _dominance(rng: Rng, least: float) -> float:
    """A baseline's spread over the vibration's."""
    return log_uniform(rng, least, 10 if rng.random() < 0.6 else 300)


_FAULTS: dict[str, Callable[[Doubles, float, Rng], Doubles]] = {
    "missing": _missing,
    "minor": _minor,
    "outlier": _outlier,
    "square": _square,
    "trend": _trend,
    "drift": _drift,
}
