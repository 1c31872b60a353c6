"""What shmfast writes, in each format, reads back as it was."""

from functools import partial

import numpy as np
import pytest
from scipy.io import loadmat

import shmfast

from format_helpers import DATA, SUFFIXES, full_recording
from helpers import DATA as STORED

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def assert_is_full(recording, suffix):
    expected = full_recording()
    np.testing.assert_array_equal(recording.data, expected.data)
    np.testing.assert_array_equal(recording.filled, expected.filled)
    if suffix != "npy":
        for field in "rate", "channels", "units", "start", "utc":
            assert getattr(recording, field) == getattr(expected, field)
    if suffix not in ("npy", "mseed"):
        assert list(map(str, recording.other_columns[-1].cells)) == expected.other_columns[0].cells


@pytest.mark.parametrize("first", SUFFIXES)
@pytest.mark.parametrize("second", SUFFIXES)
def test_what_is_written_reads_back_whole(first, second):
    shmfast.write(full_recording(), f"one.{first}")
    shmfast.write(shmfast.read(f"one.{first}"), f"two.{second.upper()}")
    assert_is_full(shmfast.read(f"two.{second.upper()}"), "npy" if first == "npy" else second)


@pytest.mark.parametrize("suffix", ["csv", "npz", "parquet", "mat", "nc", "mseed"])
def test_a_file_that_a_release_wrote_still_opens(suffix):
    assert_is_full(shmfast.read(STORED / f"recording_v1.{suffix}"), suffix)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("shape", [(2, 3), (50, 1), (3, 3), (40000, 2)])
def test_plain_samples_read_back_exactly(suffix, shape):
    data = np.random.default_rng(1).standard_normal(shape).astype(np.float32)
    shmfast.write(shmfast.Recording(data, filled=data > 0), f"out.{suffix}")
    back = shmfast.read(f"out.{suffix}")
    np.testing.assert_array_equal(back.data, data)
    np.testing.assert_array_equal(back.filled, data > 0)
    assert (back.channels, back.rate) == (None, None)


@pytest.mark.parametrize("suffix", ["csv", "npy"])
def test_a_mask_never_outlives_its_file(tmp_path, suffix):
    shmfast.write(full_recording(), f"out.{suffix}")
    assert shmfast.read(sorted(tmp_path.iterdir())).data.shape == (6, 2)
    mask = tmp_path / f"out.filled-mask.{suffix}"
    kept = mask.read_bytes()
    shmfast.write(shmfast.Recording(DATA), f"out.{suffix}")
    assert shmfast.read(f"out.{suffix}").filled is None
    mask.write_bytes(kept)
    with pytest.raises(ValueError, match="no longer has this file's shape"):
        shmfast.read(f"out.{suffix}")


def test_a_failed_write_changes_nothing(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    shmfast.write(shmfast.Recording(DATA), "out.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("shmfast.recordings.formats.text.delimited.write_mask", full_disk)
    with pytest.raises(OSError, match="No space"):
        shmfast.write(full_recording(), "out.csv")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("suffix", ["csv", "npy", "npz", "mat"])
def test_channels_that_came_as_rows_go_out_as_rows(suffix):
    np.save("in.npy", np.where(np.eye(3, 200), np.nan, DATA.T))
    fixed = shmfast.repair(shmfast.read("in.npy", axis=1))
    shmfast.write(fixed, f"out.{suffix}")
    load = {"csv": partial(np.loadtxt, delimiter=","), "mat": loadmat}.get(suffix, np.load)
    plain = load(f"out.{suffix}")
    np.testing.assert_array_equal(
        plain["data"] if suffix in ("npz", "mat") else plain, fixed.data.T
    )
    back = shmfast.read(f"out.{suffix}", axis=1 if suffix in ("csv", "npy") else None)
    np.testing.assert_array_equal(back.data, fixed.data)
    np.testing.assert_array_equal(back.filled, np.eye(200, 3))


def test_a_recording_that_is_large_enough_for_threads():
    data = np.arange(2_200_000, dtype=np.float32).reshape(-1, 11)
    infinite = data.copy()
    infinite[15000, 3] = np.inf  # in the second thread's block
    shmfast.write(shmfast.Recording(infinite), "out.parquet")
    data[15000, 3] = np.nan
    for recording in shmfast.Recording(infinite), shmfast.read("out.parquet"):
        np.testing.assert_array_equal(recording.data, data)
