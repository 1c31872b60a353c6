"""From a user's paths and options to recordings."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np

from shmfast.base import progress
from shmfast.base.files import PathLike, size_of
from shmfast.recordings.contents import Contents, check_rate
from shmfast.recordings.formats import catalog, joining, sources
from shmfast.recordings.formats.libraries import refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.recording import Recording, as_recording
from shmfast.recordings.tables import merging
from shmfast.recordings.tables.zones import started_in_utc

_IPC_SHM_NAME = re.compile(r"(\d{4}-[01]\d-[0-3]\d) ([0-2]\d)-VIB\.mat$")
_IPC_SHM_RATE, _IPC_SHM_ROWS = 20.0, 72000


class Input(NamedTuple):
    source: str  # its file, if it has only one
    recording: Recording


# Gives each file's pieces, in order.
Reader = Callable[[list[Path], ReadOptions], Iterable[list[merging.Piece]]]


def read_in_turn(files: list[Path], reading: ReadOptions) -> Iterator[list[merging.Piece]]:
    return (read_file(file, reading) for file in _each(files))


def read_joined(
    paths: Sequence[PathLike], reading: ReadOptions, reader: Reader = read_in_turn
) -> Input:
    return _joined(list(_pieces(paths, reading, reader)), reading)


def iter_each(paths: Sequence[PathLike], reading: ReadOptions) -> Iterator[Input]:
    """A file's part of the progress is the caller's work on it."""
    read = progress.stage("reading")(read_file)
    pieces = _pieces(paths, reading, lambda files, _: (read(f, reading) for f in _each(files)))
    return (_selected(piece, reading) for piece in pieces)


def read_each(paths: Sequence[PathLike], reading: ReadOptions) -> Iterator[Input]:
    pieces = joining.equally_wide(list(_pieces(paths, reading)))
    first = set(pieces[0].recording.names())
    if (
        reading.join
        or joining.are_simultaneous(pieces)
        or any(first.isdisjoint(piece.recording.names()) for piece in pieces)
    ):
        joined = [_joined(pieces, reading)]
        pieces.clear()
        yield joined.pop()
    while pieces:
        yield _selected(pieces.pop(0), reading)


def expanded(paths: Iterable[PathLike]) -> list[Path]:
    """The paths, with each folder's recordings in its place."""
    files: list[Path] = []
    for path in map(Path, paths):
        inside = sources.files_in(path)[0] if path.is_dir() else [path]
        if not inside:
            raise ValueError(f"{path}: this folder holds no recording")
        files += inside
    if not files:
        raise ValueError("there is no file to read")
    # A shell's *.csv takes in the masks too.
    masks = {sources.mask_path(path) for path in files} if files[1:] else ()
    return [path for path in files if path not in masks]


@contextmanager
def naming(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        named = not source or str(error).startswith((f"{source}:", f"{source}/"))
        raise ValueError(error if named else f"{source}: {error}") from None


def _each(files: list[Path]) -> Iterator[Path]:
    return progress.each(files, [size_of([file]) for file in files] if files[1:] else None)


def _pieces(
    paths: Sequence[PathLike], reading: ReadOptions, reader: Reader = read_in_turn
) -> Iterator[merging.Piece]:
    """Each recording in the files. A given rate leaves out the sensors that have another."""
    kept: set[str] = set()
    others: list[tuple[set[str], ValueError]] = []
    for pieces in reader(expanded(paths), reading):
        while pieces:
            source, recording = pieces.pop(0)
            names = set(recording.channels or ())
            try:
                with naming(source):
                    check_rate(recording, reading.rate)
            except ValueError as error:
                if not names:
                    raise
                others.append((names, error))
                continue
            kept |= names
            recording.rate = reading.rate or recording.rate
            with naming(source):
                recording = started_in_utc(reading.without_markers(recording), reading.timezone)
            yield merging.Piece(source, recording)
    for names, refusal in others:
        if not kept or names & kept:
            raise refusal


def read_file(path: Path, reading: ReadOptions) -> list[merging.Piece]:
    pieces = []
    with naming(path):
        for name, format, file in sources.sources_in(path):
            # Told where the names are, the plain reader takes any text.
            format = catalog.TEXT if format.is_text and reading.header_row is not None else format
            with naming(name):
                pieces += [merging.Piece(name, r) for r in format.module.read(file, reading)]
        if (mask := sources.mask_path(path)) and mask.is_file():
            pieces[0] = pieces[0]._replace(recording=_with_mask(pieces[0].recording, path, mask))
    for name, recording in pieces:
        if (hour := _IPC_SHM_NAME.search(name)) and len(recording.data) == _IPC_SHM_ROWS:
            recording.rate = recording.rate or _IPC_SHM_RATE
            recording.start = np.datetime64(f"{hour[1]}T{hour[2]}", "us")
    return pieces


def _with_mask(recording: Contents, path: Path, mask: Path) -> Contents:
    module = catalog.WRITERS[path.suffix.lower()].module
    try:
        with refusing_damage("mask"):
            return cast(Contents, module.with_mask(recording, mask))
    except ValueError:
        raise ValueError(
            f"{mask.name} no longer has this file's shape, or is damaged; delete or rename the mask"
        ) from None


def _joined(pieces: Sequence[merging.Piece], reading: ReadOptions) -> Input:
    source = pieces[0].source if len(pieces) == 1 else ""
    with naming(source):
        return _selected(merging.Piece(source, joining.join(pieces, reading)), reading)


def _selected(piece: merging.Piece, reading: ReadOptions) -> Input:
    source, recording = piece.source, as_recording(piece.recording, "read")
    if reading.channels is None:
        return Input(source, recording)
    names = [
        name
        for asked in reading.channels
        for name in (set("*?") & set(asked) and recording.matching(asked)) or [asked]
    ]
    if names != list(reading.channels):  # a pattern may take in a name that is also given
        names = list(dict.fromkeys(names))
    next_number = recording.data.shape[1] + 1
    if str(next_number) in names:
        recording = recording.with_channels(next_number)
    with naming(source):
        return Input(source, recording.select(names))
