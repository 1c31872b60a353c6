"""Writing a file so that a crash or a full disk never leaves half of one."""

import errno
import fcntl
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

PathLike = str | os.PathLike[str]

_UNFINISHED = re.compile(r"\.[0-9a-f]{8}-[0-9a-f]{12}\.(part|lock)")
_NAMES_A_WRITE = 32
_unswept_writes: dict[str, int] = {}  # how many more each folder takes before it is listed again


def check_writable(path: PathLike) -> None:
    """Fail now, not after the work whose result would go to `path`."""
    target = path if isinstance(path, Path) else Path(path)
    folder = os.path.dirname(target) or "."
    if os.path.isdir(target):
        raise IsADirectoryError(errno.EISDIR, "this is a folder; name a file", str(target))
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, "there is no such folder", folder)
    if not os.access(folder, os.W_OK):
        raise PermissionError(errno.EACCES, "this folder cannot be written", folder)


def size_of(paths: Iterable[Path]) -> int:
    """In bytes. A file that is not there has none, and reading it will say so."""
    total = 0
    for path in paths:
        with suppress(OSError):
            total += path.stat().st_size
    return total


def lock(file: IO[Any]) -> bool | None:
    """Lock a file until it is closed. False if another has it; None if the disk has no locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def remove_leftovers(folder: Path) -> int:
    """Delete the unfinished files of writers that were killed. A live writer holds a lock.

    Returns how many names the folder had.
    """
    try:
        names = os.listdir(folder)
    except OSError:
        return 0
    for name in filter(_UNFINISHED.fullmatch, names):
        guard = (folder / name).with_suffix(".lock")
        with suppress(OSError), guard.open("a") as file:
            if lock(file):
                guard.with_suffix(".part").unlink(missing_ok=True)
                guard.unlink()
    return len(names)


@contextmanager
def naming_path(path: PathLike, *stand_ins: str) -> Iterator[None]:
    """Give `path` to an error that names no file, as those of a full disk do, or a stand-in."""
    try:
        yield
    except OSError as error:
        if error.filename and str(error.filename) not in stand_ins:
            raise
        cause = os.strerror(error.errno) if error.errno else f"the disk may be full ({error})"
        raise OSError(error.errno, cause, os.fspath(path)) from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block succeeds."""
    with replacing_together([path]) as (temporary,):
        yield temporary


@contextmanager
def replacing_together(paths: Sequence[PathLike]) -> Iterator[list[Path]]:
    """The same for a file and its companions. None is replaced until all are on the disk."""
    with ExitStack() as stack:
        pairs = [stack.enter_context(_stand_in(path)) for path in reversed(paths)]
        yield [Path(temporary) for temporary, _ in reversed(pairs)]
        for temporary, target in pairs:
            with open(temporary, "rb", buffering=0) as written:
                os.fsync(written.fileno())
            if os.path.exists(target):
                os.chmod(temporary, os.stat(target).st_mode)
        for temporary, target in pairs:
            os.replace(temporary, target)


@contextmanager
def _stand_in(path: PathLike) -> Iterator[tuple[str, str]]:
    """A temporary path that no other process clears away, and the file that it is to replace."""
    check_writable(path)
    target = os.path.realpath(path)
    _sweep_if_due(folder := os.path.dirname(target))
    while True:
        stem = f"{folder}/.{os.urandom(4).hex()}-{os.urandom(6).hex()}"
        # The lock has its own file, because libraries lock or replace the one that they write.
        temporary, guard = f"{stem}.part", f"{stem}.lock"
        with naming_path(path, temporary, guard), open(guard, "ab", buffering=0) as held:
            if lock(held) is False or not os.path.exists(guard):
                continue  # it was taken for a leftover before it was locked
            try:
                yield temporary, target
            finally:
                for name in temporary, guard:
                    with suppress(FileNotFoundError):
                        os.unlink(name)
            return


def _sweep_if_due(folder: str) -> None:
    """A full folder is not listed at every write, or n files would take n squared to write."""
    left = _unswept_writes.pop(folder, 0) or 1 + remove_leftovers(Path(folder)) // _NAMES_A_WRITE
    if left > 1:
        _unswept_writes[folder] = left - 1
