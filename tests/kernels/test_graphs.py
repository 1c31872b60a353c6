"""What guards the capture of a CUDA graph. tests/engines/test_triton_on_gpu.py captures some."""

import gc
import threading

import pytest
from shmfast.kernels.graphs import undisturbed


@pytest.mark.parametrize("collecting", [True, False])
def test_no_garbage_is_collected_during_a_capture(collecting, request):
    def failing_capture():
        with undisturbed():
            assert not gc.isenabled()
            raise RuntimeError

    request.addfinalizer(gc.enable)
    if not collecting:
        gc.disable()
    with pytest.raises(RuntimeError):
        failing_capture()
    assert gc.isenabled() == collecting


def test_a_second_capture_waits_for_the_first():
    second = threading.Thread(target=undisturbed()(lambda: None))
    with undisturbed():
        second.start()
        second.join(0.05)
        assert second.is_alive()
    second.join()
