"""Estimates a repair's error, by hiding known samples in the pattern of the recording's loss."""

from __future__ import annotations

from collections.abc import Sequence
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
    run_lengths,
)
from shmfast.repairing.loudness import Loudness
from shmfast.repairing.methods import Method

# Where little is lost, patterns are laid over each other until they hide this share of a trial.
_HIDDEN_SHARE = 0.02
_MOST_OVERLAYS = 24
# Longer runs are gaps, and shorter ones are scattered loss.
_SCATTERED = 16
# The scattered samples of a channel that a trial needs, however many its rows have already lost.
_LITTLE = 32
# A stretch's chance of a second trial, beside that of its first.
_AGAIN = 0.03
_EXPECTED_ROWS = 512
_ENOUGH_SAMPLES = 4
_WIDESPREAD = 8  # stretches


class ErrorSizes(NamedTuple):
    """Mean squares over each channel's fills, or NaN where nothing could be tried."""

    vibration: Doubles  # of the error in the vibration
    level: Doubles  # of the error in the level, where a gap is too long for a trial to show it
    power: Doubles  # of the vibration itself


def error_sizes(
    data: Samples, repaired: Samples, filled: Mask, loudness: Loudness, method: Method
) -> ErrorSizes:
    """From trials on `data`, whose samples that `filled` marks were filled as in `repaired`."""
    length = min(method.trial_rows, len(data))
    known = measured_counts(data, length)
    starts = np.minimum(np.arange(len(known)) * length, len(data) - length)
    counts = np.array([filled[start : start + length].sum(axis=0) for start in starts])
    # Errors grow with the shaking, which may differ between the trials and the real losses.
    at_losses = sum(loudness.at(rows)[:, 0] @ filled[rows] for rows in chunks(data))
    at_losses = at_losses / np.maximum(filled.sum(axis=0), 1)
    stretches = np.array([loudness.at(slice(start, start + length)).mean() for start in starts])
    errors, powers, weights, tested, hidden_so_far = np.zeros((5, data.shape[1]))
    wanted = np.flatnonzero(counts.any(axis=0) & known.any(axis=0))
    rng, suitability = np.random.default_rng(0), (known.mean(axis=1) / length) ** 4

    def least_tested() -> int:
        return int(wanted[hidden_so_far[wanted].argmin()])

    def draw(chances: Doubles | Indices) -> int:
        return int(rng.choice(len(chances), p=chances / chances.sum()))

    for _ in range(method.trials if len(wanted) else 0):
        likeness = np.exp(-np.abs(np.log(stretches / at_losses[least_tested()])))
        target = draw(suitability * likeness * (known[:, least_tested()] / length) ** 4)
        suitability[target] *= _AGAIN
        rows = slice(starts[target], starts[target] + length)
        truth = data[rows]
        lost, pattern = np.isnan(truth), np.zeros(truth.shape, bool)
        for _ in range(_MOST_OVERLAYS):
            origin = starts[draw(counts[:, least_tested()])]
            added = np.roll(filled[origin : origin + length], rng.integers(length), axis=0)
            hidden_so_far += (added & ~lost).any(axis=0) + 1e-3 * added.any(axis=0)
            pattern |= added & ~lost.all(axis=0)
            if pattern.mean() >= _HIDDEN_SHARE and hidden_so_far[wanted].all():
                break
            if pattern.mean() >= 5 * _HIDDEN_SHARE:
                break
        # Real gaps have ends, which show where the baseline is.
        pattern[: length // 16] = pattern[length - length // 16 :] = False
        weight = _thinned(pattern, lost, rng)
        result = method.trial(np.where(weight > 0, np.nan, truth), rows).astype(np.float64)
        weight[np.isnan(result)] = 0
        tested += (weight > 0).sum(axis=0)
        errors += np.nansum(weight * (result - truth) ** 2, axis=0)
        powers += np.nansum(weight * (truth - mean(truth, axis=0)) ** 2, axis=0)
        weights += (weight * loudness.at(rows)).sum(axis=0)

    to_losses = at_losses / np.where(tested >= _ENOUGH_SAMPLES, weights, np.nan)
    sizes = ErrorSizes(errors * to_losses, np.zeros(len(errors)), powers * to_losses)
    # Trials meet only some of the gusts. Where the losses are widespread, all the measured samples
    # show their power better, and the error follows that as far as it is part of it.
    spread = (sizes.power > 0) & ((np.minimum(counts, known) > 0).sum(axis=0) >= _WIDESPREAD)
    if spread.any():
        power = _power_at_losses(data, starts, length, counts / np.maximum(known, 1), loudness)
        more = (power * at_losses)[spread] / sizes.power[spread]
        sizes.vibration[spread] *= more ** np.minimum(errors[spread] / powers[spread], 1)
        sizes.power[spread] *= more
    for column in wanted.tolist():
        if (dead := (known[:, column] == 0) & (counts[:, column] > 0)).any():
            wander = _wander(data[:, column : column + 1], dead, length, method.sees_ahead)
            sizes.level[column] = wander * counts[dead, column].sum() / counts[:, column].sum()
    if (untested := counts.any(axis=0) & np.isnan(to_losses)).any():
        chances = counts[:, untested].sum(axis=1) * known.sum(axis=1) + 1e-9
        spans = [
            slice(start, start + length) for start in starts[[draw(chances) for _ in range(4)]]
        ]
        alike = _by_analogy(data, repaired, spans, loudness, method)
        sizes.vibration[untested] = (alike.vibration * at_losses)[untested]
        sizes.level[untested] = alike.level[untested]
        sizes.power[untested] = (alike.power * at_losses)[untested]
    return sizes


def _power_at_losses(
    data: Samples, starts: Indices, length: int, weights: Doubles, loudness: Loudness
) -> Doubles:
    """Of the measured vibration at the usual loudness, with these weights for the stretches."""
    power, loud = np.zeros((2, data.shape[1]))
    for start, weight in zip(starts.tolist(), weights, strict=True):
        rows = slice(start, start + length)
        measured = ~np.isnan(data[rows])
        power += weight * np.nan_to_num(_power(data[rows])) * measured.sum(axis=0)
        loud += weight * (loudness.at(rows)[:, 0] @ measured)
    return power / np.maximum(loud, 1e-300)


def _by_analogy(
    data: Samples, repaired: Samples, spans: Sequence[slice], loudness: Loudness, method: Method
) -> ErrorSizes:
    """The sizes, at the usual loudness, for channels that have no samples to hide.

    Live channels are hidden in their place, in turn. That shows how real errors compare with what
    the model expects. A network expects what its spectra leave unexplained, or if it has none, the
    size of its fills.
    """

    def expected(lost: Mask, fills: Samples) -> Doubles:
        if method.spectra and not method.errors:
            dead = lost[:, method.columns].mean(axis=0) > 0.5
            return method.spectra.unexplained(dead)[np.argsort(method.columns)]
        squares = (fills - mean(fills, axis=0)) ** 2
        if method.errors:
            own = lost[:_EXPECTED_ROWS, method.columns]
            squares = method.errors.variances(own, own)[:, np.argsort(method.columns)]
        return mean(np.where(lost[: len(squares)], squares, np.nan), axis=0)

    ratios, expectations, powers, shifts = [], [], [], []
    for turn, rows in enumerate(spans):
        truth, loud = data[rows], loudness.at(rows).mean()
        lost = np.isnan(truth)
        live = np.flatnonzero((lost.mean(axis=0) < 0.5) & (np.fmax.reduce(truth) > mean(truth, 0)))
        unit = 1 if method.errors or method.spectra else loud
        expectations.append(expected(lost, repaired[rows]) / unit)
        powers.append(_power(repaired[rows]) / loud)
        if len(live):
            hidden = live[turn * len(live) // len(spans) :][:1]
            lost[:, hidden] = True
            result = method.trial(np.where(lost, np.nan, truth), rows)
            # A sensor's drift is no vibration, and a draw must not make up for it.
            missed = (result - truth)[:, hidden]
            blocks = in_blocks(missed, method.errors.drift_rows if method.errors else len(missed))
            shift = mean(blocks, axis=1)[:, None]
            real = mean((blocks - shift) ** 2, axis=None) / loud
            shifts.append((mean(shift**2, axis=None), _power(result[:, hidden])[0] / loud + real))
            ratios.append(real * unit / (expected(lost, result)[hidden[0]] or np.nan))
    logs = np.log(np.array([ratio for ratio in ratios if ratio > 0]))
    error = mean(np.array(expectations), axis=0) * np.exp(mean(logs, axis=None))
    power = error + mean(np.array(powers), axis=0)
    level = mean(np.array([shift / size for shift, size in shifts if size > 0]), axis=None)
    return ErrorSizes(error, np.nan_to_num(level * power), power)


def _power(samples: Samples) -> Doubles:
    return mean((samples - mean(samples, axis=0)) ** 2, axis=0)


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
