"""Options that several subcommands share."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import fields

from shmfast.base.files import PathLike, check_writable
from shmfast.jobs import reading
from shmfast.recordings.formats import catalog, inputs
from shmfast.recordings.formats.read_options import CHOICES, ReadOptions
from shmfast.recordings.recording import Recording


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def add_threads(parser: ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, help="default: one for each CPU")


def add_inputs(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="IN",
        help=f"recordings, or a folder of them: {catalog.NAMES}",
    )
    add = parser.add_argument_group("reading").add_argument
    add("--rate", type=float, metavar="HZ", help="for a file that has none, or has several")
    add("--channels", type=names, metavar="A,B", help="use only these channels; * is a wildcard")
    add(
        "--missing",
        type=names,
        action="extend",
        metavar="VALUE",
        help="a number or word that marks a lost sample, such as -9999; may be repeated",
    )
    add("--array", metavar="NAME", help="which of a file's arrays or sheets; * is a wildcard")
    add("--axis", type=int, choices=CHOICES["axis"], help="of time: 1 if each row is a channel")
    add("--header-row", type=int, metavar="N", help="the line of the names; 0 if there is none")
    add("--dates", choices=CHOICES["dates"], help="how to read a date such as 01/02/2024")
    add("--timezone", metavar="ZONE", help="of times that state none, such as Europe/Oslo")
    add("--join", choices=CHOICES["join"], help="put files end to end, or side by side")
    add("--highpass", type=float, metavar="HZ", help="first remove what is slower than this")
    add("--resample", type=float, metavar="HZ", help="first bring the recording to this rate")
    add(
        "--keep-flat",
        action="store_true",
        help="take runs of zeros, a held value or -9999 as measurements",
    )


def read_options(args: Namespace) -> ReadOptions:
    return ReadOptions.checked(
        **{field.name: getattr(args, field.name) for field in fields(ReadOptions)}
    )


def read_joined(args: Namespace) -> Recording:
    """All inputs as one recording."""
    return reading.read_joined(args.inputs, read_options(args))


def read_each(args: Namespace) -> list[Recording]:
    """The inputs as recordings that need not follow one another."""
    return reading.read_each(args.inputs, read_options(args))


def iter_each(args: Namespace) -> Iterator[Recording]:
    """Each input alone, with one in memory at a time."""
    return reading.iter_each(args.inputs, read_options(args))


def add_output(parser: ArgumentParser, meaning: str = "the file to write") -> None:
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help=meaning)


def check_output(output: PathLike, paths: Sequence[PathLike]) -> None:
    check_writable(output)
    if os.path.exists(output) and any(os.path.samefile(output, p) for p in inputs.expanded(paths)):
        raise ValueError(f"{output} is also an input; choose another name for the output")
