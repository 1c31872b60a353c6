"""Time a model on this machine."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from shmfast.base.arguments import whole_number
from shmfast.cli import options
from shmfast.engines.backends import PRECISIONS


def add_arguments(parser: ArgumentParser) -> None:
    options.add_threads(parser)
    parser.add_argument("model", nargs="?", metavar="FILE", help="default: both articles' networks")
    parser.add_argument("--batch", type=int, default=1, help="windows or hours in a call")
    parser.add_argument(
        "--precision", choices=PRECISIONS["cpu"], default="float32", help="default: float32"
    )
    parser.add_argument("--profile", action="store_true", help="also time each op")


def run(args: Namespace) -> None:
    from shmfast.jobs.bench import report

    batch = whole_number("batch", args.batch, 1, 65536)
    report(args.model, batch, args.threads, args.precision, args.profile)
