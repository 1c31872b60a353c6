"""Recordings among named arrays, as .npz, MAT and HDF5 files hold them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import numpy.typing as npt

from shmfast.recordings.contents import Column, Contents, as_floats, is_wide, listed
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.tables.clock import simplest
from shmfast.recordings.tables.hints import RATE_NAME

# A struct's fields are named as in "run.fs", and an array's attributes as in "acc.@units".
Variables = Mapping[str, npt.NDArray[Any]]

_PERIOD = re.compile(r"dt|delta_?t|time_?step|sampl(e|ing)_?(period|interval)", re.I)
_AXIS = re.compile("time_axis")
_CHANNELS = re.compile(r"channels|names|(channel|sensor)_?names|labels|columns", re.I)
_UNITS = re.compile(r"(channel_?)?units?", re.I)
_TIME = re.compile(r"t|(?i:times?|time_?stamps?|time_m?s|t(ime)?_?(domain|vec|vector)|tt|datenum)")
_START = re.compile(r"start(_?time)?", re.I)
_FILLED = re.compile("filled")
_OTHER = "other_"


def variables_of(recording: Contents) -> dict[str, npt.NDArray[Any]]:
    """What is stored of a recording. It needs no pickling, and reads well without shmfast."""
    fields: dict[str, Any] = {
        "data": laid_out(recording, recording.data),
        "rate": recording.rate,
        "channels": recording.channels,
        "units": recording.units,
        "start": stored_start(recording),
        "filled": laid_out(recording, recording.filled),
        "time_axis": recording.axis or None,
    }
    # The clock's own column is needed only where the start and the rate do not tell it.
    is_timed = recording.start is not None and recording.rate is not None
    if others := [c for c in recording.other_columns if not (is_timed and c.role == "time")]:
        fields[f"{_OTHER}columns"] = [[c.name, c.unit, c.role] for c in others]
        from shmfast.recordings.tables.stamps import as_text

        for n, column in enumerate(others):
            fields[f"{_OTHER}{n + 1}"] = as_text(column, recording.utc).to_pylist()
    return {name: np.asarray(value) for name, value in fields.items() if value is not None}


def laid_out(recording: Contents, array: npt.NDArray[Any] | None) -> Any:
    """An array of (samples, channels), the way round that the recording's file had it."""
    return np.ascontiguousarray(array.T) if recording.axis and array is not None else array


def may_be_needed(name: str, array: Any, asked: str | None) -> bool:
    """Whether a large array must be loaded to read the one that is asked for."""
    is_label = _is_time(name, array) or _leaf(name) == "filled"
    return not asked or is_label or _is_asked(name, asked)


def recordings_in(variables: Variables, reading: ReadOptions) -> Iterator[Contents]:
    """The one matrix, or the vectors of one length. `reading.array` picks among several."""
    samples = {
        name: np.squeeze(array) if array.ndim > 2 else array
        for name, array in variables.items()
        if array.dtype.kind in "fiuc"
        and (array.size > 1 or _leaf(name) == "data")
        and _leaf(name) != "filled"
        and "@" not in name
        and not _is_time(name, array)
    }
    described = [f"{name} ({' x '.join(map(str, a.shape))})" for name, a in samples.items()]
    if not samples:
        raise ValueError("it has no array of samples")
    chosen = list(samples)
    if reading.array:
        chosen = [name for name in samples if _is_asked(name, reading.array)]
        if not chosen:
            raise ValueError(f"it has no array {reading.array!r}, only {listed(described)}")
    else:
        # Beside a recording, a few numbers are its gains or its sensors' positions.
        longest = max(max(array.shape, default=1) for array in samples.values())
        chosen = [n for n in samples if max(samples[n].shape, default=1) > min(128, longest / 20)]

    vectors = {name: samples[name].ravel() for name in chosen if _is_vector(samples[name])}
    if len(vectors) == len(chosen) > 1 and len({len(v) for v in vectors.values()}) == 1:
        data = _side_by_side(vectors)
        yield _described(data, chosen[0], variables, reading, channels=chosen)
    elif len(chosen) > 1 and not reading.array:
        raise ValueError(f"it has several arrays; pick with --array: {listed(described)}")
    else:
        for name in chosen:
            yield _described(vectors.get(name, samples[name]), name, variables, reading)


def oriented(array: npt.NDArray[Any], axis: int | None) -> npt.NDArray[Any]:
    """A matrix as (samples, channels), given the axis along which time runs."""
    if array.ndim != 2:
        return array
    rows, columns = array.shape
    if axis is None and is_wide(array):
        raise ValueError(
            f"its array of {rows} x {columns} has more columns than rows; give --axis 1 if it "
            f"holds {rows} channels, or --axis 0 if it holds {columns}"
        )
    native = array.dtype.newbyteorder("=")
    return np.ascontiguousarray(array.T if axis == 1 else array, native)


def stored_start(recording: Contents) -> str | float | None:
    if isinstance(recording.start, np.datetime64):
        return f"{recording.start.astype('M8[us]')}{'Z' * recording.utc}"
    return None if recording.start is None else float(recording.start)


def parsed_start(stored: npt.NDArray[Any] | None) -> tuple[np.datetime64 | float | None, bool]:
    """A start from an array of one entry, and whether it is in UTC."""
    if stored is None:
        return None, False
    if stored.dtype.kind in "fiu":
        return float(stored[0]), False
    text = str(stored[0])
    if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ][\d:.]+)?Z?", text):
        return None, False
    return np.datetime64(text.removesuffix("Z"), "us"), text.endswith("Z")


