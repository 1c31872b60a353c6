"""Text that is not a plain table of one sample to a row."""

import re

import numpy as np
import pytest

import shmfast
from shmfast.recordings.contents import same_unit

from helpers import DATA as STORED
from helpers import EXAMPLES

DATA = np.random.default_rng(0).standard_normal((40, 3)).round(3)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "in.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return shmfast.read(tmp_path / "in.txt", **options)

    return read


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def sample(name):
    return (STORED / "files" / name).read_bytes().decode("latin-1")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_micro_is_never_milli(read, encoding):
    recording = read(
        ("St\u00fctze,b,c\n\u00b5g,m/s\u00b2,\u00b0C\n" + lines(DATA)).encode(encoding)
    )
    assert (recording.channels[0], recording.units) == (
        "St\u00fctze",
        ("\u00b5g", "m/s\u00b2", "\u00b0C"),
    )
    fits = [same_unit(one, "mg") for one in ("\u00b5g", "\ufffdg", "MG")]
    assert (fits, same_unit("\u00b5g", "ug")) == ([False, False, True], True)


def test_a_character_may_straddle_the_end_of_what_shows_the_encoding(read):
    for padding in range(3):
        text = " " * padding + "a,b\n\u00b5g,g\n" + ("0.5,1.5\n# " + "\u20ac" * 1000 + "\n") * 30
        assert read(text).units[0] == "\u00b5g"


@pytest.mark.parametrize("width", [5, 8])
@pytest.mark.parametrize(
    ("top", "count", "is_smooth"),
    [("", 400, True), ("Record 7\n400 points\n", 400, False), ("A\nB\nC\n", 403, False)],
    ids=["by its waveform", "by its count", "by its last line"],
)
def test_a_wrapped_channel_is_refused(read, width, top, count, is_smooth):
    noise = np.random.default_rng(1).standard_normal(count)
    values = (np.sin(np.arange(count) / 4) + 0.02 * noise if is_smooth else noise).round(4)
    text = top + lines((values[n : n + width] for n in range(0, count, width)), "  ")
    with pytest.raises(ValueError, match=f"one channel wrapped over {width} columns"):
        read(text)
    assert read(text, axis=0).data.shape[1] == width


def test_real_channels_are_not_taken_for_a_wrapped_one(read):
    building = np.load(EXAMPLES / "palisaden_truth.npy")
    shared = np.sin(np.arange(300))[:, None] + 0.05 * np.resize(DATA, (300, 6))
    for data in building[:300], building[:12, :4], building[:300, 1:4], shared:
        assert read(lines(data, " ")).data.shape == data.shape


def long_rows(lag=0.0, names=("S1", "S2", "S3")):
    return [(round(n / 20 + c * lag, 5), names[c], DATA[n, c]) for n in range(40) for c in range(3)]


LONG = {
    "together": "time,sensor,value\n" + lines(long_rows()),
    "polled evenly": "time,sensor,value\n" + lines(long_rows(1 / 60)),
    "sensor by sensor": "time,sensor,value\n" + lines(sorted(long_rows(), key=lambda r: r[1])),
    "another word": "Zeit,Aufnehmer,Wert\n" + lines(long_rows(0.002)),
    "no header": lines(long_rows(0.002)),
    "numbered": "time,node_id,value\n" + lines(long_rows(1 / 60, (1, 2, 3))),
    "numbered, another word": "time,Kanal,value\n" + lines(long_rows(0.002, (1, 2, 3))),
    "no times": "sensor,value\n" + lines(row[1:] for row in long_rows()),
    "dated": "name;time;value\n"
    + lines(((s, f"2024-03-05 10:00:{t:06.3f}", v) for t, s, v in long_rows(0.002)), ";"),
}


@pytest.mark.parametrize("text", LONG.values(), ids=LONG)
def test_a_long_table_gives_a_channel_for_each_sensor(read, text):
    recording = read(text)
    np.testing.assert_array_equal(recording.data, DATA)
    assert [name[-1] for name in recording.channels] == ["1", "2", "3"]
    assert recording.rate == (None if text == LONG["no times"] else 20)


def test_a_long_table_with_lost_rows_two_values_and_units(read):
    rows = [(t, s, v, -v, "g") for t, s, v in long_rows(0.002)]
    del rows[31], rows[2]
    recording = read("time,sensor,x,y,unit\n" + lines(rows))
    assert (recording.channels[:3], recording.units[0]) == (("S1.x", "S1.y", "S2.x"), "g")
    expected = DATA.copy()
    expected[10, 1] = expected[0, 2] = np.nan
    np.testing.assert_array_equal(recording.data[:, ::2], expected)


