"""The command line. Results go to standard output, and messages to standard error."""

from __future__ import annotations

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from typing import NoReturn

from shmfast import __version__, commands
from shmfast.backends import PRECISIONS
from shmfast.errors import BackendUnavailableError, SelfCheckError
from shmfast.training.settings import Settings

_USER_ERRORS = (ValueError, OSError, ModuleNotFoundError, BackendUnavailableError, SelfCheckError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="shmfast", description="Repair structural monitoring data, fast.")
    parser.add_argument("--version", action="version", version=f"shmfast {__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(command: commands.Command, *parents: _Parser) -> argparse.ArgumentParser:
        text = command.__doc__
        sub = subcommands.add_parser(command.__name__, help=text, description=text, parents=parents)
        sub.set_defaults(command=command)
        return sub

    threads = _Parser(add_help=False)
    threads.add_argument("--threads", type=int, help="default: one for each CPU")
    files = _Parser(add_help=False)
    files.add_argument("inputs", nargs="+", metavar="IN", help="a .csv or .npy recording")
    files.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")
    files.add_argument("--rate", type=float, metavar="HZ", help="for a file with no time column")
    files.add_argument("--channels", type=_names, metavar="A,B", help="use only these channels")

    repair = add(commands.repair, files, threads)
    repair.add_argument("--model", metavar="FILE", help="a model file, as `shmfast train` writes")

    repair.add_argument("--backend", choices=list(PRECISIONS), default="cpu")
    repair.add_argument("--precision", help="float32, or on a GPU float16")

    export = add(commands.export)
    export.add_argument(
        "model", metavar="FILE", help="a model file, or for TensorRT an ONNX export"
    )
    export.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")
    export.add_argument("--format", required=True, choices=["onnx", "tensorrt"])
    export.add_argument("--precision", choices=PRECISIONS["tensorrt"], help="default: float32")
    engine = export.add_argument_group("TensorRT")
    engine.add_argument("--target", metavar="sm_89", help="build with TensorRT-RTX, needing no GPU")
    engine.add_argument("--batch", type=int, help="the most items in one pass; more run in parts")
    engine.add_argument("--segments", type=int, help="HAT's longest input (default: 72, an hour)")

    train = add(commands.train, files, threads)
    train.add_argument("--method", choices=["tfgformer"], default="tfgformer")
    for field in dataclasses.fields(Settings):
        text = f"{field.metadata['help']} (default: {field.default})"
        train.add_argument(
            f"--{field.name}", type=type(field.default), default=field.default, help=text
        )

    bench = add(commands.bench, threads)
    bench.add_argument("model", nargs="?", metavar="FILE", help="default: both articles' networks")
    bench.add_argument("--batch", type=int, default=1, help="windows or hours in a call")
    bench.add_argument("--profile", action="store_true", help="also time each op")

    info = add(commands.info)
    info.add_argument("model", nargs="?", metavar="FILE", help="a model file")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        arguments.command(arguments)
    except _USER_ERRORS as error:
        named = isinstance(error, OSError) and error.filename
        message = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[union-attr]
        print(f"shmfast: {' '.join(message.splitlines())}", file=sys.stderr)
        return 1
    except MemoryError:
        print("shmfast: this does not fit in the machine's memory", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
