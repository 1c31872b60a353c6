"""Executes TensorRT engines, with either library."""

import pytest

import shmfast

from conformance import CASES, TOLERANCES
from helpers import DEVICE


@pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", ["odd", "tiled", "hat_short"])
def test_conformance_on_a_gpu(name, precision):
    engine = shmfast.compile(CASES[name].model().cuda(), backend="tensorrt", precision=precision)
    assert CASES[name].error(engine(*CASES[name].inputs())) < TOLERANCES[precision]
