"""Fill the lost samples of a recording, or of each recording in a folder."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from shmfast.base import progress
from shmfast.cli import options
from shmfast.engines.backends import PRECISIONS
from shmfast.recordings import formats
from shmfast.recordings.contents import listed

if TYPE_CHECKING:
    from shmfast.jobs.repair_file import Job
    from shmfast.jobs.repair_folder import Entry


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser, f"a {', '.join(formats.WRITERS)} file, or a folder for a folder")
    add = parser.add_argument
    add("--model", metavar="FILE", help="default: the linear method, fitted on the recording")
    add(
        "--max-gap",
        type=float,
        metavar="SECONDS",
        help="the longest loss of every channel at once to fill; default: while the fill is good",
    )
    add(
        "--fill",
        choices=["mean", "draw"],
        default="mean",
        help="the best estimate of each sample, or for fatigue, spectra and damping a random "
        "signal with the right energy; default: mean",
    )
    add("--seed", type=int, default=0, help="picks the draw")
    add("--sigma", metavar="FILE", help="also write each sample's standard error")
    add(
        "--replace-faulty",
        type=options.names,
        metavar="CLASSES",
        help="rebuild measured samples with these faults: all, or any that diagnose names, "
        "as in outlier,square",
    )
    add("--hat", metavar="FILE", help="the model that finds faults; default: the one shipped")
    add("--report", metavar="FILE.html", help="also write a page that shows the repair")
    add("--backend", choices=list(PRECISIONS), default="cpu", help="for a network; default: cpu")
    precisions = sorted({name for names in PRECISIONS.values() for name in names})
    add("--precision", choices=precisions, help="for a network; default: float32")
    options.add_threads(parser)
    add = parser.add_argument_group("a folder in and a folder out").add_argument
    add("--format", choices=[suffix[1:] for suffix in formats.WRITERS], help="of the outputs")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster that sees the same folders")


def run(args: Namespace) -> None:
    from shmfast.jobs.repair_file import Job

    if args.max_gap is not None and not args.max_gap >= 0:
        raise ValueError(f"--max-gap must be 0 or more seconds, not {args.max_gap:g}")
    if args.seed < 0:
        raise ValueError(f"--seed must be 0 or more, not {args.seed}")
    if args.model is None and (args.backend != "cpu" or args.precision not in (None, "float32")):
        raise ValueError("--backend and --precision are for a network; give it with --model")
    job = Job(
        options.read_options(args),
        args.model,
        args.hat,
        args.max_gap,
        _faults(args.replace_faulty),
        args.backend,
        args.precision,
        args.threads,
        args.fill,
        args.seed,
    )
    if args.report is not None and Path(args.report).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{args.report}: the report is a page, so its name must end in .html")
    names_file = Path(args.output).suffix.lower() in formats.WRITERS
    if len(args.inputs) == 1 and os.path.isdir(args.inputs[0]) and not names_file:
        if args.sigma:
            raise ValueError("--sigma is for one recording, not for a folder of outputs")
        _repair_folder(job, args)
    elif args.format or args.scheduler:
        raise ValueError("--format and --scheduler are for one folder in and a folder out")
    else:
        _repair_recording(job, args)


def _faults(asked: list[str] | None) -> tuple[str, ...]:
    if asked is None:
        return ()
    from shmfast.diagnosis import SENSOR_FAULTS

    classes = {name.lower() for name in asked}
    if classes == {"all"}:
        return SENSOR_FAULTS
    if not (classes and classes <= set(SENSOR_FAULTS)):
        raise ValueError(f"--replace-faulty takes all, or any of {','.join(SENSOR_FAULTS)}")
    return tuple(sorted(classes))


def _repair_recording(job: Job, args: Namespace) -> None:
    from shmfast.jobs.repair_file import Repairer

    written = [
        path for out in (args.output, args.sigma) if out for path in formats.written_paths(out)
    ]
    if len({Path(path).resolve() for path in written}) < len(written):
        raise ValueError("--sigma and --output would write the same file; choose another name")
    for path in [*written, *filter(None, [args.report])]:
        options.check_output(path, [*args.inputs, *filter(None, [args.model, args.hat])])
    outcome = Repairer(job).run(args.inputs, args.output, diagnosing=bool(args.report))
    if args.sigma:
        with progress.stage("finding sigma"):
            sigma = outcome.after.sigma
        formats.write(replace(outcome.after, data=sigma, filled=None), args.sigma)
    if args.report:
        from shmfast.jobs.report import write_repair_report

        with progress.stage("reporting"):
            write_repair_report(args.report, outcome, [Path(path).name for path in args.inputs])
    print(outcome.headline(), *outcome.notes, *outcome.after.summary(), sep="\n")


def _repair_folder(job: Job, args: Namespace) -> None:
    from shmfast.jobs.repair_folder import Archive

    source, target = Path(args.inputs[0]), Path(args.output)
    archive = Archive(job, source, target, args.format and f".{args.format}", bool(args.report))
    if args.report:
        if Path(args.report).parent.resolve() == target.resolve():
            target.mkdir(parents=True, exist_ok=True)
        options.check_output(args.report, [source])
    earlier = len(archive.entries)

    def told(entry: Entry) -> None:
        place = f"[{len(archive.entries)}/{len(archive.tasks)}]"
        notes = "".join(f"\n  {note}" for note in entry.notes)
        stream = sys.stderr if entry.error else sys.stdout
        print(f"{place} {entry.line()}{notes}\n", end="", file=stream, flush=True)

    entries = archive.run(args.scheduler, told)
    if archive.passed_over:
        print(f"passed over, as no recordings: {listed(archive.passed_over, 5)}", file=sys.stderr)
    failed = [entry.name for entry in entries if entry.error]
    done = f"{len(entries) - len(failed):,} of {len(entries):,} files are repaired in {target}"
    print(done + f", {earlier:,} of them by an earlier run" * bool(earlier))
    if args.report:
        from shmfast.jobs.report import write_archive_report

        with progress.stage("reporting"):
            write_archive_report(args.report, entries, source.resolve().name)
    if failed:
        raise ValueError(f"{len(failed):,} of the files could not be repaired: {listed(failed, 5)}")
