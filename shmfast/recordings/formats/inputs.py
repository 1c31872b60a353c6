"""From a user's paths and options to recordings."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from shmfast.base.files import PathLike
from shmfast.recordings.formats import joining, sources
from shmfast.recordings.formats.joining import Piece
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.recording import Recording, same_rate

_IPC_SHM_NAME = re.compile(r"(\d{4}-[01]\d-[0-3]\d) ([0-2]\d)-VIB\.mat$")
_IPC_SHM_RATE, _IPC_SHM_ROWS = 20.0, 72000


def read_joined(paths: Sequence[PathLike], reading: ReadOptions) -> Piece:
    return _joined(list(_pieces(paths, reading)), reading)


def iter_each(paths: Sequence[PathLike], reading: ReadOptions) -> Iterator[Piece]:
    return (_selected(piece, reading) for piece in _pieces(paths, reading))


def read_each(paths: Sequence[PathLike], reading: ReadOptions) -> Iterator[Piece]:
    pieces = list(_pieces(paths, reading))
    first = set(pieces[0].recording.names())
    if (
        reading.join
        or joining.are_simultaneous(pieces)
        or any(first.isdisjoint(piece.recording.names()) for piece in pieces)
    ):
        pieces = [_joined(pieces, reading)]
        yield pieces.pop()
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
    masks = {sources.mask_path(path) for path in files}
    return [path for path in files if path not in masks]


@contextmanager
def naming(source: object) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        named = not source or str(error).startswith((f"{source}:", f"{source}/"))
        raise ValueError(error if named else f"{source}: {error}") from None


def _pieces(paths: Sequence[PathLike], reading: ReadOptions) -> Iterator[Piece]:
    for path in expanded(paths):
        with naming(path):
            pieces = [p for source in sources.sources_in(path) for p in _read(source, reading)]
            if path.suffix.lower() in (".csv", ".npy") and sources.mask_path(path).is_file():
                pieces[0].recording.filled = _mask(path, pieces[0].recording)
        while pieces:
            yield pieces.pop(0)


def _read(source: sources.Source, reading: ReadOptions) -> Iterator[Piece]:
    reader = importlib.import_module(f"shmfast.recordings.formats.{source.reader}")
    with naming(source.name):
        for recording in reader.read(source.file, reading):
            if (hour := _IPC_SHM_NAME.search(source.name)) and len(recording.data) == _IPC_SHM_ROWS:
                recording.rate = recording.rate or _IPC_SHM_RATE
                recording.start = np.datetime64(f"{hour[1]}T{hour[2]}", "us")
            if reading.rate and recording.rate and not same_rate(reading.rate, recording.rate):
                raise ValueError(f"it runs at {recording.rate:g} Hz, not {reading.rate:g} Hz")
            recording.rate = reading.rate or recording.rate
            yield Piece(source.name, reading.without_markers(recording))


def _mask(path: Path, recording: Recording) -> np.ndarray:
    mask = sources.mask_path(path)
    with sources.refusing_damage(f"pair with {mask.name}"):
        if path.suffix.lower() == ".npy":
            filled = np.load(mask).astype(bool)
        else:
            digits = np.frombuffer(mask.read_bytes().partition(b"\n")[2], np.uint8)
            filled = digits[digits >= ord("0")] == ord("1")
    if filled.size != recording.data.size:
        raise ValueError(f"{mask.name} no longer has this file's shape; delete or rename the mask")
    return filled.reshape(recording.data.shape)


def _joined(pieces: Sequence[Piece], reading: ReadOptions) -> Piece:
    source = pieces[0].source if len(pieces) == 1 else ""
    with naming(source):
        return _selected(Piece(source, joining.join(pieces, reading)), reading)


def _selected(piece: Piece, reading: ReadOptions) -> Piece:
    if reading.channels is None:
        return piece
    source, recording = piece
    names = [
        name
        for asked in reading.channels
        for name in (set("*?") & set(asked) and recording.matching(asked)) or [asked]
    ]
    with naming(source):
        return Piece(source, recording.select(names))
