"""The CP-SENS convention: a channel is a binary .../data topic and a JSON .../metadata topic."""

from __future__ import annotations

import json
import struct
from typing import Any, NamedTuple

import numpy as np

from shmfast.base.arguments import checked_rate
from shmfast.recordings.samples import Samples

NANO = 10**9
TYPES: dict[str, np.dtype] = {"float": np.dtype(np.float32), "double": np.dtype(np.float64)}
VARYING = -1  # the metadata's packet length, where the packets have no single one

# Its own length, the metadata's version, seconds, nanoseconds, and samples since the start.
_HEADERS = {order: struct.Struct(f"{order}HHQQQ") for order in "<>"}
_HEADER_BYTES = _HEADERS["<"].size
_METADATA_VERSION = 2
_LARGEST = 1 << 63
_DESCRIPTOR = {
    "Descriptor length": "uint16",
    "Metadata version": "uint16",
    "Seconds since epoch": "uint64",
    "Nanoseconds": "uint64",
    "Samples from DAQ start": "uint64",
}


class Packet(NamedTuple):
    counter: int  # of its first sample
    time: int  # of that sample, in nanoseconds since 1970; 0 if unknown
    samples: Samples


class RawPacket(NamedTuple):
    """A packet whose samples are still bytes, since only the metadata gives their type."""

    counter: int
    time: int
    byte_order: str
    body: bytes

    def read(self, type_name: str) -> Packet:
        """Samples that are not finite become NaN. Raises ValueError."""
        dtype = TYPES[type_name]
        if len(self.body) % dtype.itemsize:
            raise ValueError(f"{len(self.body)} bytes are not a whole number of {type_name}s")
        samples = np.frombuffer(self.body, self.byte_order + dtype.char)
        finite = np.where(np.isfinite(samples), samples, dtype.type("nan"))
        return Packet(self.counter, self.time, finite)


class Description(NamedTuple):
    """A channel's metadata."""

    rate: float
    unit: str
    type: str = "float"
    fields: dict[str, Any] | None = None  # all that the sensor sent


def decode_header(payload: bytes) -> RawPacket:
    """Raises ValueError."""
    if len(payload) < _HEADER_BYTES:
        raise ValueError(f"{len(payload)} bytes are too few for a header")
    # The sender's byte order is the one in which the version is the smaller number.
    order = ">" if (payload[2], payload[0]) < (payload[3], payload[1]) else "<"
    length, _, seconds, nanoseconds, counter = _HEADERS[order].unpack_from(payload)
    if not _HEADER_BYTES <= length < len(payload) or (len(payload) - length) % 4:
        raise ValueError(f"{len(payload)} bytes are not a header of {length} and whole samples")
    if counter >= _LARGEST:
        raise ValueError(f"{counter} is not a possible sample counter")
    time = seconds * NANO + nanoseconds
    return RawPacket(counter, time if time < _LARGEST else 0, order, payload[length:])


def decode_packet(payload: bytes, type_name: str = "float") -> Packet:
    return decode_header(payload).read(type_name)


def encode_packet(packet: Packet) -> bytes:
    """Little-endian, with the samples in their own type."""
    time, samples = divmod(packet.time, NANO), packet.samples
    header = _HEADERS["<"].pack(_HEADER_BYTES, _METADATA_VERSION, *time, packet.counter)
    return header + samples.astype("<" + samples.dtype.char, copy=False).tobytes()


def time_after(time: int, samples: float, rate: float) -> int:
    """A timestamp moved by some samples. An unknown one stays unknown."""
    return time and max(0, time + round(samples * NANO / rate))


def decode_metadata(payload: bytes) -> Description:
    """Raises ValueError."""
    try:
        fields = json.loads(payload)
        # A step that decimates states the new rate, so the last one counts.
        rates = [step["Sampling"] for step in fields["Analysis chain"] if "Sampling" in step]
        rate, data = checked_rate(rates[-1] or 0), fields["Data"]
        assert rate
        type_name = str(data.get("Type") or "").lower()
        type_name = {"float32": "float", "float64": "double"}.get(type_name, type_name)
        return Description(rate, str(data.get("Unit") or ""), type_name, fields)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError(
            'it is not JSON with ["Data"], and a rate at ["Analysis chain"][-1]["Sampling"]'
        ) from None


def encode_metadata(description: Description, output: str) -> bytes:
    """The sensor's own fields, with one more step, `output`, in their chain."""
    fields = description.fields or {"Data": {}, "Analysis chain": []}
    data = {"Type": description.type, "Samples": VARYING, "Unit": description.unit}
    step = {"Name": "shmfast", "Output": output, "Sampling": description.rate}
    changed = {
        "Descriptor": _DESCRIPTOR,
        "Data": fields["Data"] | data,
        "Analysis chain": [*fields["Analysis chain"], step],
    }
    return json.dumps(fields | changed).encode()


def type_name_of(dtype: np.dtype) -> str:
    return "double" if dtype.itemsize == 8 else "float"
