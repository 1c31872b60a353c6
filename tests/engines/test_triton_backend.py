"""backend="triton" as a user calls it, on a GPU if there is one, or else in the interpreter."""

import os
import shutil

import numpy as np
import pytest
import torch

import shmfast
from shmfast.engines.backends.triton import plans as triton_plans
from shmfast.engines.backends.triton import runner as backend
from shmfast.engines.backends.triton.cuda_merge import cuda_merge
from shmfast.jobs.bench import random_network
from shmfast.networks.architecture import HATArchitecture, TFGFormerArchitecture

from conformance import CASES, FULL_CASES, TOLERANCES, TFGFormerCase, relative_error
from helpers import DATA, DEVICE, exactly, run_python

TINY = TFGFormerCase("tiny", 2, 64, 1, 0)
on_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")


@pytest.fixture(scope="module")
def tiny():
    """It takes two windows at a time."""
    with pytest.MonkeyPatch.context() as patch, torch.inference_mode():
        patch.setattr(triton_plans, "MOST_POSITIONS", 256)
        return shmfast.compile(TINY.model().to(DEVICE), backend="triton")


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", CASES)
def test_conformance(name, precision):
    case = CASES[name]
    long = case in FULL_CASES or (name, precision) == ("windowed", "float32")
    if long and DEVICE == "cpu" and not os.environ.get("SHMFAST_TEST_FULL_SIZE"):
        pytest.skip("takes many minutes in the interpreter; set SHMFAST_TEST_FULL_SIZE=1")
    x, mask = (*case.inputs(), None)[:2]
    # The runner alone, since an engine's self-check would double the interpreter's time.
    y = backend.TritonRunner(case.network(), precision, None)(x, mask)
    assert case.error(y.cpu()) < TOLERANCES[precision]


def test_arrays_views_and_a_batch_in_parts(tiny):
    x, mask = (
        np.concatenate([np.roll(a, n, 3) for n in range(3)])[..., ::-1] for a in TINY.inputs()
    )
    y = tiny(np.where(mask, x, np.inf), mask)
    assert isinstance(y, np.ndarray)
    assert y[mask].tobytes() == x[mask].tobytes()
    assert (
        relative_error(y, exactly(TINY.model(), x.copy(), mask.copy()), mask)
        < TOLERANCES["float32"]
    )
    assert tiny(x[:0]).shape == (0, 1, 2, 64)


def test_a_result_never_changes_and_the_graphs_are_bounded(tiny, monkeypatch):
    monkeypatch.setattr(backend, "MOST_GRAPHS", 1)
    tiny.runner._graphs.clear()
    x, mask = (torch.tensor(a, device=DEVICE) for a in TINY.inputs())
    first = tiny(x, mask)
    kept = first.clone()
    second = tiny(torch.where(mask, torch.cat([-x, x]), torch.nan))
    assert first.device == x.device
    assert torch.equal(first, kept)
    assert torch.equal(second[1:], first)
    assert len(tiny.runner._graphs) == 1


def test_values_that_are_not_finite_get_the_cpus_errors(tiny):
    x, mask = TINY.inputs()
    with pytest.raises(ValueError, match="input's scale"):
        tiny(1e30 * x, mask)
    x[0, 0, 1, 5], mask[0, 0, 1, 5] = np.inf, True
    with pytest.raises(ValueError, match=r"x\[0, 0, 1, 5\]"):
        tiny(x, mask)


def test_the_self_check_runs_on_this_back_end():
    model = TINY.model().to(DEVICE)
    model.head.activation = torch.nn.Tanh()
    with pytest.raises(shmfast.SelfCheckError):
        shmfast.compile(model, backend="triton", precision="float16")


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_launch_counts(precision):
    def names(architecture, *shape):
        planner = triton_plans.planner_for(
            random_network(architecture), precision, torch.device("meta")
        )
        return [launch.name for launch in planner.plan(shape).launches]

    assert len(names(TFGFormerArchitecture(), 1, 1, 20, 1024)) == 2 + 6 * 16
    assert len(names(HATArchitecture(), 1, 36000)) == 11
    windowed = names(TFGFormerArchitecture(16, 1024, 1, "time", (16, 16)), 1, 1, 16, 1024)
    assert windowed.count("gate_window") == (2 if precision == "float16" else 0)


def test_a_branch_may_finish_as_late_as_its_join():
    plan = triton_plans.planner_for(TINY.network(), "float32", torch.device(DEVICE)).plan(
        TINY.inputs()[0].shape
    )
    for buffer, values in zip(plan.inputs, TINY.inputs(), strict=True):
        buffer.copy_(torch.tensor(values))
    waiting = []
    for launch in plan.launches:
        while launch.joins and waiting:
            waiting.pop(0).run()
        if launch.aside:
            waiting.append(launch)
        else:
            launch.run()
    expected = exactly(TINY.model(), *TINY.inputs())
    assert not waiting
    assert relative_error(plan.output.cpu(), expected, TINY.inputs()[1]) < TOLERANCES["float32"]


def test_without_a_gpu_the_error_says_what_is_needed():
    code = """
import shmfast, sys
try:
    shmfast.load(sys.argv[1], backend="triton")
except shmfast.BackendUnavailableError as error:
    print(error)
"""
    message = run_python(
        code, DATA / "hat_v1.safetensors", TRITON_INTERPRET="0", CUDA_VISIBLE_DEVICES=""
    )
    assert "needs an NVIDIA GPU" in message


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA merge is built only with nvcc")
def test_the_cuda_merge_imports_with_or_without_a_driver():
    assert cuda_merge()(0, 0, 0, 0, 0, 0, 0) is None


@on_gpu
def test_auto_follows_the_module_and_cpu_input_comes_back_to_the_cpu():
    engine = shmfast.compile(TINY.model().cuda())
    assert engine.backend == "triton"
    assert engine(*map(torch.tensor, TINY.inputs())).device.type == "cpu"


@on_gpu
def test_the_callers_stream_is_respected(tiny):
    x, mask = (torch.tensor(a).cuda() for a in TINY.inputs())
    expected, late = tiny(x, mask), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert torch.equal(tiny(late.copy_(x), mask), expected)


@on_gpu
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("sizes", [(128, 256), (3, 4096), (38, 2048)])
def test_sizes_too_large_for_the_interpreter(sizes, precision):
    case = TFGFormerCase("large", *sizes, 1, 0)
    y = shmfast.compile(case.model().cuda(), precision=precision)(*case.inputs())
    assert (
        relative_error(y, exactly(case.model(), *case.inputs()), case.inputs()[1])
        < TOLERANCES[precision]
    )
