"""Estimates a repair's error, by hiding known samples in the pattern of the recording's loss."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shmfast.recordings.samples import (
    Doubles,
    Indices,
    Mask,
    Samples,
    chunks,
    in_blocks,
    mean,
    measured_counts,
    median,
    run_lengths,
)

# Takes a damaged copy of those rows of the recording, and returns it repaired.
Trial = Callable[[Samples, slice], Samples]

# Where little is lost, patterns are laid over each other until they hide this share of a trial.
_HIDDEN_SHARE = 0.02
_MOST_OVERLAYS = 24
# Longer runs are gaps, and shorter ones are scattered loss.
_SCATTERED = 16
# The scattered samples of a channel that a trial needs, however many its rows have already lost.
_LITTLE = 32
_LOUDNESS_ROWS = 256
_ENOUGH_SAMPLES = 4


class ExpectedError(NamedTuple):
    rms: float  # in the channel's unit
    relative: float  # to the channel's vibration: 1 is no better than its mean


def expected_errors(
    data: Samples, filled: Mask, trial: Trial, length: int, count: int, sees_ahead: bool
) -> dict[int, ExpectedError]:
    """For each column that was filled and has known samples, from `count` trials of `length` rows.

    `sees_ahead` says that the repair joins the two ends of a long gap, and does not hold a level.
    """
    length = min(length, len(data))
    margin = length // 16
    known = measured_counts(data, length)
    starts = np.minimum(np.arange(len(known)) * length, len(data) - length)
    repaired = np.array([filled[start : start + length].sum(axis=0) for start in starts])
    wanted = np.flatnonzero(repaired.any(axis=0) & known.any(axis=0))
    if not len(wanted):
        return {}

    rng = np.random.default_rng(0)
    hidden_so_far, errors, powers, weights, tested = np.zeros((5, data.shape[1]))
    loudness, at_losses = _loudness(data, filled)
    suitability = (known.mean(axis=1) / length) ** 4

    def least_tested() -> int:
        return int(wanted[hidden_so_far[wanted].argmin()])

    def draw(chances: Doubles | Indices) -> int:
        return int(rng.choice(len(chances), p=chances / chances.sum()))

    for _ in range(count):
        target = draw(suitability * (known[:, least_tested()] / length) ** 4)
        suitability[target] *= 1e-3
        rows = slice(starts[target], starts[target] + length)
        truth = data[rows]
        lost, pattern = np.isnan(truth), np.zeros(truth.shape, bool)
        for _ in range(_MOST_OVERLAYS):
            origin = starts[draw(repaired[:, least_tested()])]
            added = np.roll(filled[origin : origin + length], rng.integers(length), axis=0)
            hidden_so_far += (added & ~lost).any(axis=0) + 1e-3 * added.any(axis=0)
            pattern |= added
            if pattern.mean() >= _HIDDEN_SHARE and hidden_so_far[wanted].all():
                break
            if pattern.mean() >= 5 * _HIDDEN_SHARE:
                break
        # Real gaps have ends, which show where the baseline is.
        pattern[:margin] = pattern[length - margin :] = False
        weight = _thinned(pattern, lost, rng)
        result = trial(np.where(weight > 0, np.nan, truth), rows).astype(np.float64)
        weight[np.isnan(result)] = 0
        tested += (weight > 0).sum(axis=0)
        errors += np.nansum(weight * (result - truth) ** 2, axis=0)
        powers += np.nansum(weight * (truth - mean(truth, axis=0)) ** 2, axis=0)
        weights += (
            weight * loudness[np.arange(rows.start, rows.stop) // _LOUDNESS_ROWS, None]
        ).sum(0)

    found = {}
    for column in wanted[tested[wanted] >= _ENOUGH_SAMPLES].tolist():
        # Errors grow with the shaking, which may differ between the trials and the real losses.
        to_losses = at_losses[column] / weights[column]
        error, power = errors[column] * to_losses, powers[column] * to_losses
        if (dead := (known[:, column] == 0) & (repaired[:, column] > 0)).any():
            share = repaired[dead, column].sum() / repaired[:, column].sum()
            error += share * _wander(data[:, column : column + 1], dead, length, sees_ahead)
        relative = np.sqrt(error / power) if power > 0 else float(error > 0)
        found[column] = ExpectedError(float(np.sqrt(error)), float(relative))
    return found


def _loudness(data: Samples, filled: Mask) -> tuple[Doubles, Doubles]:
    """The channels' common power in each block, and its mean over each one's filled samples."""
    powers, counts = [], []
    for rows in chunks(data, _LOUDNESS_ROWS):
        blocks = in_blocks(data[rows], _LOUDNESS_ROWS)
        powers.append(mean((blocks - mean(blocks, axis=1)[:, None]) ** 2, axis=1))
        starts = np.arange(len(blocks)) * _LOUDNESS_ROWS
        counts.append(np.add.reduceat(filled[rows], starts, dtype=np.int16))
    power, count = np.concatenate(powers), np.concatenate(counts)
    power[~(power > 0)] = np.nan
    # The median over channels, so that one channel's spike is not taken for shaking.
    common = median((power / median(power)).T)
    known = np.flatnonzero(~np.isnan(common))
    if not len(known):
        return np.ones(len(power)), np.ones(data.shape[1])
    common = np.interp(np.arange(len(common)), known, common[known])
    return common, (common[:, None] * count).sum(axis=0) / np.maximum(count.sum(axis=0), 1)


def _thinned(pattern: Mask, lost: Mask, rng: np.random.Generator) -> Doubles:
    """The known samples to hide, as the number that each stands for.

    Scattered loss on top of the rows' own would be harder to fill than either, so only as much
    is added as the rows lack, or else a little.
    """

    def scattered(mask: Mask) -> Mask:
        return mask & (run_lengths(mask) <= _SCATTERED)

    short = scattered(pattern)
    least = np.clip(_LITTLE * short.shape[1] / max(short.sum(), 1), 0.125, 0.3)
    kept = np.clip(1 - scattered(lost).sum() / max(short.sum(), 1), least, 1)
    if short.sum() < _HIDDEN_SHARE * 2 * short.size:
        kept = 1
    chances = rng.random(pattern.shape)
    # A run stays or goes whole, and so does a dropped packet.
    dark = pattern.all(axis=1)
    chances[dark] = chances[dark, :1]
    begins = short & ~np.roll(short, 1, axis=0)
    first = np.maximum.accumulate(begins * np.arange(len(short))[:, None])
    stays = np.take_along_axis(chances, first, axis=0) < kept
    return np.where(short, stays / kept, pattern) * ~lost


def _wander(channel: Samples, dead: Mask, length: int, sees_ahead: bool) -> float:
    """The mean square by which a level strays in a gap too long for a trial to show."""
    levels = np.concatenate(
        [mean(in_blocks(channel[rows], length), axis=(1, 2)) for rows in chunks(channel, length)]
    )
    joined = sees_ahead and not (dead[0] or dead[-1])
    reach = int(np.ceil(run_lengths(dead)[dead].mean() / 2))
    for step in range(reach, 0, -max(1, reach // 16)):
        strays = levels[step:] - levels[:-step]
        if joined:
            strays = (strays[step:] - strays[:-step]) / 2
        if np.isfinite(strays).any():
            # Beyond what the recording shows, the level is taken to be a random walk.
            return float(mean(strays**2, axis=None)) * reach / step
    return 0.0
