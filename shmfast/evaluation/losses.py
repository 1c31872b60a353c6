"""The kinds of loss that an evaluation inflicts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from shmfast.base.arguments import whole_number
from shmfast.recordings import loss_patterns
from shmfast.recordings.loss_patterns import Shape
from shmfast.recordings.recording import Recording
from shmfast.recordings.samples import Mask

# Sensors that die at random are drawn anew for each window. This one is the article's.
WINDOW = 1024
_SCATTERED, _GAP_ROWS, _GAP_SHARE = 0.3, 100, 0.3


class Loss(NamedTuple):
    name: str
    draw: Callable[[np.random.Generator, Shape], Mask]


def chosen_losses(
    like: Recording,
    samples: int,
    dead: int | Sequence[str] | None = None,
    scattered: float | None = None,
    gaps: float | None = None,
    window: int = WINDOW,
) -> list[Loss]:
    """For stretches of up to `samples` rows, with the channels and rate of `like`."""
    channels, longest = like.data.shape[1], max(samples // 2, 1)
    if dead is None and scattered is None and gaps is None:
        usual = [_scattered(_SCATTERED), _gaps(min(_GAP_ROWS, longest), like.rate)]
        return [_dead(round(channels / 3), channels, window), *usual] if channels > 1 else usual
    losses = []
    if dead is not None:
        if channels == 1:
            raise ValueError("a dead sensor cannot be filled in a recording of one channel")
        if isinstance(dead, int | np.integer):
            losses.append(_dead(int(dead), channels, window))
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


def _dead(count: int, channels: int, window: int) -> Loss:
    whole_number("the number of dead sensors", count, 1, channels - 1)

    draw = partial(loss_patterns.dead_sensors, count=count, period=window)
    return Loss(f"{count} of {channels} sensors dead", draw)


def _named_dead(like: Recording, names: Sequence[str]) -> Loss:
    dead = np.isin(np.arange(like.data.shape[1]), like.columns_of(names))
    if dead.all() or not dead.any():
        raise ValueError("name at least one dead sensor, and leave at least one alive")
    name = f"sensor{'s' * (len(names) > 1)} {', '.join(names)} dead"
    return Loss(name, lambda _, shape: np.tile(dead, (shape[0], 1)))


def _scattered(share: float) -> Loss:
    if not 0 < share < 1:
        raise ValueError(f"the share lost at random must lie between 0 and 1, not {share!r}")
    return Loss(f"{share * 100:g}% lost at random", partial(loss_patterns.scattered, share=share))


def _gaps(rows: int, rate: float | None) -> Loss:
    def draw(rng: np.random.Generator, shape: Shape) -> Mask:
        length = max(1, min(rows, shape[0] // 2))
        return loss_patterns.gaps(rng, shape, length, min(round(length / _GAP_SHARE), shape[0]))

    return Loss(f"gaps of {rows / rate:.3g} s" if rate else f"gaps of {rows} samples", draw)
