"""xarray's Datasets and DataArrays, which are also how NetCDF is read and written."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import xarray as xr

from shmfast.recordings.contents import Contents
from shmfast.recordings.tables.columns import recording_of
from shmfast.recordings.tables.hints import RATE_NAME, Hints
from shmfast.recordings.tables.merging import assemble
from shmfast.recordings.tables.table import role_by_name, table_of

_UNNAMED = "unnamed"
_NUMBER = int | float | np.number


def from_xarray(given: Any, hints: Hints) -> Contents:
    is_array = isinstance(given, xr.DataArray)
    is_unnamed = is_array and given.name is None
    dataset = given.to_dataset(name=_UNNAMED if is_unnamed else given.name) if is_array else given
    traces = [_along(dataset, dim, given.attrs, hints) for dim in _time_dims(dataset)]
    found = assemble(traces, hints)
    has_labels = any(dim in given.coords for dim in set(given.dims) - set(_time_dims(dataset)))
    if (is_unnamed and not has_labels) or given.attrs.get("channels") == _UNNAMED:
        return replace(found, channels=None)
    return found


def to_xarray(recording: Contents) -> Any:
    units = recording.units or [""] * recording.data.shape[1]
    dim = "time_" if "time" in recording.names() else "time"
    dataset = xr.Dataset(
        {
            name: (dim, values, _attributes(name, unit))
            for name, unit, values in zip(
                recording.names(), units, recording.data.T.copy(), strict=True
            )
        }
    )
    if (times := recording.times()) is not None:
        zone = {"time_zone": "UTC" if recording.utc else "unknown"}
        dataset.coords[dim] = dim, times, zone if times.dtype.kind == "M" else {"units": "s"}
    if recording.rate:
        dataset.attrs["sample_rate"] = recording.rate
    if recording.channels is None:
        dataset.attrs["channels"] = _UNNAMED
    return dataset


def _attributes(name: str, unit: str) -> dict[str, str]:
    """`channel` is the true name, where the variable's own cannot be, or would seem a time's."""
    return ({"units": unit} if unit else {}) | ({"channel": name} if role_by_name(name, 0) else {})


def _time_dims(dataset: Any) -> list[Hashable]:
    """Those that are named as times or hold them; failing that, the longest."""
    numeric = [array for array in dataset.data_vars.values() if array.dtype.kind in "fiu"]
    dims = list(dict.fromkeys(dim for array in numeric for dim in array.dims))
    timed = [d for d in dims if dataset[d].dtype.kind in "mM" or role_by_name(str(d), 0) == "time"]
    return timed or sorted(dims, key=lambda dim: -dataset.sizes[dim])[:1]


def _along(dataset: Any, dim: Hashable, attrs: dict[str, Any], hints: Hints) -> Contents:
    """The variables that run along one dimension."""
    arrays = [array for array in dataset.data_vars.values() if dim in array.dims]
    columns = [column for array in arrays for column in _columns(array, dim, len(arrays) == 1)]
    clocks = [c for c in dataset.coords.values() if c.dims == (dim,) and _is_clock(c, dim)]
    utc = False
    for clock in sorted(clocks, key=lambda c: c.dtype.kind not in "mM")[:1]:
        is_count = clock.dtype.kind in "iu" and role_by_name(str(clock.name), 0) != "time"
        is_count &= "units" not in clock.attrs
        utc = clock.attrs.get("time_zone") == "UTC" or bool(getattr(clock.dtype, "tz", None))
        values = np.asarray(clock, clock.dtype.base if clock.dtype.kind == "M" else None)
        columns.insert(0, ("index" if is_count else "time", _unit(clock), values))
    marked = {array.attrs.get("channel") for array in arrays}
    channels = [c for c, (name, _, _) in enumerate(columns) if name in marked and c >= bool(clocks)]
    table = table_of([(n, v) for n, _, v in columns], [u for _, u, _ in columns], utc, channels)
    found = recording_of(table, hints)
    rates = [v for k, v in attrs.items() if RATE_NAME.fullmatch(str(k)) and isinstance(v, _NUMBER)]
    # A stated rate outlives resampling, so it only makes exact what the times show.
    if rates and rates[0] > 0 and (not found.rate or abs(found.rate / rates[0] - 1) < 1e-6):
        found.rate = float(rates[0])
    return found


def _is_clock(coordinate: Any, dim: Hashable) -> bool:
    is_named = coordinate.name == dim or role_by_name(str(coordinate.name), 0) == "time"
    if is_named and re.search(r"\bsince\b", _unit(coordinate)):
        raise ValueError("its times are not decoded; pass it through xarray.decode_cf")
    return coordinate.dtype.kind in "mM" or (is_named and coordinate.dtype.kind in "fiu")


def _columns(array: Any, dim: Hashable, is_alone: bool) -> Iterator[tuple[str, str, np.ndarray]]:
    """The name, unit and values of each of a variable's channels."""
    others = [other for other in array.dims if other != dim]
    name = str(array.attrs.get("channel", array.name))
    if not others:
        yield name, _unit(array), array.values
        return
    values = array.transpose(*others, dim).values
    labels = [array[other].values.astype(str) for other in others]
    units = next((array.coords[key] for key in ("units", "unit") if key in array.coords), None)
    for place in product(*map(range, values.shape[:-1])):
        parts = [own[n] for own, n in zip(labels, place, strict=True)]
        is_labelled = is_alone and all(other in array.coords for other in others)
        unit = _unit(array)
        if units is not None:
            at = dict(zip(others, place, strict=True))
            unit = str(units.isel(at, missing_dims="ignore").values)
        yield ".".join(parts if is_labelled else [name, *parts]), unit, values[place]


def _unit(array: Any) -> str:
    return str(array.attrs.get("units", array.attrs.get("unit", "")))
