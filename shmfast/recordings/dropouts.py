"""Finds dropouts that a logger wrote as numbers: zeros, a held value, or a marker such as -9999.

A run of one value is judged against how its channel moved just before. So a slow, coarsely
quantised channel, a clipped peak and a quiet lead-in stay measurements.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from shmfast.recordings.samples import (
    Doubles,
    Indices,
    Mask,
    Samples,
    chunks,
    mean,
    measured_end_to_end,
    runs,
)

_HISTORY, _RECENT, _AHEAD = 1024, 64, 48  # rows
_ENOUGH = 8  # samples that show how a channel moves
# A run is a dropout if the channel would repeat itself so often less than once in this many tries.
_ODDS = np.log(1e12)
# A channel that repeats more of its samples than this is slow, and a run says nothing.
_SLOW = 0.5
# One that repeats fewer is plainly vibrating.
_LIVELY = 0.3
# Out of a channel's reach, in multiples of its recent range.
_FAR = 10.0
_MARKERS = [10.0**n - 1 for n in range(3, 10)] + [999.25, 999.9, 999.99, 9999.9, 9999.99, 7999]
_MARKERS += [2.0**n - less for n in (15, 16, 31, 32) for less in (0, 1)]
_MARKERS += [1e20, 1e30, 1e32, 1e38, 9.9e37, 9.91e37, 9.96921e36, 3.4028235e38]


class ChannelStatistics(NamedTuple):
    """How each channel usually behaves, for when it has not been seen yet. NaN is unknown."""

    offsets: Doubles
    scales: Doubles  # the size of its vibration
    repeats: Doubles  # the share of its samples that equal the one before

    @classmethod
    def unknown(cls, channels: int) -> ChannelStatistics:
        return cls(*np.full((3, channels), np.nan))

    @classmethod
    def at_first_movement(cls, data: Samples) -> ChannelStatistics:
        found = cls.unknown(data.shape[1])
        for column, channel in enumerate(data.T):
            first = channel[np.isfinite(channel).argmax()]
            moved = np.abs(channel - first) > 0
            values = channel[moved.argmax() :][:_HISTORY].astype(np.float64)
            values = _with_short_runs(values[np.isfinite(values) & ~is_marker(values)])[:_AHEAD]
            if moved.any() and len(values) > 1:
                found.offsets[column] = level = np.median(values)
                found.scales[column] = 1.5 * np.median(np.abs(values - level))
                found.repeats[column] = np.mean(np.diff(values) == 0)
        return found


def repeat_shares(data: Samples) -> Doubles:
    """The share of each channel's samples that equal the one before, or NaN."""
    return 1 - mean(np.sign(np.abs(np.diff(data, axis=0))), axis=0)


def without_dropouts(data: Samples, usual: ChannelStatistics | None = None) -> Samples:
    """A copy with NaN for the dropouts, or `data` itself if it has none."""
    finder = DropoutFinder(usual or ChannelStatistics.at_first_movement(data))
    result, done = data, 0
    for rows in [*chunks(data), None]:
        _, lost = finder.finish() if rows is None else finder.push(data[rows])
        if lost.any():
            result = data.copy() if result is data else result
            result[done : done + len(lost)][lost] = np.nan
        done += len(lost)
    return result


