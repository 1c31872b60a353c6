"""Times an engine on this machine, for `shmfast bench` and the benchmarks."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.base.timing import peak_memory, time_calls
from shmfast.engines.backends import Options
from shmfast.engines.backends.cpu import CpuRunner, peak_flops
from shmfast.engines.engine import Engine
from shmfast.models.model import Model
from shmfast.models.model_file import read_model
from shmfast.models.self_test import SelfTest
from shmfast.networks import cost
from shmfast.networks.architecture import (
    HAT_RATE,
    SEGMENT,
    SEGMENTS_IN_HOUR,
    Architecture,
    HATArchitecture,
    TFGFormerArchitecture,
)
from shmfast.networks.weights import Network


class Workload(NamedTuple):
    inputs: tuple[npt.NDArray[Any], ...]
    flops: dict[str, float]  # by op, for the whole batch

    @classmethod
    def of(cls, sizes: Architecture, batch: int, segments: int = SEGMENTS_IN_HOUR) -> Workload:
        """Noise, of which TFGFormer loses 30%."""
        rng = np.random.default_rng(0)
        inputs: tuple[npt.NDArray[Any], ...]
        if isinstance(sizes, TFGFormerArchitecture):
            shape, flops = (batch, 1, sizes.sensors, sizes.samples), cost.tfgformer_flops(sizes)
            inputs = rng.standard_normal(shape, np.float32), rng.random(shape, np.float32) > 0.3
        else:
            flops = cost.hat_flops(segments)
            inputs = (rng.standard_normal((batch, segments * SEGMENT), np.float32),)
        return cls(inputs, {op: batch * count for op, count in flops.items()})


def random_network(architecture: Architecture) -> Network:
    """Weights that keep every activation near 1. Speed does not depend on their values."""
    rng, weights = np.random.default_rng(0), {}
    for name, shape in architecture.shapes().items():
        noise = rng.standard_normal(shape, np.float32)
        if len(shape) > 1 and not name.endswith("_skip"):
            weights[name] = noise * 0.7 / float(np.sqrt(np.prod(shape[1:])))
        else:
            weights[name] = 0.1 * noise + name.endswith(("weight", "running_var"))
    return Network(architecture, weights)


def describe(sizes: Architecture, segments: int = SEGMENTS_IN_HOUR) -> str:
    """The network's size, and each setting that differs from its article's."""
    if isinstance(sizes, HATArchitecture):
        length = "one hour" if segments == SEGMENTS_IN_HOUR else f"{segments * SEGMENT:,} samples"
        classes = f", {len(sizes.classes)} classes" * (sizes != HATArchitecture())
        return f"HAT, {length} of one channel{classes}"
    settings = {
        "gate": f"{sizes.gate} gate",
        "fft_window": "FFT window {} x {}".format(*sizes.window),
        "fft_norm": f"FFT norm {sizes.fft_norm}",
        "dilations": "dilations {}, {} and {}".format(*sizes.dilations),
        "layers": f"{sizes.layers} token layer{'s' * (sizes.layers > 1)}",
        "without": f"without {' or '.join(sizes.without)}",
    }
    usual = vars(TFGFormerArchitecture())
    changed = [text for name, text in settings.items() if vars(sizes)[name] != usual[name]]
    depth = f"{sizes.blocks} block{'s' * (sizes.blocks > 1)}"
    return ", ".join([f"TFGFormer, {sizes.sensors} x {sizes.samples}", depth, *changed])


def profile_table(runner: CpuRunner, workload: Workload, peak: float, duration: float = 1) -> str:
    """Each op's median time over `duration` seconds, and its share of the peak, in Markdown."""
    profiles: list[dict[str, float]] = []

    def run() -> None:
        profiles.append({})
        runner.native.run(*workload.inputs, seconds=profiles[-1])  # type: ignore[misc, arg-type]

    time_calls(run, duration)
    lines = ["| op | ms | GFLOP | share of peak |", "| --- | ---: | ---: | ---: |"]
    for op, flops in workload.flops.items():
        seconds = np.median([profile[op] for profile in profiles])
        lines.append(
            f"| {op} | {1e3 * seconds:.2f} | {flops / 1e9:.2f} | {flops / seconds / peak:.0%} |"
        )
    return "\n".join(lines)


def report(
    path: str | None, batch: int, threads: int | None, precision: str, profile: bool
) -> None:
    options = Options("cpu", precision, threads)
    articles: list[Architecture] = [TFGFormerArchitecture(), HATArchitecture()]
    models = [read_model(path)] if path else [model_of(random_network(a)) for a in articles]
    peak = peak_flops(threads, precision)
    for model in models:
        _report(Engine(model, options), batch, peak, profile)


def model_of(network: Network) -> Model:
    """For timing only: its self-test is the engine's own answer, which needs no PyTorch."""
    runner = CpuRunner(network, None)
    return Model(network, SelfTest.record(network, lambda x: runner(x, None)))


def _report(engine: Engine, batch: int, peak: float, profile: bool) -> None:
    sizes, runner = engine.architecture, engine.runner
    assert isinstance(runner, CpuRunner)
    workload = Workload.of(sizes, batch)
    if isinstance(sizes, TFGFormerArchitecture):
        rate = engine.rate
        workload.inputs[0][:] *= np.nanstd(engine.stored.self_test.pattern)
    else:
        rate = HAT_RATE
    low, median, high = np.percentile(time_calls(lambda: engine(*workload.inputs), 2), [10, 50, 90])
    achieved = sum(workload.flops.values()) / median

    print(f"{describe(sizes)}; batch {batch}, {engine.precision}, {runner.describe()}")
    print(
        f"  latency      {1e3 * median:.2f} ms "
        f"(10th to 90th percentile: {1e3 * low:.2f} to {1e3 * high:.2f})"
    )
    if rate:
        covered = batch * workload.inputs[0].shape[-1] / rate
        print(f"  speed        {covered / median:,.0f} times real time")
    print(
        f"  arithmetic   {achieved / 1e9:.0f} GFLOP/s, {achieved / peak:.0%} of the measured peak"
    )
    print(f"  peak memory  {peak_memory() / 1e6:.0f} MB, for the whole process\n")
    if profile:
        print(profile_table(runner, workload, peak), end="\n\n")
