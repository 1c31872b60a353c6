"""Repairs a folder of recordings into another, each file alone, here or on a Dask cluster."""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.base.files import lock, remove_leftovers
from shmfast.jobs.journal import Entry, append, entry_of, read_journal
from shmfast.jobs.repair_file import Job, Repairer
from shmfast.recordings import formats
from shmfast.recordings.formats import sources
from shmfast.recordings.formats.sources import JOURNAL

_CONNECT_SECONDS = 10
_NEIGHBOURS = 2  # files, for each dead channel


class _Task(NamedTuple):
    job: Job
    models: str  # a digest of the model files, so that a worker never keeps an old one
    name: str
    source: Path
    target: Path
    stamp: str
    diagnosing: bool
    neighbours: tuple[tuple[Path, str], ...] = ()  # files to learn a dead channel from, with stamps


class Archive:
    """The files of `source`, and how far their repair into `target` has come."""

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
            name = path.relative_to(source)
            stamp = _digest(options, models.encode(), _version(path))
            output = target / _output_name(name, suffix)
            self.tasks.append(_Task(job, models, str(name), path, output, stamp, diagnosing))
        _check_targets(self.tasks)
        self.entries = self._finished()

    def run(self, scheduler: str | None, told: Callable[[Entry], None]) -> list[Entry]:
        """Repair what is left, calling `told` as each file ends. Returns every file's entry."""
        if len(self.entries) < len(self.tasks) and scheduler is None:
            Repairer(self.tasks[0].job)  # a bad model fails once, and not for each file
        self.journal.parent.mkdir(parents=True, exist_ok=True)
        with self.journal.open("a") as journal:
            if lock(journal) is False:
                raise ValueError(f"another run is writing to {self.journal.parent}; wait for it")
            self.entries = self._finished()  # another run may have ended since the first look
            left = [task for task in self.tasks if task.name not in self.entries]
            for folder in {task.target.parent for task in self.tasks}:
                remove_leftovers(folder)
            self._work(left, scheduler, told)
            # Only now is it known in which files a dead channel is alive.
            self._work(list(self._with_neighbours()), scheduler, told)
        return [self.entries[task.name] for task in self.tasks]

    def _work(
        self, tasks: Sequence[_Task], scheduler: str | None, told: Callable[[Entry], None]
    ) -> None:
        # A kill between an output and its entry must not leave an older entry standing.
        earlier = read_journal(self.journal)
        append(self.journal, [Entry(t.name, "not finished") for t in tasks if t.name in earlier])
        for entry in _on_cluster(tasks, scheduler) if scheduler and tasks else _here(tasks):
            append(self.journal, [entry])
            self.entries[entry.name] = entry
            told(entry)

    def _with_neighbours(self) -> Iterator[_Task]:
        """The files with a dead channel, each with the nearest ones in which that is sound."""
        done = [t for t in self.tasks if not (t.job.model or self.entries[t.name].error)]
        if all(self.entries[task.name].start for task in done):
            done.sort(key=lambda task: np.datetime64(self.entries[task.name].start))
        entries = [self.entries[task.name] for task in done]
        alive = {
            name: np.flatnonzero([bool(entry.levels.get(name)) for entry in entries])
            for name in {name for entry in entries for name in entry.dead}
        }
        for place, (task, entry) in enumerate(zip(done, entries, strict=True)):
            chosen: set[int] = set()
            for name in entry.dead if len(entry.dead) < len(entry.levels) else ():
                nearest = alive[name][np.argsort(abs(alive[name] - place), kind="stable")].tolist()
                chosen.update(
                    islice((n for n in nearest if entries[n].can_teach(entry, name)), _NEIGHBOURS)
                )
            neighbours = tuple(
                (done[n].source, f"{done[n].name} {done[n].stamp}") for n in sorted(chosen)
            )
            if [stamp for _, stamp in neighbours] != entry.neighbours:
                yield task._replace(neighbours=neighbours)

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


def _version(path: Path) -> bytes:
    try:
        status = path.stat()
    except OSError:
        return b""
    return f"{status.st_size} {status.st_mtime_ns}".encode()


def _output_name(name: Path, suffix: str | None) -> Path:
    """A new format is added to the name, so that a.mat and a.tdms do not both become a.npz."""
    own = name.suffix.lower()
    if suffix is None:
        suffix = own if own in formats.WRITERS else ".csv" if sources.is_text(name) else ".npz"
    return name if suffix == own else name.with_name(name.name + suffix)


def _check_targets(tasks: Sequence[_Task]) -> None:
    """No output may be an input, by way of a link, or another file's output."""
    owners = {task.source.resolve(): f"the input {task.name}" for task in tasks}
    for task in tasks:
        for path in map(Path.resolve, formats.written_paths(task.target)):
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
        repairer = _repairer(task.job, task.models)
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


def _here(tasks: Sequence[_Task]) -> Iterator[Entry]:
    """In a process of its own, so that a file that crashes a library stops no other."""
    left = deque(tasks)
    while left:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent) as worker:
            try:
                while left:
                    yield worker.submit(_repair, left[0]).result()
                    left.popleft()
            except BrokenProcessPool:
                yield Entry(
                    left.popleft().name, "reading or repairing it crashed, or ran out of memory"
                )


def _follow_parent() -> None:
    """End with the command, even when that is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=wait, daemon=True).start()


def _on_cluster(tasks: Iterable[_Task], scheduler: str) -> Iterator[Entry]:
    """Workers read and write the files themselves, so only paths and entries cross the network."""
    with needs_extra("dask", "--scheduler"):
        import distributed
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {scheduler} ({error})") from None
    with client:
        futures = {client.submit(_repair, task, pure=False): task for task in tasks}
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                entry = future.result()
            except Exception as error:  # it killed its workers, or they lack shmfast
                entry = _failure(futures[future], error)
            yield entry
