"""Measures time and memory."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def timed(call: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """The call's result, and its duration in seconds."""
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def time_calls(call: Callable[[], object], seconds: float, at_least: int = 5) -> list[float]:
    """The duration of each call, after one to warm up."""
    call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < deadline:
        times.append(timed(call)[1])
    return times


def peak_memory() -> int:
    """This process's largest resident size so far, in bytes."""
    found = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(found[0])
