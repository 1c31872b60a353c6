import bz2
import gzip
import io
import lzma
import sys
import zipfile
from dataclasses import replace
from functools import partial

import h5py
import nptdms
import numpy as np
import obspy
import pyarrow as pa
import pyarrow.parquet as pq
import pymseed
import pytest
from scipy.io import loadmat, savemat

import shmfast
from shmfast.recordings.contents import Column

from helpers import DATA as STORED

DATA = np.random.default_rng(0).standard_normal((200, 3))
START = np.datetime64("2024-03-05T10:00:00.250")
SUFFIXES = ["csv", "npy", "npz", "parquet", "mat", "nc"]


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def full_recording():
    data = np.arange(12.0).reshape(6, 2) ** 2 * [1e-9, -1e9] / 7
    data[4, 0] = np.nan
    notes = Column("note", "", ["", "gust", "", "", "a, b", ""])
    filled = np.eye(6, 2, dtype=bool)
    return shmfast.Recording(
        data, 20, ["n\u00f8rth", "=b"], ["m/s\u00b2", "g"], START, filled, [notes], True
    )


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


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 3, 4)), r"\(samples, channels\)"),
        (np.zeros((0, 3)), r"\(samples, channels\)"),
        (np.zeros((4, 2), complex), "real numbers"),
        (np.array([{}]), "not a whole .npy file of numbers"),
        (DATA.T, "--axis 1 if it holds 3 channels"),
    ],
)
def test_an_array_that_is_no_recording(array, message):
    np.save("in.npy", array)
    with pytest.raises(ValueError, match=message):
        shmfast.read("in.npy")


def test_arrays_by_axis_and_by_field():
    np.save("wide.npy", DATA.T.astype(">f8"))
    np.testing.assert_array_equal(shmfast.read("wide.npy", axis=1).data, DATA)
    np.save("fields.npy", np.rec.fromarrays([np.arange(200) / 50, *DATA.T], names="t,x,y,z"))
    recording = shmfast.read("fields.npy")
    assert (recording.rate, recording.channels) == (50, ("x", "y", "z"))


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


def save_v5(path, variables):
    def converted(value):
        if isinstance(value, dict):
            return {field: converted(inner) for field, inner in value.items()}
        if isinstance(value, list) and isinstance(value[0], dict):
            rows = [tuple(converted(item).values()) for item in value]
            return np.array(rows, [(field, object) for field in value[0]])
        return np.array(value, object) if isinstance(value, list) else value

    savemat(path, converted(variables))


def save_h5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


def save_npz(path, variables):
    with open(path, "wb") as file:
        np.savez(file, **variables)


@pytest.mark.parametrize(
    ("save", "name"),
    [(save_v5, "in.mat"), (save_v73, "in.mat"), (save_npz, "in.npz"), (save_h5, "in.h5")],
)
class TestNamedArrays:
    @pytest.mark.parametrize(
        ("variables", "rate", "channels"),
        [
            ({"acc": DATA}, None, None),
            ({"acc": DATA, "Fs": 50.0, "gains": np.ones(3)}, 50, None),
            ({"acc": DATA, "dt": 0.02}, 50, None),
            ({"Time": DATA, "t": np.arange(200) / 50}, 50, None),
            ({"acc": DATA.T, "t": np.arange(200) / 50}, 50, None),
            ({"acc": DATA.T, "channels": ["a", "bb", "c"]}, None, ("a", "bb", "c")),
            (dict(zip("xyz", DATA.T, strict=True), time=np.arange(200) / 50), 50, ("x", "y", "z")),
        ],
    )
    def test_every_version_loads_alike(self, save, name, variables, rate, channels):
        save(name, variables)
        recording = shmfast.read(name)
        np.testing.assert_array_equal(recording.data, DATA)
        assert (recording.rate, recording.channels) == (rate, channels)

    def test_several_arrays_are_named(self, save, name):
        save(name, {"first": DATA, "second": DATA[:150] * 2})
        with pytest.raises(ValueError, match=r"--array: first \(200 x 3\), second \(150 x 3\)"):
            shmfast.read(name)
        with pytest.raises(ValueError, match="no array 'third', only first"):
            shmfast.read(name, array="third")
        np.testing.assert_array_equal(shmfast.read(name, array="second").data, DATA[:150] * 2)


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_ntnu_layout(save):
    def sensor(name, rate, components, unit, data):
        return {
            "sensor_name": name,
            "samplerate": rate,
            "component_names": components,
            "component_units": [unit] * len(components),
            "data": data,
        }

    sensors = [
        sensor("H1E", 200.0, ["x", "y"], "m/s^2", DATA[:, :2]),
        sensor("A1", 32.0, ["U"], "m/s", DATA[:32, :1]),
        sensor("H2W", 200.0, ["z"], "m/s^2", DATA[:, 2:]),
    ]
    save("in.mat", {"recording": {"name": "HB141M", "duration": 1.0, "sensor": sensors}})
    with pytest.raises(ValueError, match=r"200 Hz: H1E.x, H1E.y, H2W.z; 32 Hz: A1.U"):
        shmfast.read("in.mat")
    for options in {"rate": 200}, {"channels": "h*"}:
        recording = shmfast.read("in.mat", **options)
        np.testing.assert_array_equal(recording.data, DATA)
        assert (recording.rate, recording.units) == (200, ("m/s^2",) * 3)


def test_ipc_shm_layout():
    for hour in 0, 2:
        savemat(f"2012-01-01 0{hour}-VIB.mat", {"data": np.full((72000, 2), hour, np.float32)})
    recording = shmfast.read(".")
    assert (recording.rate, recording.start) == (20, np.datetime64("2012-01-01"))
    np.testing.assert_array_equal(recording.data[::72000, 0], [0, np.nan, 2])


