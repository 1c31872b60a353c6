"""Shows a long job's progress on standard error, where that is a terminal."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from shmfast.base import progress

_QUIET_SECONDS = 1.0  # a shorter job shows nothing, and never imports tqdm
_REDRAW_SECONDS = 0.2
_WITH_SHARE = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
_WITHOUT_SHARE = "{desc} {elapsed}"


class ProgressBar:
    """A thread of its own draws it, so it moves during a library's long call too."""

    def __init__(self, terminal: TextIO) -> None:
        self._terminal = terminal
        self._lock = threading.RLock()
        self._width = 0  # of what is on the screen
        self._is_line_open = False

    @contextmanager
    def showing(self) -> Iterator[None]:
        ended = threading.Event()
        with progress.watching() as watched:
            drawer = threading.Thread(target=self._draw_until, args=(watched, ended), daemon=True)
            drawer.start()
            try:
                yield
            finally:
                ended.set()
                drawer.join()
                self._show("")

    @contextmanager
    def making_way(self, text: str) -> Iterator[None]:
        """Around a write to the same terminal. The bar comes back below a whole line."""
        with self._lock:
            self._show("")
            yield
            self._is_line_open = not text.endswith("\n") if text else self._is_line_open

    def _draw_until(self, watched: progress.Progress, ended: threading.Event) -> None:
        if ended.wait(_QUIET_SECONDS):
            return
        while not ended.is_set():
            line = self._line(stage) if (stage := watched.stage) else ""
            with self._lock:
                self._show("" if self._is_line_open else line)
            ended.wait(_REDRAW_SECONDS)

    def _line(self, stage: progress.Stage) -> str:
        from tqdm import tqdm

        return str(
            tqdm.format_meter(
                stage.share or 0,
                1,
                time.monotonic() - stage.began,
                min(_columns(self._terminal) - 1, 100),
                stage.name,
                ascii=(self._terminal.encoding or "").lower() != "utf-8",
                bar_format=_WITH_SHARE if stage.share else _WITHOUT_SHARE,
            )
        )

    def _show(self, line: str) -> None:
        if line or self._width:
            with suppress(OSError):  # a terminal that has gone must not stop the work
                self._terminal.write("\r" + line.ljust(self._width) + "\r" * (not line))
                self._terminal.flush()
            self._width = len(line)


def _columns(terminal: TextIO) -> int:
    try:
        return os.get_terminal_size(terminal.fileno()).columns or 80
    except OSError:
        return 80
