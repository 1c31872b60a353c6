"""Both networks on the CPU, beside PyTorch, ONNX Runtime and OpenVINO: python -m benchmarks.cpu"""

from __future__ import annotations

import argparse
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from benchmarks.peers import RUNTIMES, Job
from benchmarks.race import processes, race
from benchmarks.results import save_result
from shmfast.engines.backends import PRECISIONS
from shmfast.engines.backends.cpu import CpuRunner, peak_flops
from shmfast.extensions import _native
from shmfast.jobs.bench import Workload, model_of, profile_table, random_network
from shmfast.models.model_file import write_model
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture
from shmfast.networks.weights import Network


def parser_for(description: str | None) -> argparse.ArgumentParser:
    """With the options that `publish` reads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--precision", choices=PRECISIONS["cpu"], default="float32")
    parser.add_argument("--print-only", action="store_true", help="leave benchmarks/results alone")
    return parser


def publish(
    benchmark: str, title: str, tables: str, args: argparse.Namespace, suffix: str = ""
) -> None:
    if args.print_only:
        return print(tables)
    name = benchmark + suffix + f"-{args.precision}" * (args.precision != "float32")
    save_result(name, title, " ".join([f"python -m benchmarks.{benchmark}", *sys.argv[1:]]), tables)


def write_job(network: Network, workload: Workload, threads: int, folder: Path) -> Job:
    # Imported here, because each runtime's process imports this module again.
    from shmfast.networks.onnx.graph import onnx_graph

    inputs = dict(zip(("x", "mask"), workload.inputs, strict=False))
    job = Job(folder / "model.safetensors", folder / "model.onnx", inputs, threads)
    write_model(model_of(network), job.model)
    job.onnx.write_bytes(onnx_graph(network).SerializeToString())
    return job


def exact_output(network: Network, workload: Workload) -> npt.NDArray[np.float64]:
    """The reference network in float64, on the batch's first item."""
    import torch

    from shmfast.networks.reference import reference

    x, *mask = (torch.from_numpy(array[:1]) for array in workload.inputs)
    with torch.no_grad():
        return reference(network).double()(x.double(), *mask).numpy()


def relative_error(output: npt.NDArray[Any], exact: npt.NDArray[Any], workload: Workload) -> float:
    computed = ~workload.inputs[1][:1] if len(workload.inputs) > 1 else ...
    return float(np.linalg.norm((output[:1] - exact)[computed]) / np.linalg.norm(exact[computed]))


def compare(title: str, architecture: Architecture, args: argparse.Namespace) -> str:
    network, workload = random_network(architecture), Workload.of(architecture, args.batch)
    exact = exact_output(network, workload)
    peak = peak_flops(args.threads, args.precision)
    with tempfile.TemporaryDirectory() as folder, processes(["shmfast", *args.peers]) as workers:
        job = write_job(network, workload, args.threads, Path(folder))
        results = race(workers, replace(job, precision=args.precision), args.rounds)
    runner = CpuRunner(network, args.threads, args.precision)
    peak = max(peak, peak_flops(args.threads, args.precision))  # one may fall in a slow spell

    lines = [
        f"## {title}\n\nBatch {args.batch}, {args.precision}, {args.threads} threads, "
        f"and a peak of {peak / 1e9:.0f} GFLOP/s.\n",
        "| runtime | variant | median ms | 10% to 90% | ratio | peak MB | error | share of peak |",
        "| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |",
    ]
    ours = np.median(results["shmfast"].times)
    for name, result in results.items():
        low, median, high = np.percentile(result.times, [10, 50, 90])
        lines.append(
            f"| {name} {version(RUNTIMES[name][1])} | {result.variant} | {1e3 * median:.1f} "
            f"| {1e3 * low:.1f} to {1e3 * high:.1f} | {median / ours:.2f} "
            f"| {result.memory / 1e6:.0f} "
            f"| {relative_error(result.output, exact, workload):.0e} "
            f"| {sum(workload.flops.values()) / median / peak:.0%} |"
        )
    return "\n".join([*lines, "", profile_table(runner, workload, peak, args.rounds)])


def main() -> None:
    networks: dict[str, tuple[str, Architecture]] = {
        "tfgformer": ("TFGFormer, 20 x 1024", TFGFormerArchitecture()),
        "hat": ("HAT, one hour", HATArchitecture()),
    }
    peers = list(RUNTIMES)[1:]
    parser = parser_for(__doc__)
    parser.add_argument("--networks", nargs="+", choices=networks, default=list(networks))
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--threads", type=int, default=_native.available_cpus())
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=16)
    args = parser.parse_args()
    tables = "\n\n".join(compare(*networks[name], args) for name in args.networks)
    publish("cpu", "The articles' networks beside their peers", tables, args)


if __name__ == "__main__":
    main()
