"""NetCDF, through xarray, which applies the CF conventions: a variable for each channel."""

from __future__ import annotations

import importlib
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents, listed
from shmfast.recordings.formats.libraries import path_of, quietly, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.tables import cells
from shmfast.recordings.tables.merging import check_fits
from shmfast.recordings.tables.table import side_by_side

_FILLED = "filled"
_UNWRITTEN = 9.969209968386869e36  # what NetCDF gives for a float that was never written


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    engine = "scipy" if file.read(3) == b"CDF" else "h5netcdf"
    file.seek(0)
    with needs_extra("formats", "reading NetCDF"):
        import xarray

        from shmfast.recordings.notebooks.xarray_objects import from_xarray

        importlib.import_module(engine)
    options: dict[str, Any] = {"engine": engine, "decode_timedelta": False, "decode_coords": "all"}
    with refusing_damage("NetCDF file"), quietly():
        source = path_of(file) or file
        with xarray.open_dataset(source, **options) as root:
            dataset = _loaded(root, reading.array)
        if not root.data_vars and engine == "h5netcdf":
            groups = xarray.open_groups(source, **options)
            parts = [_loaded(group, reading.array, path) for path, group in groups.items()]
            for group in groups.values():
                group.close()
            dataset = xarray.merge(parts, join="outer", compat="no_conflicts")
    if reading.array and not dataset.data_vars:
        raise ValueError(f"it has no array {reading.array!r}, only {listed(list(map(str, root)))}")

    marks = {a.attrs["of"]: name for name, a in dataset.items() if a.attrs.get("role") == _FILLED}
    for coordinate in dataset.coords.values():
        if coordinate.dtype.kind == "M":  # by the conventions, unless shmfast wrote a local time
            coordinate.attrs.setdefault("time_zone", "UTC")
        elif "since" in coordinate.encoding.get("units", ""):
            raise ValueError(f"the times in {coordinate.name!r} are not of the usual calendar")
    recording = from_xarray(dataset.drop_vars(marks.values()), reading)
    if np.fmax.reduce(recording.data, axis=None) >= _UNWRITTEN:
        recording.data[recording.data == _UNWRITTEN] = np.nan
    if set(recording.names()) <= set(marks):
        filled = side_by_side([dataset[marks[name]].values != 0 for name in recording.names()])
        recording = (
            replace(recording, filled=filled) if len(filled) == len(recording.data) else recording
        )
    yield recording


def write(recording: Contents, path: Path) -> None:
    with needs_extra("formats", "writing NetCDF"):
        importlib.import_module("h5netcdf")
        from shmfast.recordings.notebooks.xarray_objects import to_xarray
    floats = np.promote_types(recording.data.dtype, np.float32)
    channels = to_xarray(replace(recording, data=recording.data.astype(floats, copy=False)))
    dataset = channels.drop_vars(list(channels.data_vars))
    (dim,) = channels.dims

    def add(name: str, values: Any, **attributes: str) -> None:
        legal = re.sub(r"^\W|[/\x00-\x1f]|\s$", "_", name) or "_"
        while legal in dataset.variables or legal == dim:
            legal += "_"
        dataset[legal] = dim, values, attributes | ({"channel": name} if legal != name else {})

    for name, array in channels.items():
        add(name, array.values, **array.attrs)
    if recording.filled is not None:
        for name, filled in zip(recording.names(), recording.filled.T, strict=True):
            add(f"{name}_{_FILLED}", filled.astype(np.int8), role=_FILLED, of=name)
    for column in recording.other_columns:
        if column.role == "note" or recording.start is None:
            add(column.name, np.array(cells.of_texts(column.cells).to_pylist(), object))
    dataset.attrs["Conventions"] = "CF-1.9"
    # Made in memory, because HDF5 does not recover from a full disk.
    content = io.BytesIO()
    dataset.to_netcdf(content, engine="h5netcdf")
    path.write_bytes(content.getbuffer())


def _loaded(dataset: Any, pattern: str | None, group: str = "") -> Any:
    """The variables that were asked for, named after their group if they are in one."""
    names = {name: f"{group.replace('/', '.')}.{name}".lstrip(".") for name in dataset.data_vars}
    pattern = (pattern or "*").strip("/").replace("/", ".")
    kept = {
        own: name for own, name in names.items() if name == pattern or fnmatchcase(name, pattern)
    }
    if len(kept) < len(names):
        dataset = dataset[list(kept)]
    check_fits(dataset.nbytes)
    return dataset.load().rename(kept) if group else dataset.load()
