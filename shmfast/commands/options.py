"""Options that several subcommands share."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from shmfast import formats
from shmfast.files import check_writable
from shmfast.recording import Recording


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, help="default: one for each CPU")


def add_inputs(parser: ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", metavar="IN", help="a .csv or .npy recording")
    parser.add_argument("--rate", type=float, metavar="HZ", help="for a file with no time column")
    parser.add_argument("--channels", type=names, metavar="A,B", help="use only these channels")


def read_joined(args: Namespace) -> Recording:
    """All inputs as one recording."""
    if len(args.inputs) > 1:
        raise ValueError("this takes one recording at a time")
    return formats.read(args.inputs[0], args.rate, args.channels)


def read_each(args: Namespace) -> list[Recording]:
    """The inputs as recordings that need not follow one another."""
    return [formats.read(path, args.rate, args.channels) for path in args.inputs]


def add_output(parser: ArgumentParser) -> None:
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")


def check_output(output: str, inputs: Sequence[str]) -> None:
    check_writable(output)
    if os.path.exists(output) and any(os.path.samefile(output, path) for path in inputs):
        raise ValueError(f"{output} is also an input; choose another name for the output")
