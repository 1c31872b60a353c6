import sys
from dataclasses import replace

import numpy as np
import pytest

import shmfast

from format_helpers import (
    DATA,
    SUFFIXES,
    full_recording,
    mseed_bytes,
    save_v73,
    tdms_bytes,
    waveforms,
)

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_an_unknown_format_and_a_missing_package(tmp_path, monkeypatch):
    (tmp_path / "in.bin").write_bytes(bytes(range(256)))
    with pytest.raises(ValueError, match="in a format that shmfast or ObsPy reads"):
        shmfast.read("in.bin")
    (tmp_path / "in.tdms").write_bytes(tdms_bytes(waveforms(DATA)))
    monkeypatch.setitem(sys.modules, "nptdms", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[formats\] extra"):
        shmfast.read("in.tdms")


@pytest.mark.parametrize("suffix", ["npy", "npz", "parquet", "mat", "nc"])
def test_a_truncated_file(tmp_path, suffix):
    path = tmp_path / f"in.{suffix}"
    shmfast.write(shmfast.Recording(DATA), path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(ValueError, match="not a whole"):
        shmfast.read(path)


@pytest.mark.soak
@pytest.mark.parametrize("kind", [*SUFFIXES[:-1], "v73.mat", "tdms", "mseed"])
def test_a_damaged_file_is_read_or_refused_in_one_line(tmp_path, kind):
    path, rng = tmp_path / f"in.{kind}", np.random.default_rng(0)
    if kind in SUFFIXES:
        shmfast.write(replace(full_recording(), filled=None), path)
    elif kind == "v73.mat":
        save_v73(path, {"run": {"acc": DATA[:20], "fs": 5.0, "units": ["g"] * 3}})
    elif kind == "tdms":
        path.write_bytes(tdms_bytes(waveforms(DATA[:5]), waveforms(DATA[5:10])))
    else:
        path.write_bytes(mseed_bytes(2, ("E", 0, DATA[:, 0] * 1e6)))
    whole, messages = np.fromfile(path, np.uint8), []
    for _ in range(1500):
        damaged = whole[: rng.integers(len(whole)) + 1 if rng.random() < 0.2 else None].copy()
        damaged[rng.integers(len(damaged), size=2)] = rng.choice([*whole, *range(256)], 2)
        damaged.tofile(path)
        try:
            shmfast.read(path)
        except ValueError as error:
            messages.append(str(error))
    assert messages
    assert all(message.startswith(str(path)) for message in messages)
