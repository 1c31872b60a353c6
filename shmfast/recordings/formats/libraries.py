"""What the readers need around the libraries that they stand on."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    """Libraries raise anything at all on a damaged file."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split())[:160] or type(error).__name__
        raise ValueError(f"this is not a whole {kind} ({cause})") from None


@contextmanager
def quietly() -> Iterator[None]:
    """Without a library's warnings, which speak of its own interface."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def path_of(file: BinaryIO) -> str | None:
    """Where an open file is, unless it was unpacked into memory."""
    return os.path.abspath(file.name) if isinstance(file, io.BufferedReader) else None


@contextmanager
def on_disk(file: BinaryIO) -> Iterator[str]:
    """For a library that takes only paths."""
    if path := path_of(file):
        yield path
        return
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        copy.flush()
        yield copy.name
