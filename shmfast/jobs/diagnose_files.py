"""Diagnoses many files on every core, and carries on past those that cannot be read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

from shmfast.base import progress
from shmfast.base.files import PathLike, size_of
from shmfast.base.threads import available_threads
from shmfast.diagnosis.verdicts import Verdict, diagnose, hat_engine, reference_model
from shmfast.engines.api import load
from shmfast.engines.engine import Engine
from shmfast.jobs.reading import read_joined
from shmfast.jobs.workers import Workers, in_order, is_worth_sharing
from shmfast.models.linear import LinearModel
from shmfast.recordings.formats import inputs
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.tables.merging import Piece

Result = TypeVar("Result")
Files = Sequence[Path]

_BAD_FILE = (ValueError, OSError, ModuleNotFoundError)


class Diagnosis(NamedTuple):
    """The options of `shmfast diagnose`. It is plain data, so it can be sent to a worker."""

    reading: ReadOptions
    hat: str | None = None
    reference: str | None = None


class Part(NamedTuple):
    name: str  # the file, or the first and last of several that were joined
    verdicts: list[Verdict]
    notes: list[str]


def diagnose_files(paths: Sequence[PathLike], job: Diagnosis) -> tuple[list[Part], dict[Path, str]]:
    """The verdicts, and why each file that has none failed.

    Files are joined where they can be, so that short ones make up an hour. Otherwise those between
    bad ones are joined, and failing that each is judged alone.
    """
    try:
        _models(job, available_threads())  # a bad model fails once, and not for each file
        files = inputs.expanded(paths)
        with Workers() as workers:
            try:
                return [_part(job, files, partial(_read_all, workers))], {}
            except _BAD_FILE:
                if len(files) == 1 or job.reading.join:
                    raise
            return _apart(workers, job, files)
    finally:
        _models.cache_clear()


def _apart(workers: Workers, job: Diagnosis, files: Files) -> tuple[list[Part], dict[Path, str]]:
    with progress.stage("reading"):
        checks = _each(workers, partial(_check, job.reading), [[file] for file in files])
        errors = {file: error for file, error in zip(files, checks, strict=True) if error}
    groups = [[*some] for is_bad, some in groupby(files, errors.__contains__) if not is_bad]
    if not errors:  # all of them together have failed already
        groups = [[file] for file in files]
    parts: dict[Path, Part] = {}
    while groups:
        tried, groups = groups, []
        with progress.stage("diagnosing"):
            for some, found in zip(tried, _each(workers, partial(_part, job), tried), strict=True):
                if not isinstance(found, Exception):
                    parts[some[0]] = found
                elif len(some) == 1:
                    errors[some[0]] = found
                else:
                    groups += [[file] for file in some]
    failures = {file: _message(file, errors[file]) for file in files if file in errors}
    return [parts[file] for file in files if file in parts], failures


def _each(
    workers: Workers, work: Callable[[Files], Result], tasks: Sequence[Files]
) -> Iterator[Result | Exception]:
    """In order, what `work` returns for each group of files, or why they are bad."""

    def here(files: Files) -> Result | Exception:
        try:
            return work(files)
        except _BAD_FILE as error:
            return error

    sizes = [size_of(files) for files in tasks]
    if not is_worth_sharing(sizes):
        yield from map(here, progress.each(tasks, sizes))
        return
    for result in in_order(workers.each(work, tasks, sizes)):
        if isinstance(result, Exception) and not isinstance(result, _BAD_FILE):
            raise result
        yield result


def _read_all(workers: Workers, files: list[Path], reading: ReadOptions) -> Iterator[list[Piece]]:
    for pieces in _each(workers, partial(_pieces, reading), [[file] for file in files]):
        if isinstance(pieces, Exception):
            raise pieces
        yield pieces


def _pieces(reading: ReadOptions, files: Files) -> list[Piece]:
    return inputs.read_file(files[0], reading)


def _check(reading: ReadOptions, files: Files) -> None:
    read_joined(files, reading)


def _part(job: Diagnosis, files: Files, reader: inputs.Reader = inputs.read_in_turn) -> Part:
    hat, reference = _models(job, available_threads())
    name = " to ".join(dict.fromkeys(map(str, (files[0], files[-1]))))
    with inputs.naming(name if len(files) == 1 else ""):
        recording = read_joined(files, job.reading, reader)
        recording = recording.with_channels(reference.stored.sensors if reference else None)
        with progress.stage("diagnosing"):
            found = diagnose(recording, hat, reference=reference, keep_flat=job.reading.keep_flat)
    return Part(name, found, recording.doubts())


@lru_cache(maxsize=1)
def _models(job: Diagnosis, threads: int) -> tuple[Engine, Engine | LinearModel | None]:
    hat = hat_engine(job.hat, threads)
    if job.reference is None:
        return hat, None
    reference = load(job.reference, threads=threads)
    if not reference_model(reference).metadata.spectra:
        raise ValueError(
            f"{job.reference} holds no cross-spectra to compare with; "
            "`shmfast train` makes a model that does, from a healthy recording"
        )
    return hat, reference


def _message(file: Path, error: Exception) -> str:
    cause = error.strerror if isinstance(error, OSError) else str(error)
    return f"{file}: {cause}".replace(f"{file}: {file}", str(file), 1)
