"""Finds recordings' files, unpacks them, and tells their format."""

from __future__ import annotations

import importlib
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath
from typing import BinaryIO, NamedTuple, cast

from shmfast.recordings.formats import catalog
from shmfast.recordings.formats.catalog import HEAD_BYTES, Format, format_of
from shmfast.recordings.formats.libraries import refusing_damage
from shmfast.recordings.tables.merging import check_fits

# Each packer's extension, first bytes and module.
_PACKERS = {".gz": (b"\x1f\x8b\x08", "gzip"), ".bz2": (b"BZh", "bz2"), ".xz": (b"\xfd7zXZ", "lzma")}
_ZIP = b"PK\3\4"
_DEEPEST = 3  # zip files within zip files
# The record of filled samples for a format with no room for it: fixed.csv, fixed.filled-mask.csv.
_MASK = ".filled-mask"
# Marks a folder of repaired files, which a search of the folder above it passes over.
JOURNAL = ".shmfast-journal"


class Source(NamedTuple):
    name: str
    format: Format
    file: BinaryIO


def mask_path(path: Path) -> Path | None:
    """Where the mask of such a file would be, if its format has one."""
    format = catalog.WRITERS.get(path.suffix.lower())
    if not (format and format.mask):
        return None
    return path.with_name(
        path.stem + _MASK + (path.suffix if format.mask == format.writes else format.mask)
    )


def is_mask(path: PurePath) -> bool:
    return path.stem.endswith(_MASK)


def is_text(path: Path) -> bool:
    return format_of(_unpacked(path)) == catalog.TEXT


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The recordings in a folder and below it, and the other files there, each in natural order."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=_raise):
        folders[:] = [n for n in folders if n[0] != "." and not Path(parent, n, JOURNAL).exists()]
        found += [Path(parent, name) for name in names if not _is_hidden(name)]
    kinds: tuple[list[Path], list[Path]] = [], []
    for path in sorted(found, key=_natural):
        if not is_mask(path) and path.suffix != ".tdms_index":
            kinds[not _is_recording(path)].append(path)
    return kinds


def sources_in(path: Path) -> Iterator[Source]:
    """The file, unpacked if need be, or each recording in a zip file."""
    with path.open("rb") as file:
        yield from _sources(
            str(path), path, file if file.seekable() else _in_memory(file, "stream")
        )


def _raise(error: OSError) -> None:
    raise error


def _natural(path: PurePath) -> list[str]:
    """Sorts hour2 before hour10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _unpacked(path: PurePath) -> PurePath:
    return path.with_suffix("") if path.suffix.lower() in _PACKERS else path


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$"))  # the second marks a workbook that is open


def _head(file: BinaryIO) -> bytes:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    return head


def _is_note(path: PurePath) -> bool:
    return path.stem.lower() in ("readme", "license", "licence", "notes")


def _is_recording(path: Path) -> bool:
    if _is_note(path) or (path.exists() and not path.is_file()):
        return False
    if path.suffix.lower() == ".zip" or format_of(_unpacked(path)):
        return True
    try:
        with path.open("rb") as file:
            return format_of(path, _head(file)) is not None
    except OSError:
        return True  # reading it will say what is wrong


def _sources(name: str, path: PurePath, file: BinaryIO, depth: int = 0) -> Iterator[Source]:
    """What is packed is known by its content, since names such as a.csv.zip often lie."""
    if not (head := _head(file)):
        raise ValueError("it is empty, with no table of numbers")
    format = format_of(_unpacked(path), head)
    packers = [(end, module) for end, (first, module) in _PACKERS.items() if head.startswith(first)]
    is_zip = head.startswith(_ZIP) and (format is None or format.is_text)
    if (packers or is_zip) and depth > _DEEPEST:
        raise ValueError(f"it is packed more than {_DEEPEST} times over")
    if packers:
        suffix, module = packers[0]
        unpacked = _in_memory(importlib.import_module(module).open(file), f"{suffix} file")
        yield from _sources(name, _unpacked(path), unpacked, depth + 1)
    elif is_zip:
        yield from _members(name, file, depth + 1)
    elif head.startswith(b"%PDF"):
        raise ValueError(f"shmfast reads only {catalog.NAMES}")
    elif format in (None, catalog.TEXT):
        yield Source(name, catalog.OBSPY if catalog.is_binary(head) else catalog.TEXT, file)
    elif format:
        yield Source(name, format, file)


def _in_memory(stream: BinaryIO, kind: str) -> BinaryIO:
    unpacked = io.BytesIO()
    while True:
        with refusing_damage(kind):
            block = stream.read(1 << 24)
        if not block:
            unpacked.seek(0)
            return unpacked
        check_fits(unpacked.tell() + unpacked.write(block))


def _members(name: str, file: BinaryIO, depth: int) -> Iterator[Source]:
    import zipfile

    with refusing_damage("zip file"):
        archive = zipfile.ZipFile(file)

    def opened(member: zipfile.ZipInfo) -> BinaryIO:
        with refusing_damage("zip file"):
            return cast(BinaryIO, archive.open(member))

    known, tables = [], []
    for member in sorted(archive.infolist(), key=lambda m: _natural(PurePath(m.filename))):
        path = PurePath(member.filename)
        if not (member.is_dir() or _is_hidden(path.name) or _is_note(path) or is_mask(path)):
            with refusing_damage("zip file"):
                head = archive.open(member).read(8 * HEAD_BYTES)
            is_packed = path.suffix.lower() == ".zip"
            if is_packed or format_of(_unpacked(path), head[:HEAD_BYTES]):
                known.append(member)
            elif _is_mostly_numbers(head):
                tables.append(member)
    if not (known or tables):
        raise ValueError("it holds no recording")
    for member in known or tables:
        check_fits(member.file_size)
        content = _in_memory(opened(member), "zip file")
        yield from _sources(f"{name}/{member.filename}", PurePath(member.filename), content, depth)


def _is_mostly_numbers(head: bytes) -> bool:
    end = head[len(head) // 2 :].replace(b"\0", b"")
    return (
        not catalog.is_binary(head) and len(re.findall(rb"[-\d.,;:\s]", end)) > 0.7 * len(end) > 0
    )
