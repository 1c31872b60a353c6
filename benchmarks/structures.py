"""Simulated structures, and figures of their motion. Frequencies are in cycles a sample."""

from __future__ import annotations

import numpy as np
import numpy.typing as npt
from scipy import signal

from shmfast.recordings.samples import Doubles


def modes(
    samples: int,
    channels: int,
    frequencies: npt.ArrayLike,
    damping: float = 0.015,
    noise: float = 0.05,
    seed: int = 0,
) -> Doubles:
    """Ambient vibration: each channel mixes the modes to an RMS of 1, and has noise on top."""
    rng, frequencies = np.random.default_rng(seed), np.asarray(frequencies)
    settling = int(0.5 / damping / frequencies.min())
    loads = rng.standard_normal((len(frequencies), settling + samples))
    responses = np.array(
        [_response(load, f, damping)[settling:] for load, f in zip(loads, frequencies, strict=True)]
    )
    mixed = responses.T / responses.std(axis=1) @ rng.standard_normal((len(loads), channels))
    return mixed / mixed.std(axis=0) + noise * rng.standard_normal(mixed.shape)


def earthquake(samples: int, channels: int = 14, seed: int = 0) -> Doubles:
    """A burst of ground motion in three directions that dies away, with a peak of 100.

    The modes soften and damp more while it is strong.
    """
    rng, time = np.random.default_rng(seed), np.arange(samples) / samples
    envelope = (time / 0.2) ** 6 * np.exp(6 - time / 0.2 * 6) + 0.01 * np.sin(np.pi * time)
    band = signal.butter(4, [0.01, 0.25], "bandpass", output="sos")
    ground = signal.sosfilt(band, rng.standard_normal((3, samples))) * envelope
    parts = list(ground / ground.std())
    for frequency in rng.uniform(0.03, 0.14, 8):
        load = rng.standard_normal(3) @ ground
        weak, strong = _response(load, frequency, 0.02), _response(load, 0.95 * frequency, 0.05)
        response = weak + envelope.clip(0, 1) * (strong - weak)
        parts.append(response / response.std())
    mixed = np.transpose(parts) @ rng.standard_normal((len(parts), channels))
    mixed += 0.05 * envelope[:, None] * mixed.std() * rng.standard_normal(mixed.shape)
    return 100 * mixed / np.abs(mixed).max()


def _response(load: Doubles, frequency: float, damping: float) -> Doubles:
    angle = 2 * np.pi * frequency
    radius = np.exp(-damping * angle)
    return np.asarray(signal.lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], load))


def fatigue_damage(data: Doubles) -> float:
    """The sum of the cubed ranges of the rainflow cycles, over all channels."""
    total = 0.0
    for channel in data.T:
        steps, turns = np.diff(channel), []
        for turn in channel[np.r_[True, steps[1:] * steps[:-1] < 0, True]].tolist():
            turns.append(turn)
            while len(turns) > 3 and (inner := abs(turns[-2] - turns[-3])) <= min(
                abs(turns[-1] - turns[-2]), abs(turns[-3] - turns[-4])
            ):
                total += inner**3
                del turns[-3:-1]
        total += np.sum(np.abs(np.diff(turns)) ** 3) / 2
    return total


def modal_damping(data: Doubles, frequencies: Doubles, lags: int = 40) -> Doubles:
    """Of the modes nearest those frequencies, by covariance-driven subspace identification."""
    rows, channels = data.shape
    covariances = [data[lag:].T @ data[: rows - lag] / rows for lag in range(2 * lags)]
    hankel = np.block([[covariances[i + j + 1] for j in range(lags)] for i in range(lags)])
    basis, found = np.linalg.svd(hankel)[0], []
    for order in range(14, 32, 2):
        step = np.linalg.lstsq(basis[:-channels, :order], basis[channels:, :order], rcond=None)[0]
        poles = np.log(np.linalg.eigvals(step).astype(complex))
        poles = poles[(poles.imag > 0) & (-poles.real < 0.05 * np.abs(poles))]
        nearest = poles[np.abs(np.abs(poles) / (2 * np.pi) - frequencies[:, None]).argmin(axis=1)]
        found.append(-nearest.real / np.abs(nearest))
    return np.asarray(np.median(found, axis=0))
