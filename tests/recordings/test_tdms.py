import numpy as np
import pytest

import shmfast

from format_helpers import DATA, START, tdms_bytes, waveforms

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def test_tdms(tmp_path):
    slow = ("weather", "x", np.ones(7), {"wf_increment": 1.0})
    (tmp_path / "in.tdms").write_bytes(
        tdms_bytes([*waveforms(DATA[:50]), slow], waveforms(DATA[50:]))
    )
    with pytest.raises(ValueError, match=r"several rates.*30 Hz: acc/x, y, z; 1 Hz: weather/x"):
        shmfast.read("in.tdms")
    recording = shmfast.read("in.tdms", rate=30)
    np.testing.assert_array_equal(recording.data, DATA)
    assert (recording.start, recording.units, recording.utc) == (START, ("g",) * 3, True)


def test_tdms_with_a_channel_of_times(tmp_path):
    times = START.astype("M8[us]") + np.array([0, 1, 3, 4]) * 250_000
    (tmp_path / "in.tdms").write_bytes(tdms_bytes([("g", "Time", times), ("g", "a", np.ones(4))]))
    recording = shmfast.read("in.tdms")
    assert (recording.rate, recording.start, len(recording.data)) == (4, START, 5)


def stamped_segments(*milliseconds):
    """Segments of 20 samples at 100 Hz, each of which states a start."""
    starts = (START + np.timedelta64(after, "ms") for after in milliseconds)
    return tdms_bytes(
        *([("g", "a", np.ones(20), {"wf_increment": 0.01, "wf_start_time": t})] for t in starts)
    )


@pytest.mark.parametrize(
    ("milliseconds", "lost"),
    [
        ((0, 0, 0), []),
        ((0, 200, 400), []),
        ((0, 200, 430), range(40, 43)),
        ((0, 215, 395, 610, 1810), range(80, 181)),
    ],
    ids=["restated", "exact", "a pause", "jitter and a pause"],
)
def test_tdms_segments_with_their_own_starts(tmp_path, milliseconds, lost):
    (tmp_path / "in.tdms").write_bytes(stamped_segments(*milliseconds))
    recording = shmfast.read("in.tdms")
    assert (recording.start, np.nansum(recording.data)) == (START, 20 * len(milliseconds))
    np.testing.assert_array_equal(np.flatnonzero(np.isnan(recording.data)), lost)


def test_tdms_that_cannot_be_read_truly(tmp_path):
    (tmp_path / "in.tdms").write_bytes(stamped_segments(0, 200, 100))
    with pytest.raises(ValueError, match="runs backwards"):
        shmfast.read("in.tdms")

    def scaled(kind):
        scale = {"Scale_Type": kind, "Linear_Slope": 2.0, "Linear_Y_Intercept": 1.0}
        return "g", kind, np.ones(4), {f"NI_Scale[0]_{key}": v for key, v in scale.items()}

    (tmp_path / "in.tdms").write_bytes(tdms_bytes([scaled("Linear"), scaled("Reciprocal")]))
    with pytest.raises(ValueError, match="'Reciprocal' holds raw counts"):
        shmfast.read("in.tdms")
    assert shmfast.read("in.tdms", channels="Linear").data.tolist() == [[3]] * 4


@pytest.mark.parametrize("values_cut", [0.5, 1, 60, 100, 170, 299])
def test_the_tail_of_a_truncated_tdms_file_is_lost_not_zero(tmp_path, capfd, values_cut):
    whole = tdms_bytes(waveforms(DATA[:100]), waveforms(DATA[100:]))
    (tmp_path / "in.tdms").write_bytes(whole[: -int(8 * values_cut)])
    tail = DATA[100:].T.copy()
    tail.ravel()[-int(np.ceil(values_cut)) :] = np.nan
    np.testing.assert_array_equal(shmfast.read("in.tdms").data, np.r_[DATA[:100], tail.T])
    assert capfd.readouterr().err == ""
