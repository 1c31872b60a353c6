"""Recordings among named arrays, as .npz and MAT files hold them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import numpy.typing as npt

from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.recording import Column, Recording, listed

Variables = Mapping[str, npt.NDArray[Any]]  # a struct's fields are named as in "run.fs"

_RATE = re.compile(r"fs|sr|rate|sampl(e|ing)_?(rate|freq(uency)?)", re.I)
_CHANNELS = re.compile(r"channels|names|(channel|sensor)_?names|labels|columns", re.I)
_UNITS = re.compile(r"(channel_?)?units?", re.I)
_TIME = re.compile(r"t|(?i:times?|time_?stamps?|time_m?s|tt|datenum)")
_START = re.compile(r"start(_?time)?", re.I)
_FILLED = re.compile("filled")
_FEW_CHANNELS = 32  # no recording is this short
_OTHER = "other_"


def variables_of(recording: Recording) -> dict[str, npt.NDArray[Any]]:
    """What is stored of a recording. It needs no pickling, and reads well without shmfast."""
    fields: dict[str, Any] = {
        "data": recording.data,
        "rate": recording.rate,
        "channels": recording.channels,
        "units": recording.units,
        "start": stored_start(recording),
        "filled": recording.filled,
    }
    # The clock's own column is needed only where the start and the rate do not tell it.
    is_timed = recording.start is not None and recording.rate is not None
    if others := [c for c in recording.other_columns if not (is_timed and c.role == "time")]:
        fields[f"{_OTHER}columns"] = [[c.name, c.unit, c.role] for c in others]
        for n, column in enumerate(others):
            cells = column.cells
            fields[f"{_OTHER}{n + 1}"] = cells.to_pylist() if hasattr(cells, "to_pylist") else cells
    return {name: np.asarray(value) for name, value in fields.items() if value is not None}


def recordings_in(variables: Variables, reading: ReadOptions) -> Iterator[Recording]:
    """The one matrix, or the vectors of one length. `reading.array` picks among several."""
    samples = {
        name: np.squeeze(array) if array.ndim > 2 else array
        for name, array in variables.items()
        if array.dtype.kind in "fiuc"
        and (array.size > 1 or _leaf(name) == "data")
        and _leaf(name) != "filled"
        and not _TIME.fullmatch(_leaf(name))
    }
    described = [f"{name} ({' x '.join(map(str, a.shape))})" for name, a in samples.items()]
    if not samples:
        raise ValueError("it has no array of samples")
    chosen = list(samples)
    if reading.array:
        chosen = [
            n for n in samples if reading.array in (n, _leaf(n)) or fnmatchcase(n, reading.array)
        ]
        if not chosen:
            raise ValueError(f"it has no array {reading.array!r}, only {listed(described)}")
    else:
        # Beside a recording, a few numbers are its gains or its sensors' positions.
        longest = max(max(array.shape, default=1) for array in samples.values())
        chosen = [n for n in samples if max(samples[n].shape, default=1) > min(128, longest / 20)]

    vectors = {name: samples[name].ravel() for name in chosen if _is_vector(samples[name])}
    if len(vectors) == len(chosen) > 1 and len({len(v) for v in vectors.values()}) == 1:
        data = np.stack(list(vectors.values()), axis=1)
        yield _described(data, chosen[0], variables, reading, channels=chosen)
    elif len(chosen) > 1 and not reading.array:
        raise ValueError(f"it has several arrays; pick with --array: {listed(described)}")
    else:
        for name in chosen:
            yield _described(vectors.get(name, samples[name]), name, variables, reading)


def is_wide(array: npt.NDArray[Any]) -> bool:
    """Whether a matrix has too many columns for its rows to be taken for the samples unasked."""
    rows, columns = array.shape
    return bool(rows and columns > max(rows, _FEW_CHANNELS))


def oriented(
    array: npt.NDArray[Any], axis: int | None, is_certain: bool = False
) -> npt.NDArray[Any]:
    """An array as (samples, channels)."""
    if array.ndim != 2:
        return array
    rows, columns = array.shape
    if axis is None and is_wide(array) and not is_certain:
        raise ValueError(
            f"its array of {rows} x {columns} has more columns than rows; give --axis 1 if it "
            f"holds {rows} channels, or --axis 0 if it holds {columns}"
        )
    return np.ascontiguousarray(array.T if axis == 1 else array, array.dtype.newbyteorder("="))


def stored_start(recording: Recording) -> str | float | None:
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
    return name.rpartition(".")[2]


def _is_vector(array: npt.NDArray[Any]) -> bool:
    return array.size == max(array.shape, default=1)


def _described(
    array: npt.NDArray[Any],
    name: str,
    variables: Variables,
    reading: ReadOptions,
    channels: list[str] | None = None,
) -> Recording:
    """An array with what the variables beside it, or at the file's top level, say of it."""
    home = name.rpartition(".")[0]
    near = {_leaf(n): a for n, a in variables.items() if "." not in n}
    near |= {_leaf(n): a for n, a in variables.items() if n.rpartition(".")[0] == home}

    def find(pattern: re.Pattern[str], kinds: str, sizes: tuple[int, ...]) -> Any:
        fits = (a for n, a in near.items() if pattern.fullmatch(n) and a.dtype.kind in kinds)
        return next((a.ravel() for a in fits if a.size in sizes), None)

    def texts(pattern: re.Pattern[str], sizes: tuple[int, ...]) -> list[str] | None:
        found = find(pattern, "US", sizes)
        return None if found is None else [text.strip() for text in found.astype(str).tolist()]

    # A list of names, or of times, shows which axis is which.
    axis, names, times = (
        reading.axis,
        texts(_CHANNELS, array.shape),
        find(_TIME, "fiuM", array.shape),
    )
    if axis is None and array.ndim == 2 and (names or times is not None):
        axis = int(len(names) != array.shape[1] if names else len(times) != len(array))
    recording = Recording(oriented(array, axis, is_certain=bool(channels)))
    width = recording.data.shape[1]
    units = texts(_UNITS, (1, width))
    rate, filled = find(_RATE, "fiu", (1,)), find(_FILLED, "bu", (array.size,))
    start, utc = parsed_start(find(_START, "fiuUM", (1,)))
    recording = replace(
        recording,
        rate=None if rate is None else float(rate[0]),
        channels=channels or texts(_CHANNELS, (width,)),
        units=units and units * (width // len(units)),
        start=0.0 if start is None and rate is not None else start,
        filled=None if filled is None else filled.astype(bool).reshape(-1, width),
        other_columns=_other_columns(near, len(recording.data)),
        utc=utc,
    )
    if times is None or len(times) != len(recording.data):
        return recording
    return _timed(recording, next(n for n in near if _TIME.fullmatch(n)), times, reading)


def _other_columns(near: Variables, samples: int) -> list[Column]:
    labels = near.get(f"{_OTHER}columns", np.empty(0)).reshape(-1, 3).tolist()
    texts = [near.get(f"{_OTHER}{n + 1}", np.empty(0)).ravel() for n in range(len(labels))]
    return [
        Column(name, unit, text.tolist(), role)
        for (name, unit, role), text in zip(labels, texts, strict=True)
        if len(text) == samples
    ]


def _timed(
    recording: Recording, name: str, times: npt.NDArray[Any], reading: ReadOptions
) -> Recording:
    from shmfast.recordings.formats.columns import recording_of, table_of

    label = name if name in ("time_ms", "datenum") else "time"
    table = table_of({label: times, "samples": recording.data[:, 0]})._replace(
        names=[label, *recording.names()],
        units=recording.units and ["", *recording.units],
        values=recording.data,
        numeric=list(range(1, recording.data.shape[1] + 1)),
    )
    return replace(recording_of(table, reading), channels=recording.channels)