class DropoutFinder:
    """Works in one pass. The result does not depend on how the signal is cut into blocks."""

    delay = _AHEAD

    def __init__(self, usual: ChannelStatistics) -> None:
        self._usual = usual
        self.restart()

    def restart(self) -> None:
        channels = len(self._usual.offsets)
        self._rows = np.empty((0, channels))  # the history, and then the rows that wait
        self._lost = np.empty((0, channels), bool)  # of the history
        self._position = 0  # of the first row that waits
        self._running = np.full(channels, np.nan)  # the value of a dropout that may go on
        self._first = np.full(channels, np.nan)  # each channel's first value
        self._moved_at = np.full(channels, np.inf)  # the row where it left that value

    def push(self, block: Samples) -> tuple[Doubles, Mask]:
        """The rows that are now judged, and which of their samples are dropouts."""
        self._rows = np.concatenate([self._rows, block])
        return self._judged(max(len(self._rows) - _AHEAD, len(self._lost)))

    def finish(self) -> tuple[Doubles, Mask]:
        try:
            return self._judged(len(self._rows))
        finally:
            self.restart()

    def _judged(self, stop: int) -> tuple[Doubles, Mask]:
        rows, start = self._rows, len(self._lost)
        lost = np.concatenate([self._lost, np.zeros((stop - start, rows.shape[1]), bool)])

        def mark(row: int, column: int, value: float) -> None:
            rest = rows[row:stop, column]
            other = np.abs(rest - value) > 0
            end = int(other.argmax()) if other.any() else len(rest)
            lost[row : row + end, column] = rest[:end] == value
            self._running[column] = np.nan if other.any() else value

        if stop > start:
            self._note_movement(rows[start:stop])
            for column in np.flatnonzero(~np.isnan(self._running)).tolist():
                mark(start, column, self._running[column])
            for row, column in self._candidates(start, stop):
                if not lost[row, column] and (kept := self._verdict(row, column, lost)) is not None:
                    mark(row + kept, column, rows[row, column])
        self._position += stop - start
        self._rows, self._lost = rows[max(stop - _HISTORY, 0) :], lost[-_HISTORY:]
        return rows[start:stop], lost[start:]

    def _note_movement(self, rows: Doubles) -> None:
        for column in np.flatnonzero(np.isinf(self._moved_at)):
            channel = rows[:, column]
            if np.isnan(self._first[column]):
                self._first[column] = channel[np.isfinite(channel).argmax()]
            if (moved := np.abs(channel - self._first[column]) > 0).any():
                self._moved_at[column] = self._position + moved.argmax()

    def _candidates(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Where runs start that are worth a closer look, as (row, column), by column."""
        top = max(start - 2 * _RECENT, 0)
        places, values, width = measured_end_to_end(self._rows[top:], 2 * _RECENT)
        repeated = np.zeros(len(values), bool)
        repeated[1:] = (values[1:] == values[:-1]) & (np.diff(places) <= _RECENT)

        seconds, ends = runs(repeated)
        firsts = places[seconds - 1]
        lengths = np.minimum(ends, places.searchsorted(firsts + _AHEAD)) - seconds + 1
        earlier = np.arange(len(ends)) - places[ends - 1].searchsorted(firsts - _RECENT)
        long = lengths * np.log(_RECENT / np.clip(earlier - 3, 0.005, None)) > _ODDS

        zeros = np.flatnonzero((values == 0) & ~repeated)
        far = np.abs(self._usual.offsets) > _FAR * self._usual.scales
        zeros = zeros[far[places[zeros] // width] | _after_an_offset(values, places, zeros)]
        markers = np.flatnonzero(is_marker(values) & ~repeated)
        columns, rows = np.divmod(np.r_[firsts[long], places[zeros], places[markers]], width)
        found = set(zip(columns.tolist(), (rows + top).tolist(), strict=True))
        # A channel that has never moved is judged again and again, as the others may have begun to.
        for column in np.flatnonzero(self._moved_at > self._position).tolist():
            last = int(min(stop, start + self._moved_at[column] - self._position))
            found |= {(column, r) for r in range(start + -self._position % _RECENT, last, _RECENT)}
        return [(row, column) for column, row in sorted(found) if start <= row < stop]

    def _verdict(self, row: int, column: int, lost: Mask) -> int | None:
        """None for a measurement. For a dropout, how many samples at its start were measured."""
        ahead, past = self._rows[row : row + _AHEAD, column], slice(max(row - _HISTORY, 0), row)
        value, before = ahead[0], self._rows[past, column]
        before = before[~(lost[past, column] | np.isnan(before))]
        other = np.abs(ahead - value) > 0
        span = int(other.argmax()) if other.any() else len(ahead)
        length, after = int((ahead[:span] == value).sum()), ahead[other][:_ENOUGH]
        is_first = self._position + row - len(self._lost) < self._moved_at[column]
        if not length:
            return None
        if is_first or len(before) < _ENOUGH:
            rows = self._rows[row : row + span]
            return 0 if self._is_dead(rows, column, length, is_first) else None
        return _judge(value, length, before, after)

    def _is_dead(self, rows: Doubles, column: int, length: int, is_first: bool) -> bool:
        """For a channel that has shown no movement, so that only its statistics speak for it."""
        value, (offset, scale, repeats) = rows[0, column], (s[column] for s in self._usual)
        far = abs(value - offset) > 2 * _FAR * scale
        if is_marker(value):
            return bool(far or np.isnan(offset + scale))
        if repeats > _LIVELY:
            return False
        if value == 0 and far and length >= _ENOUGH:  # a sensor may start with a zero or two
            return True
        held = is_first and abs(value - offset) <= _FAR * scale and repeats <= _LIVELY
        if not (value == 0 or held) or length * -np.log(np.fmax(repeats, 0.03)) < _ODDS:
            return False
        # In a quiet lead-in the other channels are still too, or only flicker.
        shares = repeat_shares(rows)
        return bool(2 * np.sum(shares <= _LIVELY) > np.sum(shares < 1))


def _judge(value: float, length: int, before: Doubles, after: Doubles) -> int | None:
    """As `DropoutFinder._verdict`, from the measured samples on both sides of the run."""
    before = _with_short_runs(before)
    recent, steps = before[-_RECENT:], np.abs(np.diff(before))
    jump, reach = abs(value - before[-1]), np.ptp(recent)
    # After an impact that was clipped the channel rings, and after a dropout it goes on as before.
    resumes = not len(after) or np.abs(after - before[-1]).max() < jump / 3
    repeats = max(np.mean(steps == 0), np.mean(steps[-2 * _ENOUGH :] == 0))
    odd = repeats <= (_SLOW if value == 0 else _LIVELY) and (value == 0 or length >= _ENOUGH)
    if jump > _FAR * reach and resumes and (odd or is_marker(value)):
        return 0
    if repeats > _SLOW:
        return None
    # Where a channel moves by little more than its resolution, as at a smooth peak, it may stay.
    resolution = steps[steps > 0].min()
    pace = max(min(steps.mean(), steps[-_ENOUGH:].mean()), resolution)
    chance = max(repeats, 0.8 * resolution / pace)
    if (length - (value != 0)) * -np.log(chance) < _ODDS:
        return None
    abrupt = jump > 3 * steps[-_RECENT:].max()
    if not before.min() < value < before.max():
        # A clipped peak lasts about as long as the channel's other swings.
        swings = np.diff(np.flatnonzero(np.r_[True, np.diff(before > before.mean()), True]))
        if not (resumes if abrupt else length > 3 * swings.max() and value not in before):
            return None
    return 0 if value == 0 or abrupt or is_marker(value) else 1


def _with_short_runs(values: Doubles) -> Doubles:
    """Cuts each run short, so that one long one does not make a channel look slow."""
    places = np.arange(len(values))
    starts = np.maximum.accumulate(places * (np.diff(values, prepend=np.nan) != 0))
    return values[places - starts < _ENOUGH]


def _after_an_offset(values: Doubles, places: Indices, zeros: Indices) -> Mask:
    """Which of the zeros follow samples that all lie well away from zero."""
    others = np.flatnonzero(values) if len(zeros) else zeros
    counts = others.searchsorted(zeros)
    if len(others) < _ENOUGH:
        return np.zeros(len(zeros), bool)
    last = others[np.maximum(counts, _ENOUGH)[:, None] - np.arange(_ENOUGH, 0, -1)]
    spread = np.ptp(values[last], axis=1)
    near = (counts >= _ENOUGH) & (places[zeros] - places[last[:, 0]] <= 2 * _RECENT)
    return near & (spread > 0) & (np.abs(values[last[:, -1]]) > _FAR * spread)


def is_marker(values: Samples | float) -> Mask:
    """Rows of nines, the ends of an integer's range, and the huge numbers that instruments use."""
    sizes = np.atleast_1d(np.abs(values))
    found = sizes >= _MARKERS[0]
    if found.any():
        large = sizes[found].clip(max=np.finfo(np.float32).max).astype(np.float32)
        found[found] = np.isin(large, np.array(_MARKERS, np.float32))
    return found.reshape(np.shape(values))
