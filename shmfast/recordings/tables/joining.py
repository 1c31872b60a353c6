"""Joins pieces into one recording, by time and by channel: several files, or one file's traces."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.recordings.contents import Column, Contents, listed, same_rate, same_unit
from shmfast.recordings.tables.clock import MOST_SKIPPED_ROWS, most_skipped
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.zones import refuse_change_between, started_in_utc


class Piece(NamedTuple):
    source: str  # its file, or its channel in a file
    recording: Contents


def lost_rows(samples: int, width: int, dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    check_fits(samples * width * np.dtype(dtype).itemsize)
    return np.full((samples, width), np.nan, dtype)


def check_fits(size: int) -> None:
    """Refuse at once what a small file claims and the machine cannot hold."""
    if size > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2:
        raise ValueError(f"its samples need {size / 2**30:,.0f} GiB, over half of the memory here")


def assemble(traces: Sequence[Contents], hints: Hints, may_overlap: bool = False) -> Contents:
    """One file's named traces as a recording. The channels or rate asked for pick among them.

    Where traces `may_overlap`, as they do when a seismic clock is set back, the earlier one holds.
    Traces that differ over most of the recording are of two sensors, and are refused.
    """
    if not traces:
        raise ValueError("it has no channel of samples")
    named = [Piece(trace.names()[0], started_in_utc(trace, hints.timezone)) for trace in traces]
    groups = _by_rate(_wanted(named, hints))
    asked = [rate for rate in groups if rate and hints.rate and same_rate(rate, hints.rate)]
    if len(groups) > 1 and not asked:
        choices = "; ".join(
            f"{_hertz(rate)}: {listed(list(_channels(group)), 3)}" for rate, group in groups.items()
        )
        raise ValueError(
            f"its channels have several rates; pick by --rate or --channels: {choices}"
        )
    pieces = groups[asked[0]] if asked else next(iter(groups.values()))
    most = most_skipped(sum(len(piece.recording.data) for piece in pieces))
    return _merged(pieces, _offsets_by_time(pieces, most) or [0] * len(pieces), may_overlap)


def join(pieces: Sequence[Piece], hints: Hints) -> Contents:
    """Several files as a recording."""
    if len(pieces) == 1:
        return pieces[0].recording
    if hints.join is None:
        for key in {_key(piece.recording) for piece in pieces}:
            refuse_change_between([piece for piece in pieces if _key(piece.recording) == key])
    if hints.join == "channels" or (hints.join is None and are_simultaneous(pieces)):
        pieces = _told_apart(pieces)
    pieces = _wanted(pieces, hints)
    groups = _by_rate(pieces)
    if len(groups.keys() - {None}) > 1:
        choices = "; ".join(
            f"{_hertz(rate)}: {listed([piece.source for piece in group], 3)}"
            for rate, group in groups.items()
        )
        raise ValueError(f"files of several rates cannot be joined; pick by --rate: {choices}")
    _check_names_match(pieces)
    is_in_order = hints.join == "time" and _repeated_start(pieces)
    offsets = None if is_in_order else _offsets_by_time(pieces, MOST_SKIPPED_ROWS)
    return _merged(pieces, offsets or _offsets_in_order(pieces, hints))


def are_simultaneous(pieces: Sequence[Piece]) -> bool:
    """Whether files with the same names and the same dated start hold different sensors."""
    starts = [piece.recording.start for piece in pieces]
    return all(isinstance(start, np.datetime64) for start in starts) and _repeated_start(pieces)


def _repeated_start(pieces: Sequence[Piece]) -> bool:
    return len({(_key(recording), recording.start) for _, recording in pieces}) < len(pieces)


def _key(recording: Contents) -> frozenset[str]:
    return frozenset(name.casefold() for name in recording.names())


def _hertz(rate: float | None) -> str:
    return f"{rate:g} Hz" if rate else "no rate"


def _channels(pieces: Sequence[Piece]) -> dict[str, str]:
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


def _by_rate(pieces: Sequence[Piece]) -> dict[float | None, list[Piece]]:
    groups: dict[float | None, list[Piece]] = {}
    for piece in pieces:
        rate = piece.recording.rate
        known = (other for other in groups if other and rate and same_rate(other, rate))
        groups.setdefault(next(known, rate), []).append(piece)
    return groups


def _wanted(pieces: Sequence[Piece], hints: Hints) -> Sequence[Piece]:
    """The pieces that hold a channel that was asked for, or all of them if none does."""
    asked = hints.channels or ()
    return [piece for piece in pieces if any(map(piece.recording.matching, asked))] or pieces


def _told_apart(pieces: Sequence[Piece]) -> Sequence[Piece]:
    """Where files repeat their channels' names, or have none, name the channels after the files."""
    names = [name for _, recording in pieces for name in recording.names()]
    if len(set(names)) == len(names) and all(piece.recording.channels for piece in pieces):
        return pieces
    for earlier, piece in pairwise(pieces):
        if np.array_equal(earlier.recording.data, piece.recording.data, equal_nan=True):
            raise ValueError(f"{earlier.source} and {piece.source} hold the same samples")
    stems = [PurePath(piece.source).stem for piece in pieces]
    stems = stems if len(set(stems)) == len(stems) else [piece.source for piece in pieces]

    def renamed(stem: str, recording: Contents) -> Contents:
        own = recording.names()
        return replace(recording, channels=[f"{stem}.{n}" for n in own] if own[1:] else [stem])

    return [Piece(s, renamed(stem, r)) for stem, (s, r) in zip(stems, pieces, strict=True)]


