import numpy as np
import pytest

import shmfast
from shmfast.jobs import reading
from shmfast.recordings.formats.read_options import ReadOptions

DATA = np.random.default_rng(0).standard_normal((60, 3))
START = np.datetime64("2024-03-05T23:59:58")


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, rows=slice(None), channels="xyz", start=START, **changes):
    recording = shmfast.Recording(DATA, 10, list("xyz"), "g", start).select(channels).rows(rows)
    vars(recording).update(changes)
    shmfast.write(recording, path)
    return path


@pytest.mark.parametrize("seed", range(10))
def test_tiles_in_any_order_and_format_join_into_the_whole(seed):
    rng = np.random.default_rng(seed)
    start, paths, expected = [START, 100.0][seed % 2], [], DATA.copy()
    for channels in [["xyz"], ["zx", "y"], "xyz"][seed % 3]:
        edges = [0, *sorted(rng.choice(np.arange(4, 58, 3), 3, replace=False)), 60]
        for n in 0, 1, 3:
            suffix = rng.choice(["csv", "npz", "parquet", "mat"])
            overlap = 2 * (n == 1)
            rows = slice(edges[n] - overlap, edges[n + 1])
            paths.append(save(f"{channels}{n}.{suffix}", rows, channels, start))
        expected[edges[2] : edges[3], ["xyz".index(name) for name in channels]] = np.nan
    recording = shmfast.read(rng.permutation(paths), channels=list("xyz"))
    np.testing.assert_array_equal(recording.data, expected)
    assert (recording.start, recording.rate, recording.units) == (start, 10, ("g",) * 3)


def test_files_with_no_times_follow_one_another_in_natural_order():
    for n, part in zip((2, 9, 10), np.split(DATA, 3), strict=True):
        np.save(f"hour{n}.npy", part)
    np.testing.assert_array_equal(shmfast.read(".").data, DATA)


def test_one_channel_files_with_no_names_are_not_guessed_at():
    paths = [save(f"{name}.npy", channels=name) for name in "xy"]
    with pytest.raises(ValueError, match="--join time or --join channels"):
        shmfast.read(paths)
    beside = shmfast.read(paths, join="channels")
    assert (beside.channels, beside.data.tolist()) == (("x", "y"), DATA[:, :2].tolist())
    assert shmfast.read(paths, join="time").data.shape == (120, 1)


def test_sensors_that_share_names_and_a_date_are_named_after_their_files():
    paths = [save("deck.csv", channels="xy"), save("pier.csv", channels="xy", data=-DATA[:, :2])]
    assert shmfast.read(paths).channels == ("deck.x", "deck.y", "pier.x", "pier.y")
    np.testing.assert_array_equal(shmfast.read(paths, channels="pier.*").data, -DATA[:, :2])
    assert len(reading.read_each(paths, ReadOptions())) == 1


def test_a_clocks_drift_neither_drops_nor_invents_samples():
    paths = []
    for n in range(6):
        early = START + np.timedelta64(n * 1000 - n * 70, "ms")
        rows = slice(10 * n, 10 * n + 10)
        shmfast.write(shmfast.Recording(DATA[rows], 10, start=early), f"{n}.npz")
        paths.append(f"{n}.npz")
    np.testing.assert_array_equal(shmfast.read(paths).data, DATA)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"rows": slice(20, 60), "data": -DATA[20:]}, "b.npz overlaps earlier samples, and 30 of"),
        ({"rows": slice(30, 60), "rate": 20}, "several rates.*10 Hz: a.npz; 20 Hz: b.npz"),
        (
            {"rows": slice(30, 60), "units": ["gal"] * 3},
            "b.npz has 'x' in 'gal', but it was in 'g'",
        ),
        ({"rows": slice(30, 60), "utc": True}, "with a zone, and some without"),
        ({"start": START + np.timedelta64(400, "D")}, "b.npz starts 9,600 hours after"),
        ({"rows": slice(0, 30)}, "hold the same samples"),
    ],
)
def test_files_that_do_not_belong_together(second, message):
    with pytest.raises(ValueError, match=message):
        shmfast.read([save("a.npz", slice(30)), save("b.npz", **second)])


def test_a_date_with_two_readings_cannot_order_files(tmp_path):
    for name, second in ("a", 0), ("b", 3):
        lines = (f"01/02/2024 10:00:0{second + n},{n}.5,note {name}\n" for n in range(2))
        (tmp_path / f"{name}.csv").write_text("time,x,remark\n" + "".join(lines))
    with pytest.raises(ValueError, match="--dates dmy or mdy"):
        shmfast.read(".")
    recording = shmfast.read(".", dates="dmy")
    assert recording.other_columns[0].cells.to_pylist() == ["note a"] * 2 + [""] + ["note b"] * 2


def test_a_change_of_the_clock_between_files():
    def save_hour(name, start):
        data = np.resize(DATA[ord(name[0]) % 7 :], (60, 3))
        shmfast.write(shmfast.Recording(data, 1 / 60, start=np.datetime64(start)), name)
        return name

    spring = [save_hour("a.npz", "2024-03-31T01"), save_hour("b.npz", "2024-03-31T03")]
    autumn = [save_hour("c.npz", "2024-10-27T02"), save_hour("d.npz", "2024-10-27T02")]
    for paths in spring, autumn:
        with pytest.raises(ValueError, match=r"the time jumps by an hour.*--timezone"):
            shmfast.read(paths)
    joined = shmfast.read(spring, timezone="Europe/Oslo")
    assert (len(joined.data), joined.start) == (120, np.datetime64("2024-03-31T00"))


def test_unrelated_recordings_stay_apart_for_training():
    np.savez("events.npz", event1=DATA, event2=DATA[:40], other=DATA[:50])
    paths = [save("a.csv", slice(30)), save("b.csv", slice(35, 60))]
    assert [len(r.data) for r in reading.read_each(paths, ReadOptions())] == [30, 25]
    events = reading.iter_each(["events.npz"], ReadOptions(array="event*"))
    assert [len(r.data) for r in events] == [60, 40]
