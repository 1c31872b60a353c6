"""Places pieces of a recording in one array, by their times and their channels' names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.base.memory import usable_memory
from shmfast.recordings.contents import Column, Contents, listed, same_rate, same_unit
from shmfast.recordings.tables.clock import most_skipped
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.zones import started_in_utc


class Piece(NamedTuple):
    source: str  # its file, or its channel in a file
    recording: Contents


def lost_rows(samples: int, width: int, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    check_fits(samples * width * np.dtype(dtype).itemsize)
    return np.full((samples, width), np.nan, dtype)


def check_fits(size: int) -> None:
    """Refuse at once what a small file claims and the machine cannot hold."""
    if size > usable_memory() // 2:
        raise ValueError(f"its samples need {size / 2**30:,.0f} GiB, over half of the memory here")


def assemble(traces: Sequence[Contents], hints: Hints, may_overlap: bool = False) -> Contents:
    """One file's named traces as a recording. The channels or rate asked for pick among them.

    Where traces `may_overlap`, as they do when a seismic clock is set back, the earlier one holds.
    Traces that differ over most of the recording are of two sensors, and are refused.
    """
    if not traces:
        raise ValueError("it has no channel of samples")
    named = [Piece(trace.names()[0], started_in_utc(trace, hints.timezone)) for trace in traces]
    groups = by_rate(wanted(named, hints))
    asked = [rate for rate in groups if rate and hints.rate and same_rate(rate, hints.rate)]
    if len(groups) > 1 and not asked:
        choices = "; ".join(
            f"{hertz(rate)}: {listed(list(channel_units(group)), 3)}"
            for rate, group in groups.items()
        )
        raise ValueError(
            f"its channels have several rates; pick by --rate or --channels: {choices}"
        )
    pieces = groups[asked[0]] if asked else next(iter(groups.values()))
    most = most_skipped(sum(len(piece.recording.data) for piece in pieces))
    return merged(pieces, offsets_by_time(pieces, most) or [0] * len(pieces), may_overlap)


def has_repeated_start(pieces: Sequence[Piece]) -> bool:
    return len({(channel_set(recording), recording.start) for _, recording in pieces}) < len(pieces)


def channel_set(recording: Contents) -> frozenset[str]:
    return frozenset(name.casefold() for name in recording.names())


def hertz(rate: float | None) -> str:
    return f"{rate:g} Hz" if rate else "no rate"


def channel_units(pieces: Sequence[Piece]) -> dict[str, str]:
    """Every channel's unit, in the order of first appearance."""
    units: dict[str, str] = {}
    for source, recording in pieces:
        for name, unit in zip(
            recording.names(), recording.units or _blanks(recording), strict=True
        ):
            if not same_unit(units.get(name, ""), unit):
                raise ValueError(
                    f"{source} has {name!r} in {unit!r}, but it was in {units[name]!r}"
                )
            units[name] = units.get(name) or unit
    return units


def _blanks(recording: Contents) -> list[str]:
    return [""] * recording.data.shape[1]


def by_rate(pieces: Sequence[Piece]) -> dict[float | None, list[Piece]]:
    groups: dict[float | None, list[Piece]] = {}
    for piece in pieces:
        rate = piece.recording.rate
        known = (other for other in groups if other and rate and same_rate(other, rate))
        groups.setdefault(next(known, rate), []).append(piece)
    return groups


def wanted(pieces: Sequence[Piece], hints: Hints) -> Sequence[Piece]:
    """The pieces that hold a channel that was asked for, or all of them if none does."""
    asked = hints.channels or ()
    return [piece for piece in pieces if any(map(piece.recording.matching, asked))] or pieces


