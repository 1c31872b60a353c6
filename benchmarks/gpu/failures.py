"""A pytest plugin that makes one run on a GPU show every failure, and only the real ones."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator

import pytest


def context_is_broken() -> bool:
    """After a bad address, for one, every later CUDA call in the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    """At once, since a run that is stopped at its time limit prints no summary."""
    if report.failed and "PYTEST_XDIST_WORKER" not in os.environ:
        errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line[:2] == "E "]
        reason = errors[0] if errors else report.longreprtext.rpartition("\n")[2]
        print(f"\nFAILED {report.nodeid}: {reason}\n{report.longreprtext}\n", flush=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown() -> Generator[None, None, None]:
    """Ends a worker whose GPU context is broken. pytest-xdist then starts another."""
    try:
        yield
    finally:
        if "PYTEST_XDIST_WORKER" in os.environ and context_is_broken():
            os._exit(1)
