"""Name each sensor's fault, hour by hour."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter

import numpy as np

from shmfast.cli import options
from shmfast.diagnosis.verdicts import Verdict, diagnose, hat_engine


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    parser.add_argument(
        "--model", metavar="FILE", help="a HAT (default: one that learned from simulated faults)"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list, not a table")
    options.add_threads(parser)


def run(args: Namespace) -> None:
    engine = hat_engine(args.model, args.threads)
    verdicts = diagnose(options.read_joined(args), engine)
    if args.json:
        print(json.dumps([verdict.as_json() for verdict in verdicts], indent=1))
        return
    rows = [("start", "channel", "label", "probability", "reason"), *map(_cells, verdicts)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    counts = Counter(verdict.label for verdict in verdicts).most_common()
    print(", ".join(f"{count} {label}" for label, count in counts), file=sys.stderr)


def _cells(verdict: Verdict) -> tuple[str, ...]:
    start = verdict.start
    return (
        str(start.astype("datetime64[s]"))
        if isinstance(start, np.datetime64)
        else f"{start:.0f} s",
        "".join(c if c.isprintable() else " " for c in verdict.channel),
        verdict.label,
        "" if verdict.probability is None else f"{verdict.probability:.2f}",
        verdict.reason,
    )
