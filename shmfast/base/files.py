"""Writing a file so that a crash or a full disk never leaves half of one."""

import errno
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Fail now, not after the work whose result would go to `path`."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(errno.EISDIR, "this is a folder; name a file", str(target))
    if not target.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "there is no such folder", str(target.parent))
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(errno.EACCES, "this folder cannot be written", str(target.parent))


def remove_leftovers(path: PathLike) -> None:
    """Delete what a process that was killed while it wrote `path` left behind."""
    target = Path(path).resolve()
    for leftover in target.parent.glob(f"{_prefix(target)}*.part"):
        leftover.unlink(missing_ok=True)


def _prefix(target: Path) -> str:
    return f".{zlib.crc32(os.fsencode(target.name)):08x}-"  # the name itself may be too long


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only if the block succeeds."""
    check_writable(path)
    target = Path(path).resolve()
    temporary = target.with_name(f"{_prefix(target)}{os.urandom(6).hex()}.part")
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
