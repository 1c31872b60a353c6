"""A multichannel recording in memory, as users hold it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from shmfast.base.arguments import checked_rate
from shmfast.base.errors import needs_extra
from shmfast.recordings import notebooks
from shmfast.recordings.contents import Contents


class Recording(Contents):
    """Evenly sampled channels. `data` is (samples, channels), with NaN where lost.

    Infinities and a masked array's masked entries are lost too. Integers become float64. The
    array that was passed in is never changed.

    `data` may also be a pandas, Polars, xarray or ObsPy object, which brings its own names, units
    and times. The other arguments then add to those or replace them, except that `rate` must agree
    with the times, and that `channels` picks by name if it names the object's own channels.
    """

    def __post_init__(self) -> None:
        if notebooks.is_convertible(self.data):
            vars(self).update(self._converted())
        super().__post_init__()

    def _converted(self) -> dict[str, Any]:
        asked = [self.channels] if isinstance(self.channels, str) else self.channels
        channels = None if asked is None else tuple(map(str, asked))
        found = notebooks.contents_of(self.data, checked_rate(self.rate), channels)
        if channels and found.channels and set(channels) <= set(found.channels):
            found = found.select(channels)
        given = {name: getattr(self, name) for name in ("rate", "units", "start", "filled")}
        given["channels"] = channels
        if self.start is not None:
            others = [column for column in found.other_columns if column.role != "time"]
            given |= {"utc": self.utc, "other_columns": others}
        given["utc"] = given.get("utc", self.utc or found.utc)
        return vars(found) | {name: value for name, value in given.items() if value is not None}

    def to_pandas(self) -> Any:
        """A DataFrame with a column for each channel, indexed by time. `attrs` has the units."""
        with needs_extra("notebooks", "to_pandas"):
            from shmfast.recordings.notebooks.pandas_objects import to_pandas
        return to_pandas(self)

    def to_xarray(self) -> Any:
        """A Dataset with a variable for each channel, along `time`."""
        with needs_extra("notebooks", "to_xarray"):
            from shmfast.recordings.notebooks.xarray_objects import to_xarray
        return to_xarray(self)

    def to_obspy(self) -> Any:
        """A Stream with a trace for each channel, masked where samples are lost."""
        with needs_extra("obspy", "to_obspy"):
            from shmfast.recordings.notebooks.obspy_objects import to_obspy
        return to_obspy(self)

    def plot(self, channels: Iterable[str] | None = None) -> Any:
        """A matplotlib figure of the channels, with their filled and lost samples marked."""
        with needs_extra("notebooks", "plot"):
            from shmfast.recordings.notebooks.plot import plot
        names = [channels] if isinstance(channels, str) else channels
        return plot(self, self.columns_of(names or self.names()), getattr(self, "sigma", None))

    def _repr_html_(self) -> str:
        from shmfast.recordings.notebooks.display import html_of

        return html_of(self)


def as_recording(given: object, caller: str) -> Recording:
    """What a public function was given in a Recording's place."""
    if isinstance(given, Recording):
        return given
    if isinstance(given, Contents):  # a reader's, which has been checked
        recording = Recording.__new__(Recording)
        vars(recording).update(vars(given))
        return recording
    if notebooks.is_convertible(given):
        return Recording(given)  # type: ignore[arg-type]
    raise TypeError(
        f"{caller} takes a Recording, or a pandas, xarray or ObsPy object: "
        "use shmfast.read or shmfast.Recording(array)"
    )


def as_recordings(given: Any, caller: str) -> list[Recording]:
    """The same, for one recording or several."""
    is_one = isinstance(given, np.ndarray | str) or notebooks.is_convertible(given)
    several = given if isinstance(given, Iterable) and not is_one else [given]
    return [as_recording(one, caller) for one in several]
