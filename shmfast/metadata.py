"""What a model knows of the data that it was trained on."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from shmfast import _native

Rule = Literal["none", "standard", "window"]


def checked_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 < float(rate) < math.inf:
        raise ValueError(f"the sample rate must be a positive number of Hz, not {rate!r}")
    return None if rate is None else float(rate)


def checked_labels(
    what: Literal["channels", "units"], labels: Iterable[str] | None, count: int | None
) -> tuple[str, ...] | None:
    """One string for each of `count` channels. A single unit stands for all of them."""
    if labels is None:
        return None
    if isinstance(labels, str):
        labels = [labels] * ((count or 1) if what == "units" else 1)
    names = tuple(map(str, labels))
    if count is not None and len(names) != count:
        raise ValueError(
            f"{what} must have one entry for each of {count} channels, not {len(names)}"
        )
    if what == "channels" and (repeated := [n for n, k in Counter(names).items() if k > 1]):
        raise ValueError(f"more than one channel is named {repeated[0]!r}")
    return names


@dataclass(frozen=True)
class Scaling:
    """How `repair` brings a window to the scale that the network was trained at.

    - "none": the network takes raw units.
    - "standard": (x - offsets) / scales, with one stored value of each for every channel.
    - "window": each window's own offsets and level are taken out, and the channels keep the
      stored proportions, which default to equal. `shmfast train` uses this rule.
    """

    rule: Rule
    offsets: Sequence[float] | None = None
    scales: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.rule not in get_args(Rule):
            raise ValueError(f"scaling must be 'none', 'standard' or 'window', not {self.rule!r}")
        for name, lowest in (("offsets", -math.inf), ("scales", 0)):
            if (given := getattr(self, name)) is None:
                continue
            vars(self)[name] = values = tuple(map(float, given))
            if self.rule == "none":
                raise ValueError(f"the scaling rule 'none' takes no {name}")
            if not all(math.isfinite(value) and value >= lowest for value in values):
                raise ValueError("scaling needs finite offsets, and finite scales of 0 or more")
        if self.rule == "standard" and self.scales is None:
            raise ValueError(
                "the rule 'standard' needs shmfast.Scaling('standard', offsets, scales)"
            )

    def scaler(self, channels: int) -> _native.WindowScaler:
        offsets = [0.0] * channels if self.offsets is None else self.offsets
        scales = [1.0] * channels if self.scales is None else self.scales
        if not len(offsets) == len(scales) == channels:
            raise ValueError(f"scaling needs an offset and a scale for each of {channels} channels")
        return _native.WindowScaler(self.rule, offsets, scales)


@dataclass(frozen=True)
class Seen:
    """A stretch of rows that training used, as `provenance` recognises it again."""

    samples: int
    start: str | None  # its clock time, in ISO 8601
    marks: tuple[tuple[int, str], ...]  # rows, each with the hash of the samples from there

    def __post_init__(self) -> None:
        vars(self)["marks"] = tuple((int(row), str(digest)) for row, digest in self.marks)


@dataclass(frozen=True)
class Metadata:
    channels: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    rate: float | None = None
    scaling: Scaling | None = None
    trained_on: tuple[Seen, ...] | None = None

    @classmethod
    def checked(
        cls,
        sensors: int | None,
        channels: Iterable[str] | None,
        units: Iterable[str] | None,
        rate: float | None,
        scaling: Scaling | Rule | None,
        trained_on: Iterable[Seen] | None = None,
    ) -> Metadata:
        """`sensors` is None for a network that takes any channel, one at a time."""
        if scaling is not None and not isinstance(scaling, Scaling):
            scaling = Scaling(scaling)
        if scaling and sensors:
            scaling.scaler(sensors)
        return cls(
            checked_labels("channels", channels, sensors),
            checked_labels("units", units, sensors),
            checked_rate(rate),
            scaling,
            None if trained_on is None else tuple(trained_on),
        )
