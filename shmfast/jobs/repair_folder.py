"""Repairs a folder of recordings into another, each file alone, on every core or on a cluster."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shmfast.base import progress
from shmfast.base.errors import needs_extra
from shmfast.base.files import lock, remove_leftovers
from shmfast.base.threads import at_most_threads, available_threads
from shmfast.jobs.journal import Entry, append, entry_of, read_journal, teachers
from shmfast.jobs.repair_file import Job, Repairer
from shmfast.jobs.workers import Workers
from shmfast.recordings import formats
from shmfast.recordings.formats import sources
from shmfast.recordings.formats.sources import JOURNAL

_CONNECT_SECONDS = 10

# As each task ends: its place among them, and its entry or what went wrong.
_Ended = Iterator[tuple[int, Entry | Exception]]


class _Task(NamedTuple):
    job: Job
    models: str  # a digest of the model files, so that a worker never keeps an old one
    name: str
    source: Path
    size: int  # in bytes
    target: Path
    stamp: str
    diagnosing: bool
    neighbours: tuple[tuple[Path, str], ...] = ()  # files to learn a dead channel from, with stamps


class Archive:
    """The files of `source`, and how far their repair into `target` has come."""

    @progress.stage("listing")
    def __init__(
        self, job: Job, source: Path, target: Path, suffix: str | None, diagnosing: bool
    ) -> None:
        source, target = source.resolve(), target.resolve()
        if source.is_relative_to(target):
            raise ValueError(f"{target} holds the inputs; choose another folder for the output")
        if target.exists() and not target.is_dir():
            raise ValueError(f"{target} is a file, but a folder of inputs needs a folder out")
        self.journal = target / JOURNAL
        # A folder with no journal is not ours: the recordings in it may be the only copies.
        if target.is_dir() and not self.journal.exists() and sources.files_in(target)[0]:
            raise ValueError(f"{target} already holds recordings; name a new or empty folder")
        recordings, others = sources.files_in(source)
        if not recordings:
            raise ValueError(f"{source}: this folder holds no recording")
        self.passed_over = [str(path.relative_to(source)) for path in others]

        job = replace(job, model=_absolute(job.model), hat=_absolute(job.hat))
        models = _digest(*(Path(path).read_bytes() for path in (job.model, job.hat) if path))
        # Neither where the models lie nor the number of threads changes a result.
        options = repr(replace(job, model=None, hat=None, threads=None)).encode()
        self.tasks = []
        for path in recordings:
            name = Path(*path.parts[len(source.parts) :])
            size, version = _version(path)
            stamp = _digest(options, models.encode(), version)
            output = target / _output_name(name, suffix)
            self.tasks.append(_Task(job, models, str(name), path, size, output, stamp, diagnosing))
        _check_targets(self.tasks)
        self.entries = self._finished()

    def run(self, scheduler: str | None, told: Callable[[Entry], None]) -> list[Entry]:
        """Repair what is left, calling `told` for each file in order. Returns every entry."""
        job = self.tasks[0].job
        if len(self.entries) < len(self.tasks) and scheduler is None:
            Repairer(job)  # a bad model fails once, and not for each file
        self.journal.parent.mkdir(parents=True, exist_ok=True)
        with self.journal.open("a") as journal:
            if lock(journal) is False:
                raise ValueError(f"another run is writing to {self.journal.parent}; wait for it")
            self.entries = self._finished()  # another run may have ended since the first look
            left = [task for task in self.tasks if task.name not in self.entries]
            try:
                with Workers(None if job.backend == "cpu" else 1) as workers:  # one fills a GPU
                    ended = (
                        partial(_on_cluster, scheduler) if scheduler else partial(_here, workers)
                    )
                    with progress.stage("repairing"):
                        self._work(left, ended, told)
                    # Only now is it known in which files a dead channel is alive.
                    with progress.stage("filling dead channels"):
                        self._work(list(self._with_neighbours()), ended, told)
            finally:
                for folder in {task.target.parent for task in self.tasks}:
                    remove_leftovers(folder)
        return [self.entries[task.name] for task in self.tasks]

    def _work(
        self,
        tasks: Sequence[_Task],
        ended: Callable[[Sequence[_Task]], _Ended],
        told: Callable[[Entry], None],
    ) -> None:
        if not tasks:
            return
        # A kill between an output and its entry must not leave an older entry standing.
        earlier = read_journal(self.journal)
        append(self.journal, [Entry(t.name, "not finished") for t in tasks if t.name in earlier])
        early: dict[int, Entry] = {}  # those that ended before their turn
        turn = 0
        try:
            for place, entry in ended(tasks):
                early[place] = entry if isinstance(entry, Entry) else _failure(tasks[place], entry)
                while turn in early:
                    append(self.journal, [entry := early[turn]])
                    self.entries[entry.name], turn = early.pop(turn), turn + 1
                    told(entry)
        finally:
            append(self.journal, early.values())

    def _with_neighbours(self) -> Iterator[_Task]:
        """The files with a dead channel, each with the nearest ones in which that is sound."""
        done = [t for t in self.tasks if not (t.job.model or self.entries[t.name].error)]
        if all(self.entries[task.name].start for task in done):
            done.sort(key=lambda task: np.datetime64(self.entries[task.name].start))
        entries = [self.entries[task.name] for task in done]
        for task, entry, chosen in zip(done, entries, teachers(entries), strict=True):
            neighbours = tuple((done[n].source, f"{done[n].name} {done[n].stamp}") for n in chosen)
            if [stamp for _, stamp in neighbours] != entry.neighbours:
                size = task.size + sum(done[n].size for n in chosen)
                yield task._replace(neighbours=neighbours, size=size)

    def _finished(self) -> dict[str, Entry]:
        earlier = read_journal(self.journal)
        return {
            task.name: entry
            for task in self.tasks
            if (entry := earlier.get(task.name)) and _is_done(task, entry)
        }


def _absolute(path: str | None) -> str | None:
    return path and str(Path(path).absolute())


def _digest(*parts: bytes) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def _version(path: Path) -> tuple[int, bytes]:
    """A file's size, and what changes when it does."""
    try:
        status = path.stat()
    except OSError:
        return 0, b""
    return status.st_size, f"{status.st_size} {status.st_mtime_ns}".encode()


