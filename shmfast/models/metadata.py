"""What a model knows of the data that it was trained on."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, get_args

from shmfast.base.arguments import checked_labels, checked_rate
from shmfast.extensions import _native
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.filter_check import check_filters
from shmfast.recordings.contents import Filters
from shmfast.recordings.dropouts import without_dropouts
from shmfast.recordings.recording import Recording

Rule = Literal["none", "standard", "window"]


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
    filters: Filters = field(default_factory=Filters)

    def __post_init__(self) -> None:
        vars(self)["marks"] = tuple((int(row), str(digest)) for row, digest in self.marks)

    def description(self) -> dict[str, Any]:
        """Without filters it is what version 1 of the model file holds."""
        return {k: v for k, v in asdict(self).items() if k != "filters" or any(v.values())}

    @classmethod
    def described(cls, description: dict[str, Any]) -> Seen:
        filters = Filters(**description.get("filters", {}))
        return cls(description["samples"], description["start"], description["marks"], filters)


@dataclass(frozen=True)
class Metadata:
    channels: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    rate: float | None = None
    scaling: Scaling | None = None
    trained_on: tuple[Seen, ...] | None = None
    # What live channels are checked against. Releases that do not know it pass over it.
    spectra: CrossSpectra | None = None

    @property
    def format_version(self) -> int:
        return 3 if any(part.filters != Filters() for part in self.trained_on or ()) else 1

    @property
    def filters(self) -> Filters:
        """Those that the latest training data was read with."""
        return self.trained_on[-1].filters if self.trained_on else Filters()

    def updated(
        self,
        sensors: int | None,
        channels: Iterable[str] | None = None,
        units: Iterable[str] | None = None,
        rate: float | None = None,
        scaling: Scaling | Rule | None = None,
        trained_on: Iterable[Seen] | None = None,
    ) -> Metadata:
        """With those that are given. `sensors` is None for HAT, which takes any channel."""
        if scaling is not None and not isinstance(scaling, Scaling):
            scaling = Scaling(scaling)
        if scaling and sensors:
            scaling.scaler(sensors)
        given = Metadata(
            checked_labels("channels", channels, sensors),
            checked_labels("units", units, sensors),
            checked_rate(rate),
            scaling,
            None if trained_on is None else tuple(trained_on),
        )
        return replace(self, **{k: value for k, value in vars(given).items() if value is not None})

    def with_spectra_of(self, recordings: Iterable[Recording], sensors: int | None) -> Metadata:
        """With the cross-spectra of healthy recordings, if they are long enough to give any."""
        if sensors is None:
            return self
        known = sensors, self.channels, self.units, self.rate, "the model"
        signals = []
        for recording in recordings:
            data, columns = without_dropouts(recording.data), recording.aligned_columns(*known)
            signals.append(data if columns == sorted(columns) else data[:, columns])
        return replace(self, spectra=CrossSpectra.learn(signals) or self.spectra)

    def columns_in(self, recording: Recording, count: int) -> list[int]:
        """Where a recording has the model's `count` channels, if it is like the training data."""
        check_filters(recording, self.filters)
        return recording.aligned_columns(count, self.channels, self.units, self.rate, "the model")

    def description(self) -> dict[str, Any]:
        spans = self.trained_on and [part.description() for part in self.trained_on]
        plain = asdict(replace(self, spectra=None)) | {"trained_on": spans}
        del plain["spectra"]
        return plain | ({"spectra": self.spectra.description()} if self.spectra else {})

    @classmethod
    def described(cls, description: dict[str, Any], sensors: int | None) -> Metadata:
        trained_on = description.get("trained_on")  # older files have none
        spectra = description.get("spectra")
        known = cls(
            spectra=CrossSpectra.described(spectra, sensors) if spectra and sensors else None
        )
        return known.updated(
            sensors,
            description["channels"],
            description["units"],
            description["rate"],
            description["scaling"] and Scaling(**description["scaling"]),
            trained_on and [Seen.described(part) for part in trained_on],
        )
