"""The native export, which libshmfast loads. docs/native-export.md specifies it."""

from __future__ import annotations

import base64
import struct
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from shmfast.base.files import PathLike, replacing
from shmfast.engines.backends.cpu import native_sizes
from shmfast.models.linear.model import LinearModel
from shmfast.models.linear.solver import parts_of_q
from shmfast.models.metadata import Metadata
from shmfast.models.model import Model
from shmfast.networks.architecture import Architecture, TFGFormerArchitecture
from shmfast.networks.folding import fold
from shmfast.networks.weights import Network

MAGIC = b"\x89SHMFAST"
LINEAR_VERSION = 3
_SIZES_IN_VERSION_1 = 6
_LARGEST = 128 << 20

Records = Mapping[str, bytes]


def export_native(model: Model | LinearModel, path: PathLike) -> None:
    if isinstance(model, LinearModel):
        records, version = packed(linear_records(model)), LINEAR_VERSION
    else:
        network = model.trainable()
        records = packed(description_records(model)) + packed(weight_records(network))
        version = format_version(network.architecture)
    if len(records) > _LARGEST:
        raise ValueError(f"this model takes {len(records) >> 20} MiB, and libshmfast loads 128")
    with replacing(path) as temporary:
        temporary.write_bytes(sealed(records, version))


def format_version(sizes: Architecture) -> int:
    """The oldest version that can hold the network, so that older libraries load all they can."""
    if isinstance(sizes, TFGFormerArchitecture):
        sizes = replace(sizes, fft_norm="backward")  # the norm is folded into the weights
    return 1 if sizes.format_version == 1 else 2


def description_records(model: Model) -> Records:
    sizes, known = model.trainable().architecture, model.metadata
    records = _common_records(model)
    first_version = format_version(sizes) == 1
    if not isinstance(sizes, TFGFormerArchitecture):
        return records if first_version else records | {"classes": _strings(sizes.classes)}
    if known.scaling is None:
        raise ValueError(
            "libshmfast scales its input, and this model does not say how its training data was "
            "scaled; save it with shmfast.save(model, path, scaling=...)"
        )
    numbers = native_sizes(sizes)
    return {
        **records,
        "sizes": _numbers("<i4", numbers[:_SIZES_IN_VERSION_1] if first_version else numbers),
        "scaling.rule": _strings([known.scaling.rule]),
        "scaling.offsets": _numbers("<f8", known.scaling.offsets or [0] * sizes.sensors),
        "scaling.scales": _numbers("<f8", known.scaling.scales or [1] * sizes.sensors),
        **_structure_records(known),
    }


def linear_records(model: LinearModel) -> Records:
    sizes = [(own.order, own.spacing, own.longest_gap, factor) for own, factor in model.levels]
    records = _common_records(model) | {"levels": _numbers("<i4", sizes)}
    for n, (own, _) in enumerate(model.levels):
        arrays = own.usual._asdict()
        if own.order:
            parts = parts_of_q(own.whitening, int(np.count_nonzero(own.scales)))
            arrays |= dict(zip(("stencil", "head", "tail"), parts, strict=True))
        records |= {f"level.{n}.{name}": _numbers("<f8", array) for name, array in arrays.items()}
    return records | _structure_records(model.metadata)


def _common_records(model: Model | LinearModel) -> dict[str, bytes]:
    test = model.self_test
    return {
        "kind": _strings([model.kind]),
        "rate": _numbers("<f8", [model.metadata.rate or 0]),
        "self_test.pattern": _numbers("<f4", test.pattern),
        "self_test.indices": _numbers("<u4", test.indices),
        "self_test.expected": _numbers("<f4", test.expected),
    }


def _structure_records(known: Metadata) -> dict[str, bytes]:
    """These need no version, since a library passes over records that it does not know."""
    names = {"channels": known.channels, "units": known.units}
    records = {name: _strings(values) for name, values in names.items() if values}
    if not (spectra := known.spectra):
        return records
    return records | {
        "spectra.step": _numbers("<i4", [spectra.step]),
        "spectra.bins": _numbers("<i4", spectra.bins),
        "spectra.scales": _numbers("<f8", spectra.scales),
        "spectra.wander": _numbers("<f8", spectra.wander),
        "spectra.matrices": b"".join(map(base64.b64decode, spectra.description()["matrices"])),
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
