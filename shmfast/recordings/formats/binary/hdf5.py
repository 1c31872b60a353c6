"""HDF5, through h5py: its datasets and their attributes are read as named arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents, as_floats
from shmfast.recordings.formats.binary import netcdf
from shmfast.recordings.formats.libraries import path_of, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.variables import may_be_needed, recordings_in
from shmfast.recordings.tables.merging import check_fits


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with needs_extra("formats", "reading HDF5"):
        import h5py
    # Paths are spelt with dots, as a MAT file's fields are.
    reading = replace(reading, array=reading.array and reading.array.strip("/").replace("/", "."))
    variables: dict[str, np.ndarray] = {}

    def visit(path: str, node: Any) -> None:
        name = path.replace("/", ".")
        for key in node.attrs:
            if key[:1] != "_" and (value := _plain(node.attrs[key])).size <= 1024:
                # The mark keeps an attribute from being taken for samples.
                variables[f"{name}.@{key}".lstrip(".")] = value
        # A dataset that lies in other files could name any file on this machine.
        if isinstance(node, h5py.Dataset) and not (node.external or node.is_virtual):
            if node.dtype.names and node.ndim == 1:
                check_fits(node.nbytes)
                table = node[()]
                variables.update({f"{name}.{f}": _plain(table[f]) for f in node.dtype.names})
            elif node.size and (node.size <= 1024 or may_be_needed(name, node, reading.array)):
                check_fits(node.nbytes)
                variables[name] = _unpacked(_plain(node[()]), node.attrs)

    with refusing_damage("HDF5 file"), h5py.File(path_of(file) or file, "r") as root:
        if not (is_netcdf := "_NCProperties" in root.attrs):
            visit("", root)
            root.visititems(visit)  # which follows no links
    file.seek(0)
    yield from netcdf.read(file, reading) if is_netcdf else recordings_in(variables, reading)


def _plain(value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.kind in "OS" and all(isinstance(item, bytes | str) for item in array.flat):
        texts = [t.decode(errors="replace") if isinstance(t, bytes) else t for t in array.flat]
        return np.array(texts, str).reshape(array.shape)
    return array


def _unpacked(array: np.ndarray, attributes: Any) -> np.ndarray:
    """By the attributes that the CF conventions name."""
    if array.dtype.kind not in "fiu":
        return array
    for key in {"_FillValue", "missing_value"} & set(attributes):
        array = as_floats(np.ma.array(array, mask=np.isin(array, attributes[key])))
    if {"scale_factor", "add_offset"} & set(attributes):
        return as_floats(array) * attributes.get("scale_factor", 1) + attributes.get(
            "add_offset", 0
        )
    return array
