"""From bytes to text."""

from __future__ import annotations

import io
from typing import BinaryIO, TextIO

import charset_normalizer

# The first that fits is taken: numbers are too little language to tell them apart by.
_ENCODINGS = ["utf_16", "utf_8", "cp1252"]
_SAMPLE_BYTES = 1 << 16


def decoded(file: BinaryIO) -> TextIO:
    """A file in UTF-8, UTF-16 or Windows-1252, as text. Its beginning shows which."""
    # The sample must not end inside a character.
    sample = file.read(_SAMPLE_BYTES).rstrip(bytes(range(128, 256)))
    file.seek(0)
    fits = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10)
    encoding = min((fit.encoding for fit in fits), key=_ENCODINGS.index, default="cp1252")
    return io.TextIOWrapper(file, encoding.replace("utf_8", "utf_8_sig"), errors="replace")