def _output_name(name: Path, suffix: str | None) -> Path:
    """A new format is added to the name, so that a.mat and a.tdms do not both become a.npz."""
    own = name.suffix.lower()
    if suffix is None:
        suffix = own if own in formats.WRITERS else ".csv" if sources.is_text(name) else ".npz"
    return name if suffix == own else name.with_name(name.name + suffix)


def _check_targets(tasks: Sequence[_Task]) -> None:
    """No output may be an input, by way of a link, or another file's output."""
    real_folder = cache(os.path.realpath)

    def real(path: Path) -> str:
        folder, name = os.path.split(path)
        is_link = os.path.islink(path)
        return os.path.realpath(path) if is_link else os.path.join(real_folder(folder), name)

    owners = {real(task.source): f"the input {task.name}" for task in tasks}
    for task in tasks:
        for path in map(real, formats.written_paths(task.target)):
            if path in owners:
                raise ValueError(f"the output of {task.name} would replace {owners[path]}")
            owners[path] = f"that of {task.name}"


def _is_done(task: _Task, entry: Entry) -> bool:
    return (
        entry.error is None
        and entry.stamp == task.stamp
        and (entry.faults is not None or not task.diagnosing)
        and all(path.is_file() for path in formats.written_paths(task.target))
    )


@lru_cache(maxsize=1)
def _repairer(job: Job, models: str) -> Repairer:
    return Repairer(job)


def _repair(task: _Task) -> Entry:
    try:
        task.target.parent.mkdir(parents=True, exist_ok=True)
        repairer = _repairer(replace(task.job, threads=available_threads()), task.models)
        neighbours = dict(task.neighbours)
        outcome = repairer.run(
            [task.source], task.target, task.diagnosing, neighbours=[*neighbours]
        )
        entry = entry_of(task.name, task.stamp, outcome, task.diagnosing)
        return replace(entry, neighbours=[*neighbours.values()])
    except Exception as error:  # whatever one file does, the others are finished
        return _failure(task, error)


def _failure(task: _Task, error: BaseException) -> Entry:
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}"
    elif isinstance(error, ValueError | ModuleNotFoundError):
        message = str(error)
    else:
        message = f"{type(error).__name__}: {error}"
    return Entry(task.name, " ".join(message.removeprefix(f"{task.source}: ").splitlines()))


def _here(workers: Workers, tasks: Sequence[_Task]) -> _Ended:
    """Never in this process, so that a file that crashes a library stops no other."""
    return workers.each(_repair, tasks, [task.size for task in tasks])


def _repair_on_cluster(task: _Task) -> Entry:
    with at_most_threads(task.job.threads):
        return _repair(task)


def _on_cluster(scheduler: str, tasks: Sequence[_Task]) -> _Ended:
    """Workers read and write the files themselves, so only paths and entries cross the network."""
    with needs_extra("dask", "--scheduler"):
        import distributed
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {scheduler} ({error})") from None
    with client:
        places = {client.submit(_repair_on_cluster, t, pure=False): n for n, t in enumerate(tasks)}
        for done, future in enumerate(distributed.as_completed(places, loop=client.loop), 1):
            try:
                entry = future.result()
            except Exception as error:  # it killed its workers, or they lack shmfast
                entry = error
            progress.advance(done, len(tasks))
            yield places[future], entry
