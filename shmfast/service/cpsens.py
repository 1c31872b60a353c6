"""The CP-SENS convention: a channel is a binary .../data topic and a JSON .../metadata topic."""

from __future__ import annotations

import json
import struct
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.base.arguments import checked_rate

Singles = npt.NDArray[np.float32]

# Its own length, the metadata's version, seconds, nanoseconds, and samples since the start.
_HEADER = struct.Struct("<HHQQQ")
_METADATA_VERSION = 2
_NANO = 10**9
_LARGEST = 1 << 63


class Packet(NamedTuple):
    counter: int  # of its first sample
    time: int  # of that sample, in nanoseconds since 1970; 0 if unknown
    samples: Singles

    @property
    def end(self) -> int:
        return self.counter + len(self.samples)


class Description(NamedTuple):
    rate: float
    unit: str
    type: str = "float"


def decode_packet(payload: bytes) -> Packet:
    """Samples that are not finite become NaN. Raises ValueError."""
    if len(payload) < _HEADER.size:
        raise ValueError(f"{len(payload)} bytes are too few for a header")
    length, _, seconds, nanoseconds, counter = _HEADER.unpack_from(payload)
    if not _HEADER.size <= length < len(payload) or (len(payload) - length) % 4:
        raise ValueError(f"{len(payload)} bytes are not a header of {length} and float32 samples")
    if counter >= _LARGEST:
        raise ValueError(f"{counter} is not a possible sample counter")
    samples, time = np.frombuffer(payload, "<f4", offset=length), seconds * _NANO + nanoseconds
    finite = np.where(np.isfinite(samples), samples, np.float32("nan"))
    return Packet(counter, time if time < _LARGEST else 0, finite)


def encode_packet(packet: Packet) -> bytes:
    time = divmod(packet.time, _NANO)
    header = _HEADER.pack(_HEADER.size, _METADATA_VERSION, *time, packet.counter)
    return header + packet.samples.astype("<f4").tobytes()


def time_after(time: int, samples: int, rate: float) -> int:
    """A timestamp moved by some samples. An unknown one stays unknown."""
    return time and max(0, time + round(samples * _NANO / rate))


def decode_metadata(payload: bytes) -> Description:
    """Raises ValueError."""
    try:
        metadata = json.loads(payload)
        rate, data = checked_rate(metadata["Analysis chain"][0]["Sampling"] or 0), metadata["Data"]
        assert rate
        return Description(rate, str(data["Unit"] or ""), str(data.get("Type", "float")))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        raise ValueError(
            'it is not JSON with a rate at ["Analysis chain"][0]["Sampling"] '
            'and a unit at ["Data"]["Unit"]'
        ) from None


def encode_metadata(description: Description, samples: int, output: str) -> bytes:
    """For packets of `samples` samples. `output` is what they hold, such as "raw"."""
    metadata = {
        "Descriptor": {
            "Descriptor length": "uint16",
            "Metadata version": "uint16",
            "Seconds since epoch": "uint64",
            "Nanoseconds": "uint64",
            "Samples from DAQ start": "uint64",
        },
        "Data": {"Type": description.type, "Samples": samples, "Unit": description.unit},
        "Analysis chain": [{"Name": "shmfast", "Output": output, "Sampling": description.rate}],
    }
    return json.dumps(metadata).encode()
