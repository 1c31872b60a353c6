"""Both networks on the CPU, beside PyTorch, ONNX Runtime and OpenVINO: python -m benchmarks.cpu

With `--precision int8`, the first run takes some minutes to quantise the peers' networks.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from benchmarks.peers import RUNTIMES, Job
from benchmarks.quantised import quantised_jobs
from benchmarks.race import processes, race
from benchmarks.results import save_result
from shmfast.engines.backends import PRECISIONS
from shmfast.engines.backends.cpu import CpuRunner, has_precision, peak_flops
from shmfast.extensions import _native
from shmfast.jobs.bench import Workload, model_of, profile_table, random_network
from shmfast.models.model_file import write_model
from shmfast.networks.architecture import Architecture, HATArchitecture, TFGFormerArchitecture
from shmfast.networks.weights import Network

FLOATING = ("float32", "bfloat16")
# The limit that the tests hold int8 to. A peer within it counts, whatever its precision.
LIKE_ERROR = 3e-2


def parser_for(
    description: str | None, precisions: Sequence[str] = PRECISIONS["cpu"]
) -> argparse.ArgumentParser:
    """With the options that `publish` reads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--precision", choices=precisions, default="float32")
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


class Entry(NamedTuple):
    job: Job
    precision: str  # as the table names it


def entries(job: Job, args: argparse.Namespace) -> list[Entry]:
    """shmfast's come first. Beside int8 are its own float32, and the peers both ways."""
    narrow = args.precision == "int8"
    ours = [args.precision, *["float32"] * narrow]
    theirs = FLOATING[has_precision("bfloat16")] if narrow else args.precision
    found = [Entry(replace(job, precision=precision), precision) for precision in ours]
    for peer in args.peers:
        plain = replace(job, runtime=peer, precision="float32" if peer == "onnxruntime" else theirs)
        found.append(Entry(plain, plain.precision))
        if narrow:
            found += [
                Entry(made, f"int8: {name}") for name, made in quantised_jobs(plain, args.cache)
            ]
    return found


def compare(title: str, architecture: Architecture, args: argparse.Namespace) -> str:
    network, workload = random_network(architecture), Workload.of(architecture, args.batch)
    exact = exact_output(network, workload)
    peak = peak_flops(args.threads, args.precision)
    with tempfile.TemporaryDirectory() as folder:
        field = entries(write_job(network, workload, args.threads, Path(folder)), args)
        jobs = {f"{job.runtime} in {precision}": job for job, precision in field}
        with processes(jobs) as workers:
            results = race(workers, jobs, args.rounds, args.seconds)
    runner = CpuRunner(network, args.threads, args.precision)
    peak = max(peak, peak_flops(args.threads, args.precision))  # one may fall in a slow spell

    medians = {name: float(np.median(result.times)) for name, result in results.items()}
    errors = {name: relative_error(r.output, exact, workload) for name, r in results.items()}
    ours = medians[f"shmfast in {args.precision}"]
    lines = [
        f"## {title}\n\nBatch {args.batch}, {args.threads} threads, "
        f"and a peak of {peak / 1e9:.0f} GFLOP/s in {args.precision}.\n",
        "| runtime | precision | variant | median ms | 10% to 90% | ratio | peak MB | error |",
        "| --- | --- | --- | ---: | ---: | ---: | ---: | ---: |",
    ]
    for (job, precision), (name, result) in zip(field, results.items(), strict=True):
        low, high = 1e3 * np.percentile(result.times, [10, 90])
        lines.append(
            f"| {job.runtime} {version(RUNTIMES[job.runtime][1])} | {precision} | {result.variant} "
            f"| {1e3 * medians[name]:.1f} | {low:.1f} to {high:.1f} | {medians[name] / ours:.2f} "
            f"| {result.memory / 1e6:.0f} | {errors[name]:.1e} |"
        )
    verdict = f"shmfast runs at {sum(workload.flops.values()) / ours / peak:.0%} of the peak."
    peers = [name for name in jobs if jobs[name].runtime != "shmfast" and errors[name] < LIKE_ERROR]
    if peers:
        best = min(peers, key=medians.__getitem__)
        verdict += (
            f" It is **{medians[best] / ours:.2f} times** as fast as the best peer with an error "
            f"under {LIKE_ERROR}, which is {best}."
        )
    profile = profile_table(runner, workload, peak, 2 * args.rounds * args.seconds)
    return "\n".join([*lines, "", verdict, "", profile])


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
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="of each entry's turn in a round"
    )
    parser.add_argument(
        "--cache", type=Path, default=Path("build/quantised"), help="keeps the peers' int8 files"
    )
    args = parser.parse_args()
    tables = "\n\n".join(compare(*networks[name], args) for name in args.networks)
    publish("cpu", "The articles' networks beside their peers", tables, args)


if __name__ == "__main__":
    main()
