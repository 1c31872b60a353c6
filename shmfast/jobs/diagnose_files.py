"""Diagnoses many files, and carries on past those that cannot be read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from shmfast.base.files import PathLike
from shmfast.diagnosis import Verdict
from shmfast.jobs.reading import read_joined
from shmfast.recordings.formats.inputs import expanded, naming
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.recording import Recording

_BAD_FILE = (ValueError, OSError, ModuleNotFoundError)


class Part(NamedTuple):
    name: str  # the file, or the first and last of several that were joined
    verdicts: list[Verdict]


def diagnose_files(
    paths: Sequence[PathLike], reading: ReadOptions, judge: Callable[[Recording], list[Verdict]]
) -> tuple[list[Part], dict[Path, str]]:
    """The verdicts, and why each file that has none failed.

    Files are joined where they can be, so that short ones make up an hour. Otherwise those between
    bad ones are joined, and failing that each is judged alone.
    """
    files, failures = expanded(paths), {}

    def part(some: Sequence[Path]) -> Part:
        name = " to ".join(dict.fromkeys(map(str, (some[0], some[-1]))))
        with naming(name if len(some) == 1 else ""):
            return Part(name, judge(read_joined(some, reading)))

    def note(file: Path, error: Exception) -> None:
        failures[file] = f"{file}: {error.strerror}" if isinstance(error, OSError) else str(error)

    try:
        return [part(files)], {}
    except _BAD_FILE:
        if len(files) == 1 or reading.join:
            raise
    for file in files:
        try:
            read_joined([file], reading)
        except _BAD_FILE as error:
            note(file, error)

    parts = []
    for is_bad, group in groupby(files, frozenset(failures).__contains__):
        waiting = [] if is_bad else [list(group)]
        while waiting:
            try:
                parts.append(part(some := waiting.pop()))
            except _BAD_FILE as error:
                if len(some) == 1:
                    note(some[0], error)
                else:
                    waiting += [[file] for file in reversed(some)]
    return parts, failures
