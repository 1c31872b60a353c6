import os

import pytest

from shmfast.base.threads import at_most_threads
from shmfast.jobs import workers
from shmfast.jobs.workers import Workers, in_order

from worker_helpers import dying, span


def test_large_files_take_turns_and_every_thread(monkeypatch):
    monkeypatch.setattr(workers, "usable_memory", lambda: 4 << 30)
    sizes = [1000, 1000, 50 << 20, 1 << 40, 1000]
    with at_most_threads(2), Workers() as pool:
        spans = list(in_order(pool.each(span, [0.02] * 5, sizes)))
    starts, stops, threads, processes = zip(*spans, strict=True)
    assert threads == (1, 1, 2, 2, 1)
    assert all(starts[n] > max(stops[:n]) for n in (2, 3, 4))
    assert len(set(processes)) == 2
    for process in processes:
        with pytest.raises(ProcessLookupError):
            os.kill(process, 0)


@pytest.mark.slow
def test_a_task_whose_process_dies_is_tried_once_more(tmp_path):
    tasks = [(tmp_path / str(n), deaths) for n, deaths in enumerate([0, 1, 9, -1, 0])]
    with at_most_threads(2), Workers() as pool:
        results = list(in_order(pool.each(dying, tasks, [0] * 5)))
    assert list(map(type, results)) == [float, float, ValueError, ZeroDivisionError, float]
    assert tasks[2][0].read_text() == "xx"
