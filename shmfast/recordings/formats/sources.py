"""Finds recordings' files, unpacks them, and tells their format from their first bytes."""

from __future__ import annotations

import importlib
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple, cast

from shmfast.recordings.formats.joining import check_fits

# Each reader's module, the first bytes of its files, and their extensions.
_READERS = {
    "npy": (rb"\x93NUMPY", ".npy"),
    "parquet": (rb"PAR1", ".parquet .pq"),
    "mat": (rb"MATLAB [57]\.", ".mat"),
    "tdms": (rb"TDSm", ".tdms"),
    "mseed": (
        rb"MS\x03|[\d \0]{6}[DRQM][ \0].{12}(.[\x07\x08]|[\x07\x08])",
        ".mseed .miniseed .ms",
    ),
    "lvm": (rb'(\xef\xbb\xbf)?"?LabVIEW Measurement', ""),
    "npz": (None, ".npz"),
    "delimited": (None, ".csv .tsv .txt .dat .asc .lvm"),
}
_BY_EXTENSION = {e: name for name, (_, extensions) in _READERS.items() for e in extensions.split()}
_PACKERS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_SIGNATURE_BYTES = 64
# The record of filled samples for a format with no room for it: fixed.csv, fixed.filled-mask.csv.
_MASK = ".filled-mask"
# Marks a folder of repaired files, which a search of the folder above it passes over.
JOURNAL = ".shmfast-journal"


class Source(NamedTuple):
    name: str
    reader: str
    file: BinaryIO


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    """Libraries raise anything at all on a damaged file."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise ValueError(f"this is not a whole {kind} ({cause})") from None


def mask_path(path: Path) -> Path:
    return path.with_name(path.stem + _MASK + path.suffix)


def is_mask(path: PurePath) -> bool:
    return path.stem.endswith(_MASK)


def is_text(path: Path) -> bool:
    return _BY_EXTENSION.get(_unpacked(path).suffix.lower()) == "delimited"


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The recordings in a folder and below it, and the other files there, each in natural order."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [n for n in folders if n[0] != "." and not Path(parent, n, JOURNAL).exists()]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    kinds: tuple[list[Path], list[Path]] = [], []
    for path in sorted(found, key=_natural):
        if not is_mask(path) and path.suffix != ".tdms_index":
            kinds[not _is_recording(path)].append(path)
    return kinds


def sources_in(path: Path) -> Iterator[Source]:
    """The file, unpacked if need be, or each recording in a zip file."""
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        if suffix == ".zip":
            yield from _members(path, file)
        elif suffix in _PACKERS:
            packed = importlib.import_module(_PACKERS[suffix]).open(file)
            yield _source(str(path), _unpacked(path), _in_memory(packed, f"{suffix} file"))
        else:
            whole = file if file.seekable() else _in_memory(file, "stream")
            yield _source(str(path), path, whole)


def _raise(error: OSError) -> None:
    raise error


def _natural(path: PurePath) -> list[str]:
    """Sorts hour2 before hour10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _unpacked(path: PurePath) -> PurePath:
    return path.with_suffix("") if path.suffix.lower() in _PACKERS else path


def _reader(name: PurePath, head: bytes) -> str | None:
    for reader, (signature, _) in _READERS.items():
        if signature and re.match(signature, head, re.S):
            return reader
    return _BY_EXTENSION.get(name.suffix.lower())


def _is_note(path: PurePath) -> bool:
    return path.stem.lower() in ("readme", "license", "licence", "notes")


def _is_recording(path: Path) -> bool:
    if _is_note(path) or (path.exists() and not path.is_file()):
        return False
    if path.suffix.lower() == ".zip" or _reader(_unpacked(path), b""):
        return True
    try:
        with path.open("rb") as file:
            return _reader(path, file.read(_SIGNATURE_BYTES)) is not None
    except OSError:
        return True  # reading it will say what is wrong


def _source(name: str, path: PurePath, file: BinaryIO) -> Source:
    head = file.read(_SIGNATURE_BYTES)
    file.seek(0)
    if not head:
        raise ValueError("it is empty, with no table of numbers")
    reader = _reader(path, head)
    if reader is None and (b"\0" in head or head.startswith(b"%PDF")):
        raise ValueError(
            "shmfast reads only delimited text, .npy, .npz, Parquet, MAT, TDMS and miniSEED files"
        )
    return Source(name, reader or "delimited", file)


def _in_memory(stream: BinaryIO, kind: str) -> BinaryIO:
    unpacked = io.BytesIO()
    while True:
        with refusing_damage(kind):
            block = stream.read(1 << 24)
        if not block:
            unpacked.seek(0)
            return unpacked
        check_fits(unpacked.tell() + unpacked.write(block))


def _members(path: Path, file: BinaryIO) -> Iterator[Source]:
    import zipfile

    with refusing_damage("zip file"):
        archive = zipfile.ZipFile(file)
    count = 0
    for member in sorted(archive.infolist(), key=lambda m: _natural(PurePath(m.filename))):
        name = PurePath(member.filename)
        if member.is_dir() or name.name.startswith(".") or _is_note(name) or is_mask(name):
            continue
        check_fits(member.file_size)
        with refusing_damage("zip file"):
            stream = cast(BinaryIO, archive.open(member))
        content = _in_memory(stream, "zip file")
        if _reader(name, content.read(_SIGNATURE_BYTES)):
            content.seek(0)
            count += 1
            yield _source(f"{path}/{name}", name, content)
    if not count:
        raise ValueError("it holds no recording")
