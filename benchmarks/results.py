"""Writes a benchmark's tables to benchmarks/results/, with the commit and hardware measured."""

from __future__ import annotations

import platform
import re
import subprocess
from pathlib import Path

from shmfast.extensions import _native

RESULTS = Path(__file__).parent / "results"


def save_result(name: str, title: str, command: str, tables: str) -> None:
    """Print the tables, and replace results/NAME.md with them."""
    page = f"# {title}\n\n`{command}`, at commit {commit()}, on {hardware()}.\n\n{tables.strip()}\n"
    print(page)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.md").write_text(page)


def commit() -> str:
    def git(*arguments: str) -> str:
        done = subprocess.run(["git", *arguments], cwd=RESULTS.parent, capture_output=True)
        return done.stdout.decode().strip()

    changed = git("status", "--porcelain", "--", "../shmfast", "../csrc", "../kernels")
    return (git("rev-parse", "--short", "HEAD") or "unknown") + " with changes" * bool(changed)


def hardware() -> str:
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.M))
    name = info.get("model name", platform.machine())
    family = f"family {info['cpu family']}, " if "cpu family" in info else ""
    return f"{_native.available_cpus()} cores of {name} ({family}{_native.supported_isas()[0]})"
