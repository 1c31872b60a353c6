"""MATLAB's files: version 5 to 7 through SciPy, and version 7.3, which is HDF5, through h5py."""

from __future__ import annotations

import importlib
import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.formats.variables import parsed_start, recordings_in, variables_of
from shmfast.recordings.tables.merging import assemble, check_fits

_DEEPEST = 8
_MOST_BYTES = 2**31 - 1024  # in one variable that MATLAB reads from a version 5 file

# Version 5's tags: the types of plain data, of an array, and of a compressed array.
_PLAIN, _ARRAY, _COMPRESSED = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}, 14, 15
_HEADER_BYTES = 128

Named = Iterator[tuple[str, npt.NDArray[Any]]]


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    is_hdf5 = file.read(10) == b"MATLAB 7.3"
    file.seek(0)
    with needs_extra("formats", "reading this MAT file"):
        library = importlib.import_module("h5py" if is_hdf5 else "scipy.io")
    with refusing_damage("MAT file"):
        if is_hdf5:
            with library.File(file, "r") as root:
                variables = dict(_flat(_from_hdf5(root, 0), ""))
        else:
            variables = dict(_flat(library.loadmat(_checked(file), simplify_cells=True), ""))
    sensors = [
        name.removesuffix("samplerate") for name in variables if name.endswith(".samplerate")
    ]
    sensors = [sensor for sensor in sensors if f"{sensor}sensor_name" in variables]
    if sensors and not reading.array:
        yield assemble([trace for s in sensors for trace in _components(variables, s)], reading)
    else:
        yield from recordings_in(variables, reading)


def write(recording: Contents, path: Path) -> None:
    from scipy.io import savemat

    if recording.data.nbytes > _MOST_BYTES:
        raise ValueError("a MAT file holds at most 2 GiB of samples; write .npz or .parquet")
    # Arrays of objects become cell arrays, which keep each text's own length.
    variables = {
        name: array.astype(object) if array.dtype.kind == "U" and array.ndim else array
        for name, array in variables_of(recording).items()
    }
    with path.open("wb") as file:
        savemat(file, variables)


def _checked(file: BinaryIO) -> BinaryIO:
    """A version 5 file, unpacked. SciPy trusts its tags, and a damaged one crashes the process."""
    content = memoryview(file.read())
    order = {b"IM": "<", b"MI": ">"}.get(bytes(content[_HEADER_BYTES - 2 : _HEADER_BYTES]))
    if order is None:
        return io.BytesIO(content)  # version 4 has no tags
    parts, rest = [content[:_HEADER_BYTES]], content[_HEADER_BYTES:]
    while len(rest):
        kind, size = struct.unpack_from(f"{order}II", rest)
        part, rest = rest[: 8 + size], rest[8 + size :]
        if kind == _COMPRESSED:
            part = memoryview(zlib.decompressobj().decompress(part[8:], 2**32))
        _tags(part, order)
        parts.append(part)
    return io.BytesIO(b"".join(parts))


def _tags(content: memoryview, order: str) -> list[int]:
    """The types of the elements that fill `content`, once those within them are found sound."""
    kinds = []
    while len(content):
        kind, size = struct.unpack_from(f"{order}II", content)
        if kind >> 16:  # a small element lies within its tag
            kind, size = kind & 0xFFFF, 0
        if kind not in (*_PLAIN, _ARRAY) or 8 + size > len(content):
            raise ValueError("it is cut short or damaged")
        if kind == _ARRAY and size:
            inner = _tags(content[8 : 8 + size], order)
            _, flag_bytes, flags, _, _, shape_bytes = struct.unpack_from(f"{order}6I", content, 8)
            # After its flags, shape and name, text or numbers have one part, and sparse ones three.
            category, is_complex = flags & 0xFF, bool(flags & 0x800)
            plain = 3 + (3 if category == 5 else 1) + is_complex
            is_sound = len(inner) == plain and _ARRAY not in inner and shape_bytes >= 8
            if flag_bytes != 8 or (4 <= category <= 15 and not is_sound):
                raise ValueError("an array is damaged")
        kinds.append(kind)
        content = content[8 + size + -size % 8 :]
    return kinds


def _components(variables: dict[str, npt.NDArray[Any]], sensor: str) -> Iterator[Contents]:
    """A sensor in NTNU's layout, as for the Hardanger Bridge: a channel for each component."""

    def texts(field: str) -> list[str]:
        found = variables.get(sensor + field, np.empty(0))
        return [str(text).strip() for text in found.ravel()]

    data, components = variables.get(f"{sensor}data", np.empty(0)), texts("component_names")
    if not data.size or data.dtype.kind not in "fiu":
        return
    data = data.reshape(len(data), -1) if data.ndim else data.reshape(1, 1)
    name, units = "".join(texts("sensor_name")), texts("component_units")
    if len(components) != data.shape[1]:
        raise ValueError(f"sensor {name} names {len(components)} components of {data.shape[1]}")
    rate = float(variables[f"{sensor}samplerate"].ravel()[0])
    stored = variables.get(f"{sensor.partition('.')[0]}.starttime")
    is_text = stored is not None and stored.dtype.kind == "U" and stored.size == 1
    start, utc = parsed_start(stored.ravel()) if stored is not None and is_text else (0.0, False)
    for n, component in enumerate(components):
        unit = units[n] if len(units) == len(components) else "".join(units[:1])
        yield Contents(data[:, n], rate, [f"{name}.{component}"], [unit], start or 0.0, utc=utc)


def _flat(value: Any, name: str) -> Named:
    """Every array in nested structs and cells, under the name that MATLAB would use for it."""
    if hasattr(value, "_fieldnames"):
        value = {field: getattr(value, field) for field in value._fieldnames}
    if isinstance(value, dict):
        for field, inner in value.items():
            if not field.startswith(("__", "#")):
                yield from _flat(inner, f"{name}.{field}" if name else field)
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object):
        items = value if isinstance(value, list) else list(value.ravel())
        if all(isinstance(item, str) or not np.size(item) for item in items):
            yield name, np.array([item if isinstance(item, str) else "" for item in items], str)
        else:
            for n, item in enumerate(items):
                yield from _flat(item, f"{name}({n + 1})")
    elif (array := np.asarray(value)).dtype.kind in "fiucbU":
        yield name, array


def _from_hdf5(node: Any, depth: int) -> Any:
    """A version 7.3 variable, as SciPy gives the same one from version 5."""
    if depth > _DEEPEST:
        return None
    kind = node.attrs.get("MATLAB_class", b"")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if hasattr(node, "keys"):
        if "MATLAB_sparse" in node.attrs:
            return None
        own = [
            f
            for f in node
            if f[0] != "#" and type(node.get(f, getlink=True)).__name__ == "HardLink"
        ]
        fields = {field: _from_hdf5(node[field], depth + 1) for field in own}
        # An array of structs keeps each field as an array of references, with no class of its own.
        if kind == "struct" and own and all("MATLAB_class" not in node[f].attrs for f in own):
            rows = zip(*fields.values(), strict=True)
            return [dict(zip(fields, row, strict=True)) for row in rows]
        return fields
    if node.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in node.attrs or node.external:
        return np.empty(0)
    check_fits(node.size * node.dtype.itemsize)
    array = np.asarray(node[()]).T  # MATLAB's arrays are stored column by column
    if array.dtype == object:
        return [_from_hdf5(node.file[reference], depth + 1) for reference in array.ravel()]
    if kind == "char":
        lines = [line.astype("<u2").tobytes().decode("utf-16-le") for line in np.atleast_2d(array)]
        return lines[0] if len(lines) == 1 else lines
    return np.squeeze(array)