def test_objects_in_an_npz_are_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.savez("in.npz", acc=DATA, meta=np.array(Trap()))
    np.testing.assert_array_equal(shmfast.read("in.npz").data, DATA)
    assert not (tmp_path / "sprung").exists()


def test_another_programs_parquet():
    stamps = START.astype("M8[ms]") + np.array([0, 10, 30, 40])
    table = {
        "when": pa.array(stamps, pa.timestamp("ms", "Europe/Oslo")),
        "a": pa.array([0.5, None, 1.5, 2], pa.float32()),
        "b": [7, 8, None, 3],
        "state": ["ok", None, "ok", "ok"],
        "nested": [[1], [], [2], [3]],
    }
    pq.write_table(pa.table(table), "in.parquet", row_group_size=3)
    recording = shmfast.read("in.parquet")
    expected = [[0.5, np.nan, np.nan, 1.5, 2], [7, 8, np.nan, np.nan, 3]]
    np.testing.assert_array_equal(recording.data.T, expected)
    assert (recording.rate, recording.start, recording.utc) == (100, START, True)


def test_parquet_that_another_program_has_cut():
    shmfast.write(full_recording(), "out.parquet")
    table = pq.read_table("out.parquet")
    assert table.schema.field("time").type == pa.timestamp("us", "UTC")
    pq.write_table(table[2:], "cut.parquet")
    recording = shmfast.read("cut.parquet")
    assert (recording.start, recording.units) == (START + 100, full_recording().units)
    np.testing.assert_array_equal(recording.filled, full_recording().filled[2:])


def tdms_bytes(*segments):
    stream = io.BytesIO()
    with nptdms.TdmsWriter(stream) as writer:
        for segment in segments:
            writer.write_segment([nptdms.ChannelObject(*channel) for channel in segment])
    return stream.getvalue()


def waveforms(data, group="acc"):
    properties = {"wf_increment": 1 / 30, "wf_start_time": START, "unit_string": "g"}
    return [(group, name, v.copy(), properties) for name, v in zip("xyz", data.T, strict=True)]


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


def mseed_bytes(version, *traces):
    content = pymseed.MS3TraceList()
    for channel, first, values in traces:
        start = f"{START + np.timedelta64(first * 10, 'ms')}Z"
        source = f"FDSN:XX_PIER__H_N_{channel}"
        content.add_data(source, np.int32(values), "i", 100.0, starttime_str=start)
    return b"".join(content.generate(max_record_length=256, format_version=version))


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


def test_integers_that_floats_would_change_are_refused():
    counts = np.array([2**53 + 1, 5, 7])
    np.savez("in.npz", a=counts, b=np.ones(3))
    pq.write_table(pa.table({"a": [*counts, None]}), "in.parquet")
    for read, given in (
        (shmfast.Recording, -counts),
        (shmfast.read, "in.npz"),
        (shmfast.read, "in.parquet"),
    ):
        with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
            read(given)
    assert shmfast.Recording(counts - 1).data[0, 0] == 2**53


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_file(tmp_path, suffix, packer):
    packed = packer.compress(b"t;a\n0;1,5\n1;2,5\n")
    (tmp_path / f"in.csv.{suffix}").write_bytes(packed)
    assert shmfast.read(f"in.csv.{suffix}").data.tolist() == [[1.5], [2.5]]
    (tmp_path / f"in.csv.{suffix}").write_bytes(packed[:-9])
    with pytest.raises(ValueError, match=f"not a whole .{suffix} file"):
        shmfast.read(f"in.csv.{suffix}")


def test_a_zip_files_recordings_are_joined():
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("day/2.csv", "t,a\n3,2.5\n4,3.5\n")
        archive.writestr("day/1.csv", "t,a\n0,0.5\n1,1.5\n")
        archive.writestr("__MACOSX/day/._1.csv", "\0\5")
        archive.writestr("README.txt", "Two hours.")
    np.testing.assert_array_equal(shmfast.read("in.zip").data[:, 0], [0.5, 1.5, np.nan, 2.5, 3.5])
    with zipfile.ZipFile("in.zip", "a") as archive:
        archive.writestr("day/3.csv", "t,a\n5,0.5\n6,oops\n")
    with pytest.raises(ValueError, match=r"^in.zip/day/3.csv: line 3: 'oops'"):
        shmfast.read("in.zip")


def test_what_is_packed_is_known_by_its_content(tmp_path):
    table = "t,a\n" + "".join(f"{n},{n % 3}.5\n" for n in range(30))
    with zipfile.ZipFile("inner.zip", "w") as archive:
        archive.writestr("run.001", table)
        archive.writestr("setup.ini", "[logger]\nname = pier\n")
    with zipfile.ZipFile("outer.dat", "w") as archive:
        archive.write("inner.zip")
    (tmp_path / "packed.csv").write_bytes(gzip.compress(table.encode()))
    for name in "inner.zip", "outer.dat", "packed.csv":
        assert shmfast.read(name).data.shape == (30, 1)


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


def test_a_recording_that_is_large_enough_for_threads():
    data = np.arange(2_200_000, dtype=np.float32).reshape(-1, 11)
    infinite = data.copy()
    infinite[15000, 3] = np.inf  # in the second thread's block
    shmfast.write(shmfast.Recording(infinite), "out.parquet")
    data[15000, 3] = np.nan
    for recording in shmfast.Recording(infinite), shmfast.read("out.parquet"):
        np.testing.assert_array_equal(recording.data, data)
