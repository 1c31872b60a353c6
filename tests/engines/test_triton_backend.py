"""backend="triton" as a user calls it, on a GPU if there is one, or else in the interpreter."""

import importlib
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
import torch
import triton
from shmfast.kernels import tiles

import shmfast
from shmfast.engines.backends.triton import merge
from shmfast.engines.backends.triton import plans as triton_plans
from shmfast.engines.backends.triton import runner as backend
from shmfast.jobs.bench import random_network
from shmfast.networks.architecture import PARTS, HATArchitecture, TFGFormerArchitecture

from conformance import CASES, FULL_CASES, TOLERANCES, TFGFormerCase, relative_error
from helpers import DATA, DEVICE, exactly, run_python

TINY = TFGFormerCase("tiny", 2, 64, 1, 0)
# Each of these runs in the other precision.
TOO_SLOW = {(name, "float32") for name in ("windowed", "tiled", "ragged", "ortho", "no_gate")} | {
    (name, "float16") for name in ("any_length", "dilations", "no_spectral", "no_transformer")
}


@pytest.fixture(scope="module")
def tiny():
    """It takes two windows at a time."""
    with pytest.MonkeyPatch.context() as patch, torch.inference_mode():
        patch.setattr(triton_plans, "MOST_POSITIONS", 256)
        return shmfast.compile(TINY.model().to(DEVICE), backend="triton")


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", CASES)
def test_conformance(name, precision, monkeypatch):
    case = CASES[name]
    long = case in FULL_CASES or (name, precision) in TOO_SLOW
    if long and DEVICE == "cpu" and not os.environ.get("SHMFAST_TEST_FULL_SIZE"):
        pytest.skip("takes long in the interpreter; set SHMFAST_TEST_FULL_SIZE=1")
    if DEVICE == "cpu":  # the interpreter's time goes by programs, so it gets the largest tiles
        monkeypatch.setattr(tiles, "column", lambda *_: 1)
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


@pytest.mark.parametrize("without", [(), "spectral", "gate", "transformer", PARTS])
def test_every_branch_joins_before_the_next_stage(without):
    sizes = TFGFormerArchitecture(2, 72, 2, layers=1, without=without)
    planner = triton_plans.planner_for(random_network(sizes), "float16", torch.device("meta"))
    launches = planner.plan((1, 1, 2, 72)).launches
    order = "".join("a" if n.aside else "j" if n.joins else "." for n in launches)
    assert re.fullmatch(r"(\.|a+\.+j)+\.", order)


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


needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="it is built only with nvcc")


@needs_nvcc
def test_the_cuda_merge_has_code_for_every_gpu_that_the_back_end_takes():
    def targets(option):
        command = [triton.knobs.nvidia.cuobjdump.path, option, module.__file__]
        return set(re.findall(r"sm_(\d+)", subprocess.check_output(command, text=True)))

    module = importlib.import_module("shmfast.extensions._cuda")
    assert targets("--list-elf") >= {"80", "87", "90"}
    assert targets("--list-ptx") == {"90"}


@needs_nvcc
@pytest.mark.skipif(DEVICE == "cuda", reason="the merge can run here")
def test_a_merge_that_cannot_run_gives_way_to_pytorchs(caplog):
    assert merge.if_it_runs(merge.with_kernel(0, lambda: 0), "cpu") is merge.with_torch
    assert "the CUDA merge failed" in caplog.text