@pytest.mark.parametrize("name", ["status", "name", "sensor"])
def test_labels_that_are_no_sensors_leave_a_table_as_it_is(read, name):
    flicker = np.random.default_rng(2).integers(2, size=40)
    labels = {"status": np.array(["ok", "warn"])[flicker], "sensor": flicker}
    column = labels.get(name, ["run a"] * 20 + ["run b"] * 20)
    recording = read(
        f"time,{name},a\n" + lines(zip(np.arange(40) / 20, column, DATA[:, 0], strict=True))
    )
    np.testing.assert_array_equal(recording.data[:, -1], DATA[:, 0])


@pytest.mark.parametrize("count", [9, 20, 200])
@pytest.mark.parametrize("seed", range(5))
def test_uneven_times_are_not_forced_onto_a_grid(read, count, seed):
    times = np.cumsum(0.3 + np.random.default_rng(seed).exponential(0.8, count)).round(6)
    with pytest.raises(ValueError, match="not evenly spaced"):
        read("time,a\n" + lines(zip(times, np.resize(DATA, count), strict=True)))


def test_times_with_few_digits(read):
    rows = [(f"{n / 256:.4e}", 0.5) for n in range(25000, 27000)]
    recording = read("time,a\n" + lines(rows), rate=256)
    assert (len(recording.data), read("time,a\n" + lines(rows)).rate) == (2000, 256)
    with pytest.raises(ValueError, match="the time repeats"):
        read("time,a\n" + lines(rows[:1000] + rows[1010:]))


def test_a_small_file_cannot_skip_a_day(read):
    rows = [(n / 100 + 86400 * (n >= 500), 0.5) for n in range(1000)]
    with pytest.raises(ValueError, match=r"line 502: the time has skipped over 500,000 rows"):
        read("time,a\n" + lines(rows))


@pytest.mark.parametrize("separator", [",", ";", " ", "\t"])
def test_named_channels_as_rows(read, tmp_path, separator):
    rows = [["time", *np.arange(40) / 20], *([n, *DATA[:, c]] for c, n in enumerate("abc"))]
    with pytest.raises(ValueError, match="--axis 1"):
        read(lines(rows[1:], separator))
    recording = read("Tower\n" + lines(rows, separator), axis=1)
    shmfast.write(recording, tmp_path / "out.csv")
    for result in recording, shmfast.read(tmp_path / "out.csv", axis=1):
        np.testing.assert_array_equal(result.data, DATA)
        assert (result.channels, result.rate) == (("a", "b", "c"), 20)


def test_the_header_row_can_be_given(read):
    body = lines(np.c_[np.arange(40) / 20, DATA])
    text = "Log\n" * 600 + "t,101,205,207\nunit,g,g,kN\ngain,1.5,2.5,1\nplace,N,E,W\n" + body
    recording = read(text, header_row=601)
    np.testing.assert_array_equal(recording.data, DATA)
    assert (recording.channels, recording.units) == (("101", "205", "207"), ("g", "g", "kN"))
    assert read("1,2\n0.5,1.5\n2.5,-1.5\n", header_row=0).data.shape == (3, 2)
    with pytest.raises(ValueError, match="line 3: 'oops'"):
        read("t,a,b,c\n,g,g,g\n" + body.replace(str(DATA[0, 0]), "oops"), header_row=1)
    with pytest.raises(ValueError, match="line 9999 is empty"):
        read(text, header_row=9999)


