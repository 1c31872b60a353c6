"""Samples, and files of them as other programs write them."""

import io

import h5py
import nptdms
import numpy as np
import pymseed

import shmfast
from shmfast.recordings.contents import Column

DATA = np.random.default_rng(0).standard_normal((200, 3))
START = np.datetime64("2024-03-05T10:00:00.250")
SUFFIXES = ["csv", "npy", "npz", "parquet", "mat", "nc"]


def full_recording():
    data = np.arange(12.0).reshape(6, 2) ** 2 * [1e-9, -1e9] / 7
    data[4, 0] = np.nan
    notes = Column("note", "", ["", "gust", "", "", "a, b", ""])
    filled = np.eye(6, 2, dtype=bool)
    return shmfast.Recording(
        data, 20, ["n\u00f8rth", "=b"], ["m/s\u00b2", "g"], START, filled, [notes], True
    )


def save_v73(path, variables):
    """As MATLAB lays its variables out: transposed, with structs and cells made of references."""

    def put(group, name, value):
        def references(values):
            made = [put(file.require_group("#refs#"), str(next(count)), v).ref for v in values]
            return np.array(made, h5py.ref_dtype)[:, None]

        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for field, inner in value.items():
                put(node, field, inner)
        elif isinstance(value, list) and isinstance(value[0], dict):
            node, kind = group.create_group(name), "struct"
            for field in value[0]:
                node[field] = references([item[field] for item in value])
        elif isinstance(value, list):
            node, kind = group.create_dataset(name, data=references(value)), "cell"
        elif isinstance(value, str):
            codes = np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
            node, kind = group.create_dataset(name, data=codes), "char"
        else:
            node, kind = group.create_dataset(name, data=np.atleast_2d(value).T), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    count = iter(range(10**6))
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with open(path, "r+b") as header:
        header.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def tdms_bytes(*segments):
    stream = io.BytesIO()
    with nptdms.TdmsWriter(stream) as writer:
        for segment in segments:
            writer.write_segment([nptdms.ChannelObject(*channel) for channel in segment])
    return stream.getvalue()


def waveforms(data, group="acc"):
    properties = {"wf_increment": 1 / 30, "wf_start_time": START, "unit_string": "g"}
    return [(group, name, v.copy(), properties) for name, v in zip("xyz", data.T, strict=True)]


def mseed_bytes(version, *traces):
    content = pymseed.MS3TraceList()
    for channel, first, values in traces:
        start = f"{START + np.timedelta64(first * 10, 'ms')}Z"
        source = f"FDSN:XX_PIER__H_N_{channel}"
        content.add_data(source, np.int32(values), "i", 100.0, starttime_str=start)
    return b"".join(content.generate(max_record_length=256, format_version=version))
