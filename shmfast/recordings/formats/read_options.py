"""What a user can say about files that the files do not say themselves."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shmfast.base.arguments import checked_rate, whole_number
from shmfast.recordings.contents import Contents
from shmfast.recordings.tables.hints import Hints
from shmfast.recordings.tables.zones import zone_of

CHOICES: dict[str, tuple[Any, ...]] = {
    "axis": (0, 1),
    "dates": ("dmy", "mdy"),
    "join": ("time", "channels"),
}


@dataclass(frozen=True)
class ReadOptions(Hints):
    """The options of `shmfast.read`, which explains them."""

    missing: tuple[float | str, ...] = ()
    array: str | None = None
    axis: int | None = None
    header_row: int | None = None
    highpass: float | None = None
    resample: float | None = None
    keep_flat: bool = False

    @classmethod
    def checked(cls, **options: Any) -> ReadOptions:
        for name, choices in CHOICES.items():
            if options.get(name) not in (None, *choices):
                raise ValueError(f"{name} must be {choices[0]!r} or {choices[1]!r}")
        for name in ("highpass", "resample"):
            if (hertz := options.get(name)) is not None and not 0 < hertz < np.inf:
                raise ValueError(f"{name} must be a positive number of Hz, not {hertz!r}")
        if options.get("timezone") is not None:
            options["timezone"] = str(options["timezone"])
            zone_of(options["timezone"])
        if options.get("header_row") is not None:
            options["header_row"] = whole_number("header_row", options["header_row"], 0, 10**6)
        options["rate"] = checked_rate(options.get("rate"))
        if (channels := options.get("channels")) is not None:
            options["channels"] = tuple(map(str, one_or_many(channels)))
        missing = options.get("missing")
        options["missing"] = () if missing is None else tuple(map(_marker, one_or_many(missing)))
        return cls(**options)

    @property
    def lost_words(self) -> frozenset[str]:
        return frozenset(marker for marker in self.missing if isinstance(marker, str))

    def without_markers(self, recording: Contents) -> Contents:
        """The recording with NaN for each declared number."""
        if not (numbers := [marker for marker in self.missing if not isinstance(marker, str)]):
            return recording
        # A logger's -999.9 is often a float32, even when the file holds it as a float64.
        with np.errstate(over="ignore"):
            singles = np.array(numbers, np.float32)
            markers = np.concatenate([numbers, singles]).astype(recording.data.dtype)
        marked = np.isin(recording.data, markers)
        return replace(recording, data=np.where(marked, np.nan, recording.data))


def one_or_many(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _marker(given: float | str) -> float | str:
    try:
        return float(given)
    except ValueError:
        return str(given).strip().lower()