def offsets_by_time(pieces: Sequence[Piece], most: int) -> list[int] | None:
    """Each piece's first row, if every piece says when it starts."""
    starts: list[Any] = [piece.recording.start for piece in pieces]
    rate = next((piece.recording.rate for piece in pieces if piece.recording.rate), None)
    is_dated = {isinstance(start, np.datetime64) for start in starts}
    if not rate or None in starts or len(is_dated) > 1:
        return None
    if is_dated == {False} and has_repeated_start(pieces):
        return None  # each file counts from its own beginning
    if len({piece.recording.utc for piece in pieces}) > 1:
        raise ValueError("some of the files have times with a zone, and some without")
    second = np.timedelta64(1, "s") if True in is_dated else 1.0
    earliest = min(starts)
    seconds = [float((start - earliest) / second) for start in starts]

    # A piece is placed after the last one with its channels, so that a clock's drift cannot add up.
    offsets, end = [0] * len(pieces), 0
    latest: dict[frozenset[str], int] = {}
    for n in sorted(range(len(pieces)), key=seconds.__getitem__):
        source, recording = pieces[n]
        offsets[n] = round(seconds[n] * rate)
        if (before := latest.get(channel_set(recording))) is not None:
            previous = pieces[before].recording
            step = round((seconds[n] - seconds[before]) * (previous.rate or rate))
            is_drift = step == len(previous.data) - 1 and not np.array_equal(
                previous.data[-1], recording.data[0], equal_nan=True
            )
            offsets[n] = offsets[before] + step + is_drift
        if offsets[n] - end > most:
            raise ValueError(
                f"{source} starts {(offsets[n] - end) / rate / 3600:,.0f} hours after the rest "
                f"ends, which is over {most:,} lost rows"
            )
        latest[channel_set(recording)], end = n, max(end, offsets[n] + len(recording.data))
    return offsets


def merged(pieces: Sequence[Piece], offsets: Sequence[int], may_overlap: bool = False) -> Contents:
    if len(pieces) == 1:
        return pieces[0].recording
    pieces = _spelt_alike(pieces)
    units = channel_units(pieces)
    column_of = {name: column for column, name in enumerate(units)}
    recordings = [piece.recording for piece in pieces]
    size = max(top + len(r.data) for top, r in zip(offsets, recordings, strict=True))
    data = lost_rows(size, len(units), np.result_type(*{r.data.dtype for r in recordings}))
    filled = np.zeros(data.shape, bool) if any(r.filled is not None for r in recordings) else None

    ends = np.zeros(len(units), np.int64)
    for top, (source, recording) in sorted(zip(offsets, pieces, strict=True), key=lambda p: p[0]):
        own = [column_of[name] for name in recording.names()]
        is_run = own == list(range(own[0], own[0] + len(own)))
        place = slice(top, top + len(recording.data)), slice(own[0], own[-1] + 1) if is_run else own
        values = recording.data
        if ends[own].max() > top:
            there = data[place]
            clashes = np.abs(there - values) > 0
            if clashes.sum() > (size / 2 if may_overlap else 0):
                raise ValueError(
                    f"{source} overlaps earlier samples, and {clashes.sum():,} of them differ"
                )
            values = np.where(np.isnan(there), values, there)
        data[place] = values
        if filled is not None and recording.filled is not None:
            filled[place] |= recording.filled
        ends[own] = np.maximum(ends[own], top + len(values))

    first = recordings[int(np.argmin(offsets))]
    return Contents(
        data,
        rate=next((r.rate for r in recordings if r.rate), None),
        channels=first.channels and list(units),
        units=list(units.values()) if any(units.values()) else None,
        start=first.start,
        filled=filled,
        other_columns=_other_columns(recordings, offsets, size, first.start is not None),
        utc=first.utc,
        axis=first.axis,
        has_blank_column=all(r.has_blank_column for r in recordings),
    )


def _spelt_alike(pieces: Sequence[Piece]) -> list[Piece]:
    """A channel whose name changes only in case between files is still one channel."""
    spellings: dict[str, str] = {}
    result = []
    for source, recording in pieces:
        if recording.channels and len(channel_set(recording)) == len(recording.channels) > 1:
            names = tuple(
                spellings.setdefault(name.casefold(), name) for name in recording.channels
            )
            recording = (
                recording if names == recording.channels else replace(recording, channels=names)
            )
        result.append(Piece(source, recording))
    return result


def _other_columns(
    recordings: Sequence[Contents], offsets: Sequence[int], size: int, has_start: bool
) -> list[Column]:
    """The notes, each in its place. Counters are dropped, and times follow from the start."""
    placed: dict[str, list[tuple[int, Column]]] = {}
    is_aligned = not any(offsets) and all(len(r.data) == size for r in recordings)
    for top, recording in zip(offsets, recordings, strict=True):
        for column in recording.other_columns:
            if column.role == "note" or (is_aligned and not has_start):
                placed.setdefault(column.name, []).append((top, column))
    if not placed:
        return []
    import pyarrow as pa

    from shmfast.recordings.tables import cells

    def whole(parts: Sequence[tuple[int, Column]]) -> Column:
        text = pa.concat_arrays([cells.of_texts(column.cells) for _, column in parts])
        rows = np.concatenate([top + np.arange(len(column.cells)) for top, column in parts])
        return parts[0][1]._replace(cells=cells.spread(text, rows, size))

    return [whole(parts) for parts in placed.values()]
