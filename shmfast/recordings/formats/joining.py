"""Joins several files into one recording: end to end, or side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath

import numpy as np

from shmfast.recordings.contents import Contents, listed
from shmfast.recordings.tables.clock import MOST_SKIPPED_ROWS
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.merging import (
    Piece,
    by_rate,
    channel_set,
    has_repeated_start,
    hertz,
    merged,
    offsets_by_time,
    wanted,
)
from shmfast.recordings.tables.zones import refuse_change_between


def join(pieces: Sequence[Piece], hints: Hints) -> Contents:
    """Several files as a recording."""
    if len(pieces) == 1:
        return pieces[0].recording
    pieces = pieces if hints.join == "channels" else equally_wide(pieces)
    if hints.join is None:
        for key in {channel_set(piece.recording) for piece in pieces}:
            refuse_change_between(
                [piece for piece in pieces if channel_set(piece.recording) == key]
            )
    if hints.join == "channels" or (hints.join is None and are_simultaneous(pieces)):
        pieces = _told_apart(pieces)
    pieces = wanted(pieces, hints)
    groups = by_rate(pieces)
    if len(groups.keys() - {None}) > 1:
        choices = "; ".join(
            f"{hertz(rate)}: {listed([piece.source for piece in group], 3)}"
            for rate, group in groups.items()
        )
        raise ValueError(f"files of several rates cannot be joined; pick by --rate: {choices}")
    _check_names_match(pieces)
    is_in_order = hints.join == "time" and has_repeated_start(pieces)
    offsets = None if is_in_order else offsets_by_time(pieces, MOST_SKIPPED_ROWS)
    return merged(pieces, offsets or _offsets_in_order(pieces, hints))


def equally_wide(pieces: Sequence[Piece]) -> list[Piece]:
    """Files with no names show each other whether a blank last column is a dead channel."""
    sure = {r.data.shape[1] for _, r in pieces if not (r.channels or r.has_blank_column)}
    count = sure.pop() if len(sure) == 1 else None
    return [Piece(source, recording.with_channels(count)) for source, recording in pieces]


def are_simultaneous(pieces: Sequence[Piece]) -> bool:
    """Whether files with the same names and the same dated start hold different sensors."""
    starts = [piece.recording.start for piece in pieces]
    return all(isinstance(start, np.datetime64) for start in starts) and has_repeated_start(pieces)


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


def _offsets_in_order(pieces: Sequence[Piece], hints: Hints) -> list[int]:
    """With no times to go by, files with the same channels follow one another."""
    groups: Counter[frozenset[str]] = Counter()  # each one's rows
    offsets = []
    for _, recording in pieces:
        offsets.append(groups[channel_set(recording)])
        groups[channel_set(recording)] += len(recording.data)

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
    if len(set(groups.values())) > 1 and hints.join != "channels":
        raise ValueError(
            "the files have different channels and lengths, and no times to align them by; "
            "if they start together, give --join channels"
        )
    return offsets
