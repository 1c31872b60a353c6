"""Writing a file so that a crash or a full disk never leaves half of one."""

import errno
import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

PathLike = str | os.PathLike[str]

_UNFINISHED = re.compile(r"\.[0-9a-f]{8}-[0-9a-f]{12}\.part")


def check_writable(path: PathLike) -> None:
    """Fail now, not after the work whose result would go to `path`."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "this is a folder; name a file", str(target))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "there is no such folder", str(target.parent))
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(errno.EACCES, "this folder cannot be written", str(target.parent))


def lock(file: IO[Any]) -> bool | None:
    """Lock a file until it is closed. False if another has it; None if the disk has no locks."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True


def remove_leftovers(folder: Path) -> None:
    """Delete the unfinished files of writers that were killed. A live writer holds a lock."""
    with suppress(OSError):
        for name in filter(_UNFINISHED.fullmatch, os.listdir(folder)):
            guard = (folder / name).with_suffix(".lock")
            with suppress(OSError), guard.open("a") as file:
                if lock(file):
                    (folder / name).unlink(missing_ok=True)
                    guard.unlink()


@contextmanager
def naming_path(path: PathLike, *stand_ins: Path) -> Iterator[None]:
    """Give `path` to an error that names no file, as those of a full disk do, or a stand-in."""
    try:
        yield
    except OSError as error:
        if error.filename and str(error.filename) not in map(str, stand_ins):
            raise
        cause = os.strerror(error.errno) if error.errno else f"the disk may be full ({error})"
        raise OSError(error.errno, cause, os.fspath(path)) from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    remove_leftovers(target.parent)
    temporary = target.with_name(f".{os.urandom(4).hex()}-{os.urandom(6).hex()}.part")
    # The lock has its own file, because libraries lock or replace the one that they write.
    guard = temporary.with_suffix(".lock")
    with naming_path(path, temporary, guard), guard.open("a") as held:
        try:
            lock(held)
            yield temporary
            with temporary.open("rb") as written:
                os.fsync(written.fileno())
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
            guard.unlink(missing_ok=True)