def _leaf(name: str) -> str:
    return name.rpartition(".")[2].lstrip("@")


def _is_asked(name: str, asked: str) -> bool:
    return asked in (name, _leaf(name)) or fnmatchcase(name, asked)


def _is_time(name: str, array: Any) -> bool:
    """A matrix named Time holds time histories."""
    return bool(_TIME.fullmatch(_leaf(name))) and _is_vector(array)


def _side_by_side(vectors: Variables) -> npt.NDArray[Any]:
    columns = [v if v.dtype.kind == "c" else as_floats(v) for v in vectors.values()]
    return np.stack(columns, axis=1)


def _is_vector(array: Any) -> bool:
    return bool(array.size == max(array.shape, default=1))


def _described(
    array: npt.NDArray[Any],
    name: str,
    variables: Variables,
    reading: ReadOptions,
    channels: list[str] | None = None,
) -> Contents:
    """An array with what the variables within it, beside it or at the top level say of it."""
    near: dict[str, npt.NDArray[Any]] = {}
    for home in "", name.rpartition(".")[0], name:
        near |= {_leaf(n): a for n, a in variables.items() if n.rpartition(".")[0] == home}

    def find(pattern: re.Pattern[str], kinds: str, sizes: tuple[int, ...]) -> Any:
        fits = (a for n, a in near.items() if pattern.fullmatch(n) and a.dtype.kind in kinds)
        return next((a.ravel() for a in fits if a.size in sizes), None)

    def texts(pattern: re.Pattern[str], sizes: tuple[int, ...]) -> list[str] | None:
        found = find(pattern, "US", sizes)
        return None if found is None else [text.strip() for text in found.astype(str).tolist()]

    # A list of names, or of times, shows which axis is which.
    axis, names = reading.axis, texts(_CHANNELS, array.shape)
    clocks = [n for n, a in near.items() if _is_time(n, a) and a.size in array.shape]
    clocks = [n for n in clocks if near[n].dtype.kind in "fiuMU" and near[n].size > 1]
    if axis is None and (stored := find(_AXIS, "fiu", (1,))) is not None:
        axis = int(stored[0] == 1)
    is_stated = axis is not None
    if axis is None and array.ndim == 2 and (names or clocks):
        axis = int(len(names) != array.shape[1] if names else near[clocks[0]].size != len(array))
    axis = 0 if channels or array.ndim != 2 else axis
    data = oriented(array, axis)
    width = data.shape[1] if data.ndim > 1 else 1
    units = texts(_UNITS, (1, width))
    if channels and any(own := [_attribute(variables, c, _UNITS) for c in channels]):
        units = own
    rate, filled = find(RATE_NAME, "fiu", (1,)), find(_FILLED, "bu", (array.size,))
    if rate is None and (period := find(_PERIOD, "fiu", (1,))) is not None and period[0] > 0:
        rate = [simplest(1 / float(period[0]), 1e-7)]
    if channels and len({_attribute(variables, c, RATE_NAME) for c in channels}) > 1:
        raise ValueError(f"its arrays have several rates; pick with --array: {listed(channels)}")
    if filled is not None:
        filled = filled.astype(bool).reshape(array.shape)
        filled = np.ascontiguousarray(filled.T if axis else filled).reshape(-1, width)
    start, utc = parsed_start(find(_START, "fiuUM", (1,)))
    recording = Contents(
        data,
        rate=None if rate is None else float(rate[0]),
        channels=channels or texts(_CHANNELS, (width,)),
        units=units and units * (width // len(units)),
        start=0.0 if start is None and rate is not None else start,
        filled=filled,
        axis=int(is_stated and axis == 1),
        other_columns=_other_columns(near, data.size // max(width, 1)),
        utc=utc,
    )
    if not clocks or near[clocks[0]].size != len(recording.data):
        return recording
    homes = (n for n in variables if _leaf(n) == clocks[0] and variables[n] is near[clocks[0]])
    unit = _attribute(variables, next(homes), _UNITS)
    return _timed(recording, clocks[0], unit, near[clocks[0]].ravel(), reading)


def _attribute(variables: Variables, name: str, pattern: re.Pattern[str]) -> str:
    own = (
        a for n, a in variables.items() if n.startswith(f"{name}.@") and pattern.fullmatch(_leaf(n))
    )
    return next((str(array.item()) for array in own if array.size == 1), "")


def _other_columns(near: Variables, samples: int) -> list[Column]:
    labels = near.get(f"{_OTHER}columns", np.empty(0)).reshape(-1, 3).tolist()
    texts = [near.get(f"{_OTHER}{n + 1}", np.empty(0)).ravel() for n in range(len(labels))]
    return [
        Column(name, unit, text.tolist(), role)
        for (name, unit, role), text in zip(labels, texts, strict=True)
        if len(text) == samples
    ]


def _timed(
    recording: Contents, name: str, unit: str, times: npt.NDArray[Any], reading: ReadOptions
) -> Contents:
    from shmfast.recordings.tables.columns import recording_of
    from shmfast.recordings.tables.table import table_of

    label = name if name in ("time_ms", "datenum") else "time"
    table = table_of([(label, times), ("samples", recording.data[:, 0])])._replace(
        names=[label, *recording.names()],
        units=[unit, *(recording.units or [""] * recording.data.shape[1])],
        values=recording.data,
        numeric=list(range(1, recording.data.shape[1] + 1)),
    )
    timed = recording_of(table, reading)
    if len(timed.data) == len(recording.data):
        timed.filled = recording.filled
    timed.channels, timed.axis = recording.channels, recording.axis
    return timed
