"""pandas, xarray and ObsPy objects in and out, plots, and the display in Jupyter."""

from __future__ import annotations

import sys
from typing import Any

from shmfast.recordings.contents import Contents, check_rate
from shmfast.recordings.tables.hints import Hints

_TYPES = {
    "pandas": ("DataFrame", "Series"),
    "xarray": ("Dataset", "DataArray"),
    "obspy": ("Stream", "Trace"),
    "polars": ("DataFrame",),
    "pyarrow": ("Table",),
}


def is_convertible(given: object) -> bool:
    return _library_of(given) is not None


def contents_of(given: Any, rate: float | None, channels: tuple[str, ...] | None) -> Contents:
    library = _library_of(given)
    if library == "pandas":
        from shmfast.recordings.notebooks.pandas_objects import from_pandas as convert
    elif library == "xarray":
        from shmfast.recordings.notebooks.xarray_objects import from_xarray as convert
    elif library == "obspy":
        from shmfast.recordings.notebooks.obspy_objects import from_obspy as convert
    else:
        convert = _from_arrow
    found = convert(given, Hints(rate, channels))
    check_rate(found, rate)
    return found


def _from_arrow(given: Any, hints: Hints) -> Contents:
    from shmfast.recordings.tables.arrow import table_of_arrow
    from shmfast.recordings.tables.columns import recording_of

    table = given.to_arrow() if hasattr(given, "to_arrow") else given
    return recording_of(table_of_arrow(table), hints)


def _library_of(given: object) -> str | None:
    """Nothing is imported here: an object of a library exists only once that is loaded."""
    for library, names in _TYPES.items():
        if any(isinstance(given, getattr(sys.modules.get(library), name, ())) for name in names):
            return library
    return None