def _check_names_match(pieces: Sequence[Piece]) -> None:
    """Channels with no names are matched by position, so every file needs the same ones."""
    first = pieces[0]
    for source, recording in pieces:
        if not (recording.channels and first.recording.channels) and (
            recording.names() != first.recording.names()
        ):
            raise ValueError(
                f"the channels of {first.source} and {source} cannot be matched, for want of "
                "names; to put them side by side, give --join channels"
            )


def _offsets_by_time(pieces: Sequence[Piece], most: int) -> list[int] | None:
    """Each piece's first row, if every piece says when it starts."""
    starts: list[Any] = [piece.recording.start for piece in pieces]
    rate = next((piece.recording.rate for piece in pieces if piece.recording.rate), None)
    is_dated = {isinstance(start, np.datetime64) for start in starts}
    if not rate or None in starts or len(is_dated) > 1:
        return None
    if is_dated == {False} and _repeated_start(pieces):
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
        if (before := latest.get(_key(recording))) is not None:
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
        latest[_key(recording)], end = n, max(end, offsets[n] + len(recording.data))
    return offsets


def _offsets_in_order(pieces: Sequence[Piece], hints: Hints) -> list[int]:
    """With no times to go by, files with the same channels follow one another."""
    groups: dict[frozenset[str], list[Contents]] = {}
    offsets = []
    for _, recording in pieces:
        earlier = groups.setdefault(_key(recording), [])
        offsets.append(sum(len(other.data) for other in earlier))
        earlier.append(recording)

    timed = [[c.cells[0] for c in r.other_columns if c.role == "time"] for _, r in pieces]
    undated = [
        p.source for p, t in zip(pieces, timed, strict=True) if t and p.recording.start is None
    ]
    if undated and not hints.join and (len(groups) == 1 or any(t != timed[0] for t in timed)):
        raise ValueError(
            f"the date of {undated[0]} is missing or has two readings; give --dates dmy or mdy, "
            "or --join time to put the files end to end"
        )
    first = pieces[0].recording
    is_alike = len({len(recording.data) for _, recording in pieces}) == 1
    is_single = first.data.shape[1] == 1
    # The components of a strong-motion record have a unit and no name, and may differ in length.
    is_component = is_single and first.units and not first.channels
    could_be_sensors = is_component or (is_alike and (is_single or any(timed)))
    if len(groups) == 1 < len(pieces) and could_be_sensors and not hints.join:
        raise ValueError(
            f"{listed([piece.source for piece in pieces], 3)} could follow one another or be "
            "different sensors; say which with --join time or --join channels"
        )
    lengths = {sum(len(recording.data) for recording in group) for group in groups.values()}
    if len(lengths) > 1 and hints.join != "channels":
        raise ValueError(
            "the files have different channels and lengths, and no times to align them by; "
            "if they start together, give --join channels"
        )
    return offsets


def _merged(pieces: Sequence[Piece], offsets: Sequence[int], may_overlap: bool = False) -> Contents:
    if len(pieces) == 1:
        return pieces[0].recording
    pieces = _spelt_alike(pieces)
    units = _channels(pieces)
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
    )


def _spelt_alike(pieces: Sequence[Piece]) -> list[Piece]:
    """A channel whose name changes only in case between files is still one channel."""
    spellings: dict[str, str] = {}
    result = []
    for source, recording in pieces:
        if recording.channels and len(_key(recording)) == len(recording.channels) > 1:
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
