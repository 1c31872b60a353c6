from shmfast.base.threads import at_most_threads, available_threads

from helpers import run_python

LATE_SCIPY = """
import shmfast, threadpoolctl
from shmfast.base.threads import one_blas_thread

def threads():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

with one_blas_thread():
    import scipy.linalg
    with one_blas_thread():
        assert threads() == {1}
assert threads() == {min(2, shmfast.extensions._native.available_cpus())}
"""


def test_a_limit_holds_until_its_block_ends():
    usual = available_threads()
    with at_most_threads(7), at_most_threads(None):
        assert available_threads() == 7
    assert available_threads() == usual


def test_a_blas_that_is_loaded_late_is_held_and_released_too():
    run_python(LATE_SCIPY, OPENBLAS_NUM_THREADS="2")
