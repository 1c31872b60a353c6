"""How the engine lives in a process. Each test has an interpreter of its own."""

import pytest

from helpers import DATA, run_python

LOAD = f"""
import os, sys, time, numpy as np, shmfast
def load(**options): return shmfast.load({str(DATA / "tfgformer_v1.safetensors")!r}, **options)
x = np.random.default_rng(0).standard_normal((1, 1, 6, 64), np.float32)
x[0, 0, 2] = np.nan
"""


def test_loading_and_repairing_need_no_pytorch():
    code = """
shmfast.repair(shmfast.Recording(x[0, 0].T), load())
assert "torch" not in sys.modules
sys.modules["torch"] = None
try:
    shmfast.TFGFormer
except ModuleNotFoundError as error:
    print(error)
"""
    assert "[torch] extra" in run_python(LOAD + code)


@pytest.mark.parametrize("order", ["torch, shmfast", "shmfast, torch"])
def test_either_import_order_works(order):
    code = "print(shmfast.compile(shmfast.TFGFormer(2, 64, 1))(torch.zeros(1, 1, 2, 64)).shape)"
    assert "1, 1, 2, 64" in run_python(f"import {order}\n{code}")


def test_a_forked_child_runs_even_if_the_parent_was_in_a_call():
    code = """
import signal, threading
engine, unused = load(threads=2), load(threads=2)
expected = engine(x)
def keep_busy():
    while True: engine(x)
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        same = np.array_equal(engine(x), expected)
        del engine, unused
        os._exit(0 if same else 1)
    print(os.waitpid(child, 0)[1], end="", flush=True)
os._exit(0)
"""
    assert run_python(LOAD + code) == "0" * 10


def test_threads_follow_affinity():
    code = """
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(load())
"""
    assert "1 thread)" in run_python(LOAD + code)


def test_idle_threads_sleep_and_end_with_their_engine():
    code = """
def tasks(): return set(os.listdir("/proc/self/task"))
def eventually(condition):
    return any(condition() or time.sleep(0.01) for _ in range(3000))
before = tasks()
engine = load(threads=3)
engine(x)
workers = tasks() - before
def sleeping(worker): return "(sleeping)" in open(f"/proc/self/task/{worker}/status").read()
asleep = eventually(lambda: all(map(sleeping, workers)))
del engine
print(len(workers), asleep, eventually(lambda: tasks() == before))
"""
    assert run_python(LOAD + code).split() == ["2", "True", "True"]


def test_a_call_releases_the_gil():
    code = """
import threading
engine, batch = load(threads=1), np.repeat(x, 500, 0)
sys.setswitchinterval(1000)  # so the main thread runs again only if the call lets it
finished = []
threading.Thread(target=lambda: finished.append(engine(batch))).start()
print(len(finished))
"""
    assert run_python(LOAD + code).strip() == "0"


def test_the_callers_denormals_survive_a_call():
    assert run_python(LOAD + "load()(x); tiny = 5e-324; print(tiny * 2 > 0)").strip() == "True"


def test_memory_does_not_grow_with_the_batch():
    code = """
from shmfast.base.timing import peak_memory
engine = load(threads=2)
batch = np.repeat(x, 2000, 0)
engine(batch[:4])
before = peak_memory()
engine(batch)
print(peak_memory() - before - batch.nbytes)
"""
    assert int(run_python(LOAD + code)) < 2e6
