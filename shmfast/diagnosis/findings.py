"""What a check says of one channel's stretch, and the labels that it may use."""

from __future__ import annotations

from typing import NamedTuple

from shmfast.extensions import _native
from shmfast.networks.architecture import FAULTS
from shmfast.recordings.samples import Mask

UNKNOWN = "unknown"
# What a user's HAT may call its class for a channel with no fault.
HEALTHY = ("normal", "healthy", "ok", "good", "class 1")
# HAT's faults, and those that only the other channels show.
SENSOR_FAULTS = (*FAULTS[1:], "reversed", "gain", "clock", "swapped", "detached")


class Finding(NamedTuple):
    label: str
    reason: str = ""
    marks: Mask | None = None  # the faulty samples, where those are not all of them
    probability: float = 1.0
    where: tuple[float, ...] | None = None  # HAT's view of each segment, if it was asked for


def is_fault(label: str) -> bool:
    return label.casefold() not in (*HEALTHY, UNKNOWN)


duration = _native.duration
