"""How much memory this process may use."""

from __future__ import annotations

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

# For each version of control groups: its controller's name, its folder and its limit's file.
_CONTROLS = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}


@cache
def usable_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's, or less where a container or a batch system sets a limit."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller in _CONTROLS:
            folder, name = _CONTROLS[controller]
            own = Path(group.lstrip("/"))
            for place in (own, *own.parents):
                with suppress(OSError, ValueError):  # no limit is written as "max"
                    limits.append(int((root / "sys/fs/cgroup" / folder / place / name).read_text()))
    return min(limits)