@pytest.mark.parametrize("name", ["catman.txt", "sensorconnect.csv", "lvm_x_multi.lvm"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_export_that_was_saved_again(read, name, encoding):
    again = re.sub("[\t]" if "\t" in sample(name) else ",", ";", sample(name))
    recording, clean = (
        read(("Tower\n" + again).encode(encoding)),
        shmfast.read(STORED / "files" / name),
    )
    np.testing.assert_array_equal(recording.data, clean.data)
    assert (recording.channels, recording.start) == (clean.channels, clean.start)


def catman(names, periods, rows):
    settings = [names, ["s", *"g" * (len(names) - 1)], [f"dt ={period} ms" for period in periods]]
    top = f"HBM_CATMAN_DATAFILE_40\n\nCHANNELS: {len(names)}\nSEPARATOR: 9\nMAXLINES: 40\n\n"
    return top + lines(settings, "\t") + "\n" + lines(rows, "\t")


def test_catman_times_that_are_rounded_skipped_or_of_two_rates(read):
    names = ["Time  1 - default sample rate", "a", "b"]
    rounded = [(f"{n / 300:.2f}", *DATA[n, :2]) for n in range(40)]
    recording = read(catman(names, ["3,333"] * 3, rounded) + "***\n")
    assert (recording.rate, recording.data.tolist()) == (300, DATA[:, :2].tolist())
    paused = [(n / 20 + (n > 9), *DATA[n, :2]) for n in range(40)]
    assert np.isnan(read(catman(names, [50] * 3, paused)).data).sum() == 40
    mixed = catman(names, [50, 50, 200], [(n / 20, 0.5, 1.5 if n < 10 else "") for n in range(40)])
    assert [read(mixed, rate=rate).data.shape for rate in (20, 5)] == [(40, 1), (10, 1)]


def test_sensorconnect_flags_units_and_rates(read):
    text = sample("sensorconnect.csv").replace("0.5176,1", "0.0,0")
    text = text.replace("SampleRate", "SampleRate,UnitSymbol").replace("10Hz", "10Hz,g")
    recording = read(text)
    assert (np.argwhere(np.isnan(recording.data)).tolist(), recording.units) == (
        [[1, 0]],
        ("g", "g"),
    )
    slow = re.sub(r"(?m)^(.*\.[1-9]0+,.*,)[^,]+,1$", r"\1,", text).replace(
        "ay,Timeseries,10", "ay,T,1"
    )
    assert [read(slow, rate=rate).data.shape for rate in (10, 1)] == [(24, 1), (3, 1)]


def test_lvm_says_what_its_x_is(read):
    text = sample("lvm_x_multi.lvm")
    in_ms = read(text.replace("X_Dimension", "X_Unit_Label\tms\t\tms\nX_Dimension"))
    assert in_ms.rate == 100_000
    with pytest.raises(ValueError, match="'deck' runs along Frequency"):
        read(text.replace("\tTime\t", "\tFrequency\t"))
    with pytest.raises(ValueError, match="'hz', which is no unit of time"):
        read(text.replace("X_Dimension", "X_Unit_Label\tHz\t\tHz\nX_Dimension"))


def test_lvm_channels_that_start_later_or_are_unused(read):
    text = sample("lvm_channel_starts.lvm")
    by_x0 = text.replace("10:20:30.1", "10:20:30").replace("0.0E+0\t0.0E+0", "0.0E+0\t1.0E-1")
    np.testing.assert_array_equal(read(by_x0).data, read(text).data)
    unused = re.sub(r"(?m)^(\t\S+\t)\S+", r"\1", text).replace("Samples\t20\t20", "Samples\t20\t0")
    assert read(unused).channels == ("deck",)


def test_strong_motion_files_that_are_old_crowded_or_cut(read):
    top = "PEER\nYard\nACCELERATION TIME HISTORY IN UNITS OF G\n    5   .0050   NPTS, DT\n"
    recording = read(top + " .1E-01-.2E-01-.3D+00\n .4E+00 .5")
    assert (recording.rate, recording.data[:, 0].tolist()) == (200, [0.01, -0.02, -0.3, 0.4, 0.5])
    np.testing.assert_array_equal(read(top + " .1 .2 .3").data[:, 0], [0.1, 0.2, *[np.nan] * 3])
    with pytest.raises(ValueError, match="states 5 samples, and it has 6"):
        read(top + " .1" * 6)
    one = sample("wrapped_csmip.v2").replace("  0.422100  0.485800", "-123.45678123.456789")
    both = read(one + one.replace("Chan  1", "Chan  2"))
    assert (both.channels, both.data[:2, 1].tolist()) == (
        ("chan 1", "chan 2"),
        [-123.45678, 123.456789],
    )


def test_components_of_unequal_length_are_not_put_end_to_end(tmp_path):
    for name, count in ("H1", 3), ("H2", 4):
        text = f"PEER\nYard\nIN UNITS OF G\nNPTS= {count}, DT= .01 SEC\n" + " .5" * count
        (tmp_path / f"{name}.AT2").write_text(text)
    with pytest.raises(ValueError, match="--join channels"):
        shmfast.read(tmp_path)
    assert shmfast.read(tmp_path, join="channels").channels == ("H1", "H2")
