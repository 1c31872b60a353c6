"""What only a GPU can show of backend="triton": graphs, streams, threads and the CUDA merge."""

import gc
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from shmfast.kernels.graphs import capture

import shmfast
from shmfast.engines.backends.triton import merge
from shmfast.engines.backends.triton.plans import planner_for

from conformance import CASES, TOLERANCES, TFGFormerCase, relative_error
from helpers import DEVICE, exactly

pytestmark = pytest.mark.skipif(DEVICE != "cuda", reason="needs a GPU")
SMALL = CASES["small"]


def on_gpu(case, batch=1):
    return [torch.cat([torch.tensor(a)] * batch).cuda() for a in case.inputs()]


def engine_of(case, precision="float32"):
    return shmfast.compile(case.model().cuda(), precision=precision)


def test_auto_follows_the_module_and_cpu_input_comes_back_to_the_cpu():
    engine = engine_of(SMALL)
    assert engine.backend == "triton"
    assert engine(*map(torch.tensor, SMALL.inputs())).device.type == "cpu"


def test_the_callers_stream_is_respected():
    engine, (x, mask) = engine_of(SMALL), on_gpu(SMALL)
    expected, late = engine(x, mask), torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        assert torch.equal(engine(late.copy_(x), mask), expected)


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", ["canton", "hat_hour"])
def test_a_graph_gives_what_its_launches_give_one_at_a_time(name, precision):
    """If only this fails, the kernels are right, and their branches or early launches are not."""
    case, device = CASES[name], torch.device("cuda", torch.cuda.current_device())
    plan = planner_for(case.network(), precision, device).plan(case.inputs()[0].shape)
    for buffer, values in zip(plan.inputs, on_gpu(case), strict=True):
        buffer.copy_(values)
    for launch in plan.launches:
        launch.run()
        torch.cuda.synchronize()
    expected, graph = plan.output.clone(), capture(plan.launches, device)
    for _ in range(200):
        plan.output.fill_(torch.nan)
        graph.replay()
        assert torch.equal(plan.output, expected)


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize("name", ["canton", "hat_hour"])
def test_the_tiles_for_much_work(name, precision):
    y = engine_of(CASES[name], precision)(*on_gpu(CASES[name], 17)).cpu()
    assert max(map(CASES[name].error, y.chunk(17))) < TOLERANCES[precision]


def test_an_engine_that_is_garbage_does_not_break_a_capture(request):
    engine, cycle = engine_of(SMALL), [engine_of(SMALL)]
    cycle.append(cycle)
    thresholds = gc.get_threshold()
    request.addfinalizer(lambda: gc.set_threshold(*thresholds))

    def drop_it_while_capturing(phase, _):
        if torch.cuda.is_current_stream_capturing():
            cycle.clear()

    gc.callbacks.append(drop_it_while_capturing)
    request.addfinalizer(lambda: gc.callbacks.remove(drop_it_while_capturing))
    gc.set_threshold(1)
    assert SMALL.error(engine(*on_gpu(SMALL, 2))[1:].cpu()) < TOLERANCES["float32"]
    assert cycle


@pytest.mark.parametrize("names", [["small"], ["small", "hat_short"]], ids=["one", "two"])
def test_threads_that_capture_and_replay_at_once_on_engines(names):
    engines = {name: engine_of(CASES[name]) for name in names}

    def worst_error(thread):
        case, errors = CASES[names[thread % len(names)]], []
        with torch.cuda.stream(torch.cuda.Stream() if thread > 1 else None):
            for batch in [*range(1, 11)] * 2:  # more shapes than graphs are kept
                y = engines[case.name](*on_gpu(case, batch)).cpu()
                errors += map(case.error, y.chunk(batch))
        return max(errors)

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(worst_error, range(4))) < TOLERANCES["float32"]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="the CUDA merge is built only with nvcc")
@pytest.mark.parametrize("count", [1, 257, 20 * 1024])
def test_the_cuda_merge(count):
    kernel = merge.merge_on(torch.device("cuda", torch.cuda.current_device()))
    assert kernel is not merge.with_torch
    x, prediction, y = torch.randn(3, count + 1, device="cuda")
    mask, beyond = torch.rand(count + 1, device="cuda") > 0.3, y[-1].item()
    kernel(x.masked_fill_(~mask, torch.nan), mask, prediction, y[:-1])
    assert torch.equal(y[:-1], torch.where(mask, x, prediction)[:-1])
    assert y[-1] == beyond


@pytest.mark.parametrize("precision", ["float32", "float16"])
@pytest.mark.parametrize(
    "sizes", [(128, 256), (3, 4096), (38, 2048), (5, 1500), (2, 4000)], ids=str
)
def test_sizes_too_large_for_the_interpreter(sizes, precision):
    case = TFGFormerCase("large", *sizes, 1, 0)
    y, expected = engine_of(case, precision)(*case.inputs()), exactly(case.model(), *case.inputs())
    assert relative_error(y, expected, case.inputs()[1]) < TOLERANCES[precision]


@pytest.mark.parametrize("name", ["canton", "hardanger", "any_length", "ragged"])
def test_the_reference_computes_on_a_gpu_what_it_does_on_a_cpu(name):
    x, mask = on_gpu(CASES[name])
    with torch.no_grad():  # float64, since convolutions would otherwise use TF32
        y = CASES[name].model().cuda().double()(x.double(), mask)
    assert CASES[name].error(y.cpu()) < TOLERANCES["float32"]
