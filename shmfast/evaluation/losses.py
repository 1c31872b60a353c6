"""The kinds of loss that an evaluation inflicts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shmfast.base.arguments import whole_number
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Mask

# Sensors that die at random are drawn anew for each window of this many samples.
WINDOW = 1024
_SCATTERED, _GAP_ROWS, _GAP_SHARE = 0.3, 100, 0.3


class Loss(NamedTuple):
    name: str
    # From a generator, samples and channels to a mask that is True where lost.
    draw: Callable[[np.random.Generator, int, int], Mask]


def chosen_losses(
    like: Recording,
    samples: int,
    dead: int | Sequence[str] | None = None,
    scattered: float | None = None,
    gaps: float | None = None,
) -> list[Loss]:
    """For stretches of up to `samples` rows, with the channels and rate of `like`."""
    channels, longest = like.data.shape[1], max(samples // 2, 1)
    if dead is None and scattered is None and gaps is None:
        usual = [_scattered(_SCATTERED), _gaps(min(_GAP_ROWS, longest), like.rate)]
        return [_dead(round(channels / 3), channels), *usual] if channels > 1 else usual
    losses = []
    if dead is not None:
        if channels == 1:
            raise ValueError("a dead sensor cannot be filled in a recording of one channel")
        if isinstance(dead, int | np.integer):
            losses.append(_dead(int(dead), channels))
        else:
            losses.append(_named_dead(like, [dead] if isinstance(dead, str) else dead))
    if scattered is not None:
        losses.append(_scattered(scattered))
    if gaps is not None:
        if like.rate is None:
            raise ValueError("a gap's length is in seconds, so the recording needs a rate")
        if not 0.5 < gaps * like.rate <= longest:
            raise ValueError(
                f"a gap here must last from one sample to {longest / like.rate:.4g} s, "
                f"not {gaps!r} s"
            )
        losses.append(_gaps(round(gaps * like.rate), like.rate))
    return losses


def _dead(count: int, channels: int) -> Loss:
    whole_number("the number of dead sensors", count, 1, channels - 1)

    def draw(rng: np.random.Generator, samples: int, channels: int) -> Mask:
        windows = np.tile(np.arange(channels) < count, (-(-samples // WINDOW), 1))
        return np.repeat(rng.permuted(windows, axis=1), WINDOW, axis=0)[:samples]

    return Loss(f"{count} of {channels} sensors dead", draw)


def _named_dead(like: Recording, names: Sequence[str]) -> Loss:
    dead = np.isin(np.arange(like.data.shape[1]), like.columns_of(names))
    if dead.all() or not dead.any():
        raise ValueError("name at least one dead sensor, and leave at least one alive")
    name = f"sensor{'s' * (len(names) > 1)} {', '.join(names)} dead"
    return Loss(name, lambda _, samples, __: np.tile(dead, (samples, 1)))


def _scattered(share: float) -> Loss:
    if not 0 < share < 1:
        raise ValueError(f"the share lost at random must lie between 0 and 1, not {share!r}")
    return Loss(f"{share * 100:g}% lost at random", lambda rng, *shape: rng.random(shape) < share)


def _gaps(rows: int, rate: float | None) -> Loss:
    def draw(rng: np.random.Generator, samples: int, channels: int) -> Mask:
        # One gap in each period, so that gaps never merge into longer ones.
        length = max(1, min(rows, samples // 2))
        period = min(round(length / _GAP_SHARE), samples)
        lost = np.zeros((samples, channels), bool)
        for column in lost.T:
            periods = np.arange(0, samples - period + 1, period)
            starts = periods + rng.integers(max(period - length, 1), size=len(periods))
            column[starts[:, None] + np.arange(length)] = True
            column[:] = np.roll(column, rng.integers(samples))
        return lost

    return Loss(f"gaps of {rows / rate:.3g} s" if rate else f"gaps of {rows} samples", draw)
