"""The Universal File Format's time histories, dataset 58 and its binary twin, through pyuff."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import on_disk, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.text.decoding import decoded
from shmfast.recordings.tables.clock import simplest
from shmfast.recordings.tables.columns import recording_of
from shmfast.recordings.tables.merging import assemble
from shmfast.recordings.tables.table import table_of
from shmfast.recordings.tables.time_column import SECONDS

# The standard's codes for a function, and for the quantity along its abscissa.
_GENERAL, _TIME_RESPONSE, _TIME = 0, 1, 17
_DIRECTIONS = ["", "X", "Y", "Z", "RX", "RY", "RZ"]
_HEADER = re.compile(rb"    -1 *\r?\n +58b?(?: [^\n]*)?\r?\n(?:[^\n]*\n){11}")


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with needs_extra("formats", "reading UFF"):
        import pyuff
    content = file.read()
    if not content[-200:].rstrip(b" \t\r\n\0\x1a").endswith(b"-1"):
        raise ValueError("this is not a whole UFF file (its last dataset is cut short)")
    # pyuff takes all text for UTF-8, and wants a dataset's marks bare or padded in full.
    if content.isascii():
        is_padded = re.search(rb"-1 {1,73}\r?\n", content[:100])
        plain = re.sub(rb"(?m)^    -1 +(?=\r?$)", b"    -1", content) if is_padded else content
    else:
        plain = _HEADER.sub(lambda found: _as_utf8(found[0]), content)
    file = file if plain == content else io.BytesIO(plain)
    with refusing_damage("UFF file"), on_disk(file) as path:
        opened = pyuff.UFF(path)
        sets = [opened.read_sets(int(n)) for n in np.flatnonzero(opened.get_set_types() == 58)]
    if len(sets) < len(_HEADER.findall(content)):
        raise ValueError("this is not a whole UFF file (a dataset's closing -1 is missing)")
    sets = list(filter(_is_time_history, sets))
    if not sets:
        raise ValueError("this UFF file has no time history (dataset 58, function type 1)")
    traces = [_trace(one, name, reading) for one, name in zip(sets, _names(sets), strict=True)]
    recording = assemble(traces, reading)
    yield replace(recording, start=recording.start or None, other_columns=())


def _as_utf8(header: bytes) -> bytes:
    return header if header.isascii() else decoded(io.BytesIO(header)).read().encode()


def _is_time_history(one: dict[str, Any]) -> bool:
    kind = one["func_type"], one["abscissa_spec_data_type"]
    return (kind[0] == _TIME_RESPONSE or kind == (_GENERAL, _TIME)) and np.isrealobj(one["data"])


def _names(sets: list[dict[str, Any]]) -> list[str]:
    """The first kind of label that tells the functions apart: title, point, or number."""
    titles = [_stated(one["id1"]) for one in sets]
    points = [
        f"{_stated(one['rsp_ent_name']) or one['rsp_node']}"
        + (f":{'+-'[d < 0]}{_DIRECTIONS[abs(d)]}" if 0 < abs(d := one["rsp_dir"]) < 7 else "")
        for one in sets
    ]
    numbers = [str(n + 1) for n in range(len(sets))]
    return next(n for n in (titles, points, numbers) if all(n) and len(set(n)) == len(n))


def _stated(label: str) -> str:
    return "" if label.strip().upper() == "NONE" else label.strip()


def _trace(one: dict[str, Any], name: str, reading: ReadOptions) -> Contents:
    values, unit = one["data"][: one["num_pts"]], _stated(one["ordinate_axis_units_lab"])
    if len(values) < one["num_pts"]:
        raise ValueError(f"{name!r} states {one['num_pts']:,} samples, and has {len(values):,}")
    scale = SECONDS.get(one["abscissa_axis_units_lab"].strip().lower(), 1.0)
    if not one["abscissa_spacing"]:
        columns = [("time", one["x"][: len(values)] * scale), ("samples", values)]
        return replace(recording_of(table_of(columns), reading), channels=[name], units=[unit])
    if not one["abscissa_inc"] > 0:
        raise ValueError(f"{name!r} states no time between its samples")
    rate = simplest(1 / one["abscissa_inc"] / scale, 5e-6)  # the period has six digits
    return Contents(values, rate, [name], [unit] if unit else None, one["abscissa_min"] * scale)
