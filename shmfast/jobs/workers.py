"""Shares a job's files among processes, within the cores and the memory that it may use.

The standard library's pools end every task when one process dies, and know nothing of memory.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple, TypeVar

from shmfast.base import progress
from shmfast.base.memory import usable_memory
from shmfast.base.threads import at_most_threads, available_threads

Task = TypeVar("Task")
Result = TypeVar("Result")

_PROCESS_BYTES = 150 << 20  # a worker's libraries and models
# The memory that work on a file may take for each of its bytes. Packed files come closest.
_GROWTH = 24
# A file, and a worker's start, take about as long as reading so many bytes of text.
_FILE_BYTES, _START_BYTES = 1 << 18, 128 << 20
_CRASHED = "reading or working on it crashed, or ran out of memory"
_START = "import sys; sys.path[:] = sys.argv[2:]; from shmfast.jobs.workers import serve; serve()"


class _Turn(NamedTuple):
    place: int  # among the tasks
    together: int  # how many such tasks may run at once
    is_retry: bool = False


class Workers:
    """A task takes the same share of the cores as it needs of half the memory, and one at least.

    So small files run side by side, and the largest one at a time, with every thread.
    """

    def __init__(self, most: int | None = None) -> None:
        """`most` bounds the processes, and not the threads."""
        self._cores, self._memory = available_threads(), usable_memory() // 2
        self._most = min(most or self._cores, self._cores)
        self._idle: list[_Worker] = []
        self._busy: dict[Connection, tuple[_Worker, _Turn]] = {}

    def __enter__(self) -> Workers:
        return self

    def __exit__(self, *_: object) -> None:
        self._drop_tasks()
        while self._idle:
            self._idle.pop().end()

    def each(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], sizes: Sequence[int]
    ) -> Iterator[tuple[int, Result | Exception]]:
        """As each task ends: its place, and what `work` returned or raised.

        `sizes` are the bytes of each task's files. A task whose process dies is tried once more,
        alone, and then gives a ValueError. A new call drops what is left of the last.
        """
        self._drop_tasks()
        waiting = deque(_Turn(n, self._together(s, len(tasks))) for n, s in enumerate(sizes))
        done, total = 0, sum(sizes) + _FILE_BYTES * len(sizes)
        ended: list[tuple[int, Result | Exception]] = []
        while True:
            # Before the caller has the results, so that no worker waits for it.
            while waiting and self._has_room(waiting[0]):
                turn = waiting.popleft()
                self._begin(turn, work, tasks[turn.place])
            done += sum(sizes[place] + _FILE_BYTES for place, _ in ended)
            progress.advance(done, total)
            yield from ended
            if not self._busy:
                return
            ended = list(self._next_results(waiting))

    def _begin(self, turn: _Turn, work: Callable[[Task], object], task: Task) -> None:
        while turn.is_retry and self._idle:  # they hold memory too, and may have been killed
            self._idle.pop().end()
        worker = self._idle.pop() if self._idle else _Worker()
        self._busy[worker.connection] = worker, turn
        with suppress(OSError):  # its death shows when it is read
            worker.connection.send((work, task, self._cores // turn.together))

    def _next_results(self, waiting: deque[_Turn]) -> Iterator[tuple[int, Any]]:
        ready: list[Any] = wait(list(self._busy))
        for connection in ready:
            turn = self._busy[connection][1]
            try:
                result = connection.recv()
            except (EOFError, OSError):
                self._busy.pop(connection)[0].end()
                if turn.is_retry:
                    yield turn.place, ValueError(_CRASHED)
                else:  # the memory that it lacked may have been another's
                    waiting.appendleft(_Turn(turn.place, 1, is_retry=True))
            else:
                self._idle.append(self._busy.pop(connection)[0])
                yield turn.place, result

    def _together(self, size: int, tasks: int) -> int:
        fitting = self._memory // (_PROCESS_BYTES + _GROWTH * size)
        return max(1, min(fitting, tasks, self._most))

    def _has_room(self, turn: _Turn) -> bool:
        turns = [turn, *(other for _, other in self._busy.values())]
        return sum(1 / one.together for one in turns) <= 1 + 1e-9

    def _drop_tasks(self) -> None:
        while self._busy:
            self._busy.popitem()[1][0].end()


def is_worth_sharing(sizes: Sequence[int]) -> bool:
    """Whether tasks with so many bytes repay the start of workers."""
    work = sum(sizes) + _FILE_BYTES * len(sizes) - max(sizes, default=0)
    return available_threads() > 1 and work > _START_BYTES


def in_order(ended: Iterable[tuple[int, Result]]) -> Iterator[Result]:
    """The results of `Workers.each`, each as soon as all before it have come."""
    early, place = {}, 0
    for number, result in ended:
        early[number] = result
        while place in early:
            yield early.pop(place)
            place += 1


class _Worker:
    """A new interpreter: a fork would inherit locks that this one's threads hold."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        # Ctrl-C reaches the whole group. A worker inherits this mask, and is ended by its parent.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                # Or each would start a thread for every core.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            )
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def end(self) -> None:
        with self._process, self.connection:
            self._process.kill()


def serve() -> None:
    """A worker's life. It ends with its parent, even when that is killed."""

    def follow_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    with Connection(int(sys.argv[1])) as connection, suppress(EOFError, ConnectionError):
        while True:
            connection.send(_result_of(*connection.recv()))


def _result_of(work: Callable[[Task], Result], task: Task, threads: int) -> Result | Exception:
    try:
        with at_most_threads(threads):
            return work(task)
    except Exception as error:
        return error
