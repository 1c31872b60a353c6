"""The native export, which libshmfast loads. docs/embedding.md specifies it."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from shmfast.base.files import PathLike, replacing
from shmfast.engines.backends.cpu import native_sizes
from shmfast.models.model import Model
from shmfast.networks.architecture import Architecture, TFGFormerArchitecture
from shmfast.networks.folding import fold
from shmfast.networks.weights import Network

MAGIC = b"\x89SHMFAST"
_SIZES_IN_VERSION_1 = 6

Records = Mapping[str, bytes]


def export_native(model: Model, path: PathLike) -> None:
    network = model.trainable()
    records = packed(description_records(model)) + packed(weight_records(network))
    with replacing(path) as temporary:
        temporary.write_bytes(sealed(records, format_version(network.architecture)))


def format_version(sizes: Architecture) -> int:
    """The oldest version that can hold the network, so that older libraries load all they can."""
    if isinstance(sizes, TFGFormerArchitecture):
        sizes = replace(sizes, fft_norm="backward")  # the norm is folded into the weights
    return 1 if sizes.format_version == 1 else 2


def description_records(model: Model) -> Records:
    sizes, known, test = model.trainable().architecture, model.metadata, model.self_test
    records = {
        "kind": _strings([sizes.kind]),
        "rate": _numbers("<f8", [known.rate or 0]),
        "self_test.pattern": _numbers("<f4", test.pattern),
        "self_test.indices": _numbers("<u4", test.indices),
        "self_test.expected": _numbers("<f4", test.expected),
    }
    first_version = format_version(sizes) == 1
    if not isinstance(sizes, TFGFormerArchitecture):
        return records if first_version else records | {"classes": _strings(sizes.classes)}
    if known.scaling is None:
        raise ValueError(
            "libshmfast scales its input, and this model does not say how its training data was "
            "scaled; save it with shmfast.save(model, path, scaling=...)"
        )
    numbers = native_sizes(sizes)
    names = {"channels": known.channels, "units": known.units}
    return records | {
        "sizes": _numbers("<i4", numbers[:_SIZES_IN_VERSION_1] if first_version else numbers),
        "scaling.rule": _strings([known.scaling.rule]),
        "scaling.offsets": _numbers("<f8", known.scaling.offsets or [0] * sizes.sensors),
        "scaling.scales": _numbers("<f8", known.scaling.scales or [1] * sizes.sensors),
        **{name: _strings(values) for name, values in names.items() if values},
    }


def weight_records(network: Network) -> Records:
    return {f"weights.{name}": _numbers("<f4", array) for name, array in fold(network).items()}


def packed(records: Records) -> bytes:
    return b"".join(
        struct.pack("<II", len(name), len(data)) + _padded(name.encode()) + _padded(data)
        for name, data in records.items()
    )


def sealed(records: bytes, version: int) -> bytes:
    return struct.pack("<8sIIQ", MAGIC, version, zlib.crc32(records), len(records)) + records


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


def _numbers(dtype: str, values: object) -> bytes:
    return np.asarray(values, dtype).tobytes()


def _strings(values: Iterable[str]) -> bytes:
    return b"".join(value.replace("\0", "\ufffd").encode() + b"\0" for value in values)
