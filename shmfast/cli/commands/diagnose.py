"""Name each sensor's fault, hour by hour."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter

import numpy as np

from shmfast.cli import options
from shmfast.diagnosis.verdicts import Verdict
from shmfast.jobs.diagnose_files import Diagnosis, diagnose_files
from shmfast.recordings.contents import listed


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    add = parser.add_argument
    add("--model", metavar="FILE", help="a HAT (default: one that learned from simulated faults)")
    add(
        "--reference",
        metavar="FILE",
        help="a repair model of this structure, which shows a sensor that is reversed, swapped, "
        "late, off in gain or detached",
    )
    add("--json", action="store_true", help="print a JSON list, not a table")
    options.add_threads(parser)


def run(args: Namespace) -> None:
    job = Diagnosis(options.read_options(args), args.model, args.reference)
    parts, failures = diagnose_files(args.inputs, job)

    apart = len(parts) > 1 or bool(failures)
    found = [({"file": name} if apart else {}, v) for name, verdicts, _ in parts for v in verdicts]
    if args.json:
        print(json.dumps([source | verdict.as_json() for source, verdict in found], indent=1))
    elif found:
        _print_table([source | _cells(verdict) for source, verdict in found])
        counts = Counter(verdict.label for _, verdict in found).most_common()
        print(", ".join(f"{count} {label}" for label, count in counts), file=sys.stderr)
    for name, _, notes in parts:
        for note in notes:
            print(f"{name}: {note}", file=sys.stderr)
    for message in failures.values():
        print(message, file=sys.stderr)
    if failures:
        names = listed([path.name for path in failures], 5)
        raise ValueError(f"{len(failures):,} of the files could not be diagnosed: {names}")


def _print_table(rows: list[dict[str, str]]) -> None:
    lines = [
        ["".join(c if c.isprintable() else " " for c in cell) for cell in cells]
        for cells in (list(rows[0]), *(list(row.values()) for row in rows))
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cells(verdict: Verdict) -> dict[str, str]:
    start = verdict.start
    return {
        "start": str(start.astype("M8[s]"))
        if isinstance(start, np.datetime64)
        else f"{start:.0f} s",
        "channel": verdict.channel,
        "label": verdict.label,
        "probability": "" if verdict.probability is None else f"{verdict.probability:.2f}",
        "reason": verdict.reason,
    }
