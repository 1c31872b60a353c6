"""The command line. Results go to standard output, and messages to standard error."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, redirect_stderr, redirect_stdout
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, TextIO

from shmfast.base.errors import BackendUnavailableError, SelfCheckError
from shmfast.base.version import __version__

if TYPE_CHECKING:
    from shmfast.cli.progress_bar import ProgressBar

_COMMANDS = ("repair", "diagnose", "train", "evaluate", "serve", "export", "bench", "info")
_WITH_PROGRESS = ("repair", "diagnose", "evaluate")
_USER_ERRORS = (ValueError, OSError, ModuleNotFoundError, BackendUnavailableError, SelfCheckError)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


class _Output:
    """A standard stream whose reader may leave, as `head` does, without stopping the work."""

    def __init__(self, stream: TextIO, bar: ProgressBar | None) -> None:
        self._stream, self._bar = stream, bar if bar and stream.isatty() else None

    def write(self, text: str) -> int:
        try:
            with self._bar.making_way(text) if self._bar else nullcontext():
                return self._stream.write(text)
        except BrokenPipeError:
            self._discard()
            return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            self._discard()

    def _discard(self) -> None:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), self._stream.fileno())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _parser(commands: Sequence[str] = _COMMANDS) -> argparse.ArgumentParser:
    parser = _Parser(prog="shmfast", description="Repair structural monitoring data, fast.")
    parser.add_argument("--version", action="version", version=f"shmfast {__version__}")
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in commands:
        command = import_module(f"shmfast.cli.commands.{name}")
        sub = subcommands.add_parser(name, help=command.__doc__, description=command.__doc__)
        sub.set_defaults(command=command.run)
        command.add_arguments(sub)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    first, bar = words[0] if words else "", None
    with ExitStack() as stack:
        # A stream that the shell closed is None, which print already passes over.
        if first in _WITH_PROGRESS and sys.stderr and sys.stderr.isatty():
            from shmfast.cli.progress_bar import ProgressBar

            bar = ProgressBar(sys.stderr)
            stack.enter_context(bar.showing())
        out, err = (stream and _Output(stream, bar) for stream in (sys.stdout, sys.stderr))
        with redirect_stdout(out), redirect_stderr(err):
            # A command waits for no other's imports.
            needed = [first] if first in _COMMANDS else [] if first == "--version" else _COMMANDS
            return _run(needed, words)


def _run(commands: Sequence[str], words: Sequence[str]) -> int:
    try:
        arguments = _parser(commands).parse_args(words)
        from shmfast.base.threads import at_most_threads

        with at_most_threads(getattr(arguments, "threads", None)):
            arguments.command(arguments)
        print(end="", flush=True)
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
