from dataclasses import replace

import numpy as np
import obspy
import pytest

import shmfast

from format_helpers import DATA, START, mseed_bytes

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.mark.parametrize("version", [2, 3])
def test_miniseed_with_gaps_and_no_extension(tmp_path, version):
    counts = np.rint(DATA[:, :2] * 1e6)
    traces = ("E", 0, counts[:80, 0]), ("E", 95, counts[95:, 0]), ("Z", 3, counts[3:, 1])
    (tmp_path / "XX.PIER.2024.065").write_bytes(mseed_bytes(version, *traces))
    counts[80:95, 0] = counts[:3, 1] = np.nan
    recording = shmfast.read("XX.PIER.2024.065")
    np.testing.assert_array_equal(recording.data, counts)
    assert recording.channels == ("XX.PIER..HNE", "XX.PIER..HNZ")
    assert (recording.rate, recording.start) == (100, START)


@pytest.mark.parametrize("version", [2, 3])
def test_truncated_miniseed_keeps_its_whole_records(tmp_path, version):
    counts = np.rint(DATA[:, :1] * 1e6)
    (tmp_path / "in.mseed").write_bytes(mseed_bytes(version, ("E", 0, counts[:, 0]))[:600])
    data = shmfast.read("in.mseed").data
    assert 50 < len(data) < 200
    np.testing.assert_array_equal(data, counts[: len(data)])


def test_miniseed_traces_may_overlap_but_not_be_two_sensors(tmp_path):
    counts = np.rint(DATA[:, 0] * 1e6)
    (tmp_path / "in.mseed").write_bytes(mseed_bytes(2, ("E", 0, counts), ("E", 195, counts)))
    np.testing.assert_array_equal(shmfast.read("in.mseed").data[:, 0], [*counts, *counts[5:]])
    (tmp_path / "in.mseed").write_bytes(mseed_bytes(2, ("E", 0, counts), ("E", 0, -counts)))
    with pytest.raises(ValueError, match="200 of them differ"):
        shmfast.read("in.mseed")
    (tmp_path / "in.mseed").write_bytes(mseed_bytes(2, ("E", 0, counts), ("E", 8640000, counts)))
    with pytest.raises(ValueError, match="starts 24 hours after"):
        shmfast.read("in.mseed")


def test_the_rate_picks_among_miniseed_files():
    for name, rate in ("HNE", 100), ("HNZ", 100), ("LKO", 1):
        recording = shmfast.Recording(DATA[:, 0], rate, [f"XX.PIER..{name}"], start=START, utc=True)
        shmfast.write(recording, f"{name}.mseed")
    with pytest.raises(ValueError, match=r"pick by --rate: 100 Hz: HNE.mseed, HNZ.mseed; 1 Hz"):
        shmfast.read(".")
    assert shmfast.read(".", rate=100).channels == ("XX.PIER..HNE", "XX.PIER..HNZ")
    with pytest.raises(ValueError, match="runs at 100 Hz, not 20 Hz"):
        shmfast.read(".", rate=20)
    # The same sensor at another rate is no other sensor to leave out.
    shmfast.write(replace(recording, channels=["XX.PIER..HNE"]), "later.mseed")
    with pytest.raises(ValueError, match=r"later.mseed: it runs at 1 Hz"):
        shmfast.read(".", rate=100)


@pytest.mark.parametrize("kind", [np.int32, np.float32, np.float64])
@pytest.mark.parametrize("rate", [100, 19.2, 0.1])
def test_written_miniseed_is_plain_to_obspy(tmp_path, kind, rate):
    data = (DATA * 1e6).astype(kind).astype(float)
    data[80:95, 0] = data[:3, 1] = data[150:153:2, 2] = np.nan
    names = [f"XX.PIER.00.HN{axis}" for axis in "ENZ"]
    shmfast.write(shmfast.Recording(data, rate, names, start=START, utc=True), "out.mseed")
    assert [path.name for path in tmp_path.iterdir()] == ["out.mseed"]
    stream = obspy.read("out.mseed")
    assert {trace.data.dtype for trace in stream} == {np.dtype(kind)}
    for back in shmfast.read("out.mseed"), shmfast.Recording(stream):
        np.testing.assert_array_equal(back.data, data)
        assert (back.rate, back.start, list(back.channels)) == (rate, START, names)


@pytest.mark.parametrize("start", [None, 2.5, START])
def test_what_miniseed_has_no_room_for_is_kept_beside_it(start):
    data = DATA.copy()
    data[:5] = data[-5:] = data[:, 1] = np.nan
    shmfast.write(shmfast.Recording(data, 20, ["deck east", "b", "c"], "g", start), "out.mseed")
    back = shmfast.read(".")
    np.testing.assert_array_equal(back.data, data)
    assert (back.channels[0], back.units[0], back.start, back.utc) == (
        "deck east",
        "g",
        start,
        False,
    )
    np.testing.assert_array_equal(shmfast.read(".", channels="c").data, data[:, 2:])
    with pytest.raises(ValueError, match="need a rate"):
        shmfast.write(shmfast.Recording(data), "out.mseed")
