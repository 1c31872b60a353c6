"""Work for worker processes, in a module that is quick to import."""

import os
import time

from shmfast.base.threads import available_threads


def span(seconds):
    """When it ran, with how many threads, and in which process."""
    start = time.monotonic()
    time.sleep(seconds)
    return start, time.monotonic(), available_threads(), os.getpid()


def dying(task):
    """Dies as many times as the task says, and counts those in a file."""
    path, deaths = task
    with open(path, "a") as file:
        if file.tell() < deaths:
            print(end="x", file=file, flush=True)
            os.kill(os.getpid(), 9)
    return 1 / (deaths >= 0)


def crashing_on_b(task):
    from shmfast.jobs.repair_folder import _repair

    if task.name == "b.npy":
        os.kill(os.getpid(), 9)
    return _repair(task)
