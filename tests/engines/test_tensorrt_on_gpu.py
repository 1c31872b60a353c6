"""Executes TensorRT engines, with either library, and the transports that carry their data."""

import gc
import threading
from importlib.util import find_spec

import numpy as np
import pytest
import torch

import shmfast
from shmfast.base.arrays import to_numpy
from shmfast.engines.backends.tensorrt.build import LIBRARIES
from shmfast.engines.backends.tensorrt.transports import PycudaTransport, TorchTransport
from shmfast.engines.backends.triton.cuda_merge import cuda_merge

from conformance import CASES, TOLERANCES
from helpers import DATA, DEVICE, run_python

pytestmark = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
needs_tensorrt = pytest.mark.skipif(not any(map(find_spec, LIBRARIES)), reason="needs TensorRT")


@needs_tensorrt
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", ["odd", "tiled", "ragged", "hat_short"])
def test_conformance_on_a_gpu(name, precision):
    engine = shmfast.compile(CASES[name].model().cuda(), backend="tensorrt", precision=precision)
    assert CASES[name].error(engine(*CASES[name].inputs())) < TOLERANCES[precision]


@needs_tensorrt
def test_a_program_that_never_imports_pytorch_loads_an_engine_and_exits():
    code = "import shmfast, sys; print(shmfast.load(sys.argv[1], backend='tensorrt').backend)"
    assert run_python(code, DATA / "hat_v1.onnx") == "tensorrt\n"


@pytest.mark.skipif(not cuda_merge(), reason="needs the CUDA merge")
@pytest.mark.parametrize("kind", [TorchTransport, PycudaTransport])
def test_a_transport_carries_arrays_to_a_kernel_and_back(kind, capfd):
    """The merge takes raw addresses and a stream, as TensorRT does."""
    if kind is PycudaTransport:
        pytest.importorskip("pycuda.driver")
    held, rng = [kind(0)], np.random.default_rng(0)
    for count in (100, 1_000_000, 7):
        x, prediction = rng.standard_normal((2, count), np.float32)
        mask = rng.random(count) > 0.5

        def enqueue(addresses, stream, count=count):
            assert stream != 0
            assert not any(address % 256 for address in addresses)
            cuda_merge()(*addresses, count, 0, stream)

        with held[0].current():
            y = held[0].run([x, mask, prediction], (count,), enqueue)
        np.testing.assert_array_equal(to_numpy(y), np.where(mask, x, prediction))

    other = threading.Thread(target=lambda: (held.clear(), gc.collect()))
    other.start()
    other.join()
    assert capfd.readouterr().err == ""


@pytest.mark.skipif(not cuda_merge(), reason="needs the CUDA merge")
def test_tensors_that_the_callers_stream_is_still_writing_are_waited_for():
    transport, x = TorchTransport(0), torch.zeros(256, device="cuda")
    mask = x == 0
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        inputs = [x.fill_(1), mask, x]
        y = transport.run(inputs, (256,), lambda at, stream: cuda_merge()(*at, 256, 0, stream))
    assert y.tolist() == [1] * 256
