"""Fill the lost samples of a recording."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace

import numpy as np

from shmfast import api, formats, repairing
from shmfast.backends import PRECISIONS
from shmfast.commands import options


def add_arguments(parser: ArgumentParser) -> None:
    options.add_inputs(parser)
    options.add_output(parser)
    options.add_threads(parser)
    parser.add_argument("--model", metavar="FILE", help="a model file, as `shmfast train` writes")
    parser.add_argument("--backend", choices=list(PRECISIONS), default="cpu")
    parser.add_argument("--precision", help="float32, or on a GPU float16")


def run(args: Namespace) -> None:
    if args.model is None:
        raise ValueError("repair needs --model FILE, which `shmfast train` makes from a recording")
    formats.writer_for(args.output)
    options.check_output(args.output, [*args.inputs, args.model])
    engine = api.load(args.model, args.backend, args.precision, args.threads)
    recording = options.read_joined(args)
    start = time.perf_counter()
    fixed = repairing.repair(recording, engine)
    seconds = time.perf_counter() - start
    formats.write(fixed, args.output)

    left = np.isnan(fixed.data).sum()
    filled = np.isnan(recording.data).sum() - left
    speed = f", {len(fixed.data) / fixed.rate / seconds:,.0f} times real time" if fixed.rate else ""
    print(f"filled {filled:,} of {fixed.data.size:,} samples in {seconds:.2f} s{speed}")
    if left:
        print(f"{left:,} samples stay lost: no channel measured anything near them")
