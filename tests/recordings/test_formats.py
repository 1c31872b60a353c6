import re

import numpy as np
import pytest

import shmfast
from shmfast.recordings.formats.text import rows

CLEAN = "time,north,east\n0.00,0.5,-1.25\n0.05,,2.5\n0.10,0.673,3e-07\n0.15,1.5,4.5\n"
DATA = np.array([[0.5, -1.25], [np.nan, 2.5], [0.673, 3e-7], [1.5, 4.5]])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "in.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return shmfast.read(tmp_path / "in.csv", **options)

    return read


def stamped(pattern):
    return re.sub(r"(?m)^0\.(\d\d)", pattern, CLEAN)


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",,", ",NaN,").replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "titles": "Tower, level 8\nRate,20\nExported today,,\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "comments": "# " + CLEAN + "# end\n",
    "units": CLEAN.replace("east\n", "east\ns,m/s\u00b2,m/s\u00b2\n").encode("latin-1"),
    "upper case": CLEAN.replace("time", "TIME (s)"),
    "markers": CLEAN.replace(",,", ",#N/A,"),
    "infinity": CLEAN.replace(",,", ",-inf,"),
    "milliseconds": re.sub(r"(?m)^0\.(\d\d)", r"\g<1>0", CLEAN).replace("time", "time_ms"),
    "iso": stamped(r"2024-03-05T10:00:00.\1Z"),
    "day first": stamped(r"25/03/2024 10:00:00.\1"),
    "month name": stamped(r"5 Mar 2024 10:00:00.\1 PM"),
    "date and time": stamped(r"05.03.2024,10:00:00.\1").replace("time", "date,time"),
    "split time": stamped(r"2024,3,5,10,0,0.\1").replace("time", "Year,Month,Day,Hour,Min,Sec"),
    "split time of day": stamped(r"10,0,7,\g<1>0").replace("time", "hh,mm,ss,ms"),
    "split time, reversed": stamped(r"0.\1,0,10").replace("time", "second,minute,hour"),
    "unicode minus": CLEAN.replace("-1.25", "\u22121.25"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "repeated header": CLEAN.replace("0.10,", "time,north,east\n0.10,"),
    "long preamble": "".join(f"Setting {n}:,{n}.5\n" for n in range(60)) + "\n" + CLEAN,
    "empty comments": CLEAN.replace("\n", ",\n").replace("east,", "east,Comment"),
    "other units": CLEAN.replace("east\n", "east\n,kN,\u00b0C\n"),
    "weekday": stamped(r"Tue 5 Mar 2024 10:00:00.\1"),
    "offset": stamped(r"2024-03-05 10:00:00.\1+01:00"),
    "milliseconds after a colon": stamped(r"2024/03/05_10:00:00:\g<1>0"),
    "time of day": stamped(r"10:00:00.\1"),
    "savetxt": "# " + CLEAN.replace(",,", ",nan,").replace(",", " "),
    "spaces and dates": stamped(r"2024-03-05 10:00:00.\1").replace(",,", ",nan,").replace(",", " "),
    "spaces and a unit": CLEAN.replace(",,", ",nan,").replace(",", " ").replace("time", "time [s]"),
    "no marks in the date": stamped(r"20240305100000.\1"),
    "durations": stamped(r"0 days 00:00:00.\1"),
    "footer": CLEAN + "\nSamples: 4\nStopped by the operator\n",
    "notes": CLEAN.replace("\n", ",fine\n").replace("east,fine", "east,status"),
}


@pytest.mark.parametrize("text", VARIANTS.values(), ids=VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_result(read, tmp_path, text):
    recording = read(text)
    shmfast.write(recording, tmp_path / "out.csv")
    for result in recording, shmfast.read(tmp_path / "out.csv"):
        np.testing.assert_array_equal(result.data, DATA)
        assert (result.channels, result.rate) == (("north", "east"), 20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        ("a,b\n", "no table of numbers"),
        (CLEAN.replace("0.5,", "oops,"), "line 2: 'oops'"),
        (CLEAN.replace("0.673", "oops"), "line 4: 'oops' is not a number"),
        (CLEAN.replace(",", ";").replace("0.673", "0,673"), "line 4: '0,673'.*decimal mark"),
        (CLEAN.replace(",0.673", ""), "line 4 has 2 cells"),
        (CLEAN.replace("0.673", "0,673"), "line 4 has 4 cells"),
        (CLEAN.replace("0.15", "0.05"), "line 5: the time runs backwards"),
        (CLEAN.replace("0.15", "0.10"), "line 5: the time repeats"),
        (CLEAN.replace("0.15", "1e12"), "line 5: the time has skipped"),
        (
            CLEAN.replace("east", "north,east")
            .replace("time,", "")
            .replace("north,north", "t,east"),
            "named 'east'",
        ),
        ("1,5\n2,25\n3,5\n", "two channels or a decimal comma"),
        ("a;b\n1,234;987\n2,345;1,002\n", "thousands"),
        ("a,b\n(0.5),(1.5)\n0.5,1.5\n0.25,2.5\n", r"line 2: '\(0.5\)' is not a number"),
        ("a,b\n1.5,2.5\n" + "0.5,ERR\n" * 9, "line 3: 'ERR' is not a number.*--missing"),
        ("roof x roof y\n0.5 1.5\n2.5 3.5\n", "more words than its 2 columns"),
        (stamped(r"59:58.\1"), "'59:58.00' cannot be read as a time.*--rate"),
        ("0.5," * 99 + "1.5\n", "--axis 1"),
        ("a\n1.5\n\n2.5\n", "line 3 is blank"),
        ("101,205\n0.5,0.25\n0.75,1.5\n", "a sample or the channels' numbers"),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"in\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        stamped(r"01/02/2024 10:00:00.\1"),
        *(VARIANTS[name] for name in ("iso", "date and time", "time of day", "decimal commas")),
    ],
)
def test_skipped_rows_become_lost_samples(read, tmp_path, text):
    shmfast.write(read(re.sub(r".*0[.,]673.*\n", "", text)), tmp_path / "out.csv")
    recording = shmfast.read(tmp_path / "out.csv")
    np.testing.assert_array_equal(recording.data, np.where([[0], [0], [1], [0]], np.nan, DATA))
    assert (recording.rate, recording.start) == (20, read(text).start)


def test_rounded_times_give_the_true_rate(read):
    recording = read("t,a\n" + "".join(f"{n / 256:.3f},{(-1) ** n}.5\n" for n in range(2561)))
    assert (len(recording.data), recording.rate) == (2561, 256)


def test_without_a_clock_a_row_of_empty_cells_is_lost(read):
    np.testing.assert_array_equal(
        read("a,b\n1.5,2\n,\n\n3,4\n,\n").data, [[1.5, 2], [np.nan] * 2, [3, 4]]
    )


def test_a_row_cut_short_at_the_end_loses_its_last_number(read):
    np.testing.assert_array_equal(read("a,b,c\n1,2,3\n4,5,6\n7,8.1").data[-1], [7, np.nan, np.nan])


def test_tables_without_names(read):
    assert read("0.5,1\n-2,3.5\n").channels is None
    assert read("0,1\n0.5,1.5\n-2.5,3.5\n").channels == ("0", "1")
    ramp = read("".join(f"{n / 10},{(-1) ** n}.5\n" for n in range(20)))
    assert (ramp.data.shape, ramp.rate) == ((20, 1), 10)


def test_rate_and_channels(read):
    np.testing.assert_array_equal(read(CLEAN, channels=["East"]).data, DATA[:, 1:])
    with pytest.raises(ValueError, match="runs at 20 Hz, not 100 Hz"):
        read(CLEAN, rate=100)
    with pytest.raises(ValueError, match="no channel 'up', only north, east"):
        read(CLEAN, channels=["up"])


def timed(times, name="time"):
    return f"{name},a\n" + "".join(f"{time},{(-1) ** n}.5\n" for n, time in enumerate(times))


@pytest.mark.parametrize("rate", [60, 400, 512])
def test_rounded_times_skip_no_rows(read, rate):
    recording = read(timed(f"{n / rate:.3f}" for n in range(3000)))
    assert (len(recording.data), recording.rate) == (3000, rate)


def test_times_that_fit_two_rates_are_settled_by_the_user(read):
    text = timed(f"{n / 800:.3f}" for n in range(801))
    with pytest.raises(ValueError, match="fit 800 Hz, rounded, or 1000 Hz with rows skipped"):
        read(text)
    assert [len(read(text, rate=rate).data) for rate in (800, 1000)] == [801, 1001]


def test_times_in_whole_seconds_need_the_true_rate(read):
    text = timed(f"2024-03-05 10:00:{n // 20:02d}" for n in range(7, 200))
    assert len(read(text, rate=20).data) == 193
    for rate in None, 25:
        with pytest.raises(ValueError, match="line 3: the time repeats"):
            read(text, rate=rate)


@pytest.mark.parametrize("seed", range(8))
def test_a_jittering_clock_skips_only_the_rows_that_are_gone(read, seed):
    rng = np.random.default_rng(seed)
    kept = np.flatnonzero((rng.random(2000) > 0.05 * (seed % 4)) & (np.arange(2000) // 100 != 7))
    jitter = rng.uniform(-1, 1, len(kept)) * [0.1, 0.3][seed // 4]
    recording = read(timed(((kept + jitter) / 100 + 5).round(6)))
    np.testing.assert_array_equal(np.flatnonzero(~np.isnan(recording.data)), kept - kept[0])
    assert recording.rate == 100


def night(date, *hours):
    return timed(f"{date} {hour:02d}:{minute:02d}" for hour in hours for minute in range(60))


@pytest.mark.parametrize(
    ("date", "hours", "start"),
    [
        ("31.03.2024", (1, 3), "2024-03-31T00"),
        ("2024-10-27", (1, 2, 2, 3), "2024-10-26T23"),
        ("2024-10-27", (2, 2), "2024-10-27T00"),
    ],
)
def test_a_change_of_the_clock_needs_its_zone(read, tmp_path, date, hours, start):
    with pytest.raises(ValueError, match=r"line (62|122): .*exactly an hour at night.*--timezone"):
        read(night(date, *hours))
    recording = read(night(date, *hours), timezone="Europe/Oslo")
    shmfast.write(recording, tmp_path / "out.csv")
    for result in recording, shmfast.read(tmp_path / "out.csv"):
        assert (len(result.data), np.isnan(result.data).sum()) == (60 * len(hours), 0)
        assert (result.start, result.utc) == (np.datetime64(start), True)


def test_a_zone_settles_only_what_it_can(read):
    def start(*hours):
        return read(night("2024-10-27", *hours), timezone="Europe/Oslo").start

    assert [start(1, 2), start(2, 3)] == list(np.array(["2024-10-26T23", "2024-10-27T01"], "M8[h]"))
    for hours in (2,), (1, 2, 3):
        with pytest.raises(ValueError, match=r"comes twice in Europe/Oslo.*--timezone \+01:00"):
            start(*hours)
    with pytest.raises(ValueError, match="line 62: clocks in Europe/Oslo skip this time"):
        read(night("2024-03-31", 1, 2), timezone="Europe/Oslo")
    with pytest.raises(ValueError, match="'Oslo' is not a time zone"):
        read(CLEAN, timezone="Oslo")
    fixed = read(night("2024-03-31", 1, 3), timezone="-03:30")
    assert (fixed.start, np.isnan(fixed.data).sum()) == (np.datetime64("2024-03-31T04:30"), 60)
    assert np.isnan(read(night("2024-03-31", 11, 13)).data).sum() == 60


def test_times_with_their_own_zone(read):
    zoned = read(timed(["2024-10-27T02:59:59+02:00", "2024-10-27T02:00:00+01:00"]))
    assert (zoned.rate, zoned.start, zoned.utc) == (1, np.datetime64("2024-10-27T00:59:59"), True)


@pytest.mark.parametrize(
    ("names", "before", "after"),
    [
        ("YY,MM,DD,hh,mm,ss", "24,2,29,23,59", "24,3,1,0,0"),
        ("day,month,year,hour,minute,second", "29,2,2024,23,59", "1,3,2024,0,0"),
        ("date,hour,minute,second", "2024-02-29,23,59", "2024-03-01,0,0"),
    ],
)
def test_a_time_split_over_columns_crosses_midnight(read, names, before, after):
    times = [f"{before},59", f"{before},59.5", f"{after},0", f"{after},1"]
    recording = read(timed(times, names))
    np.testing.assert_array_equal(recording.data.T, [[1.5, -1.5, 1.5, np.nan, -1.5]])
    assert (recording.rate, recording.start) == (2, np.datetime64("2024-02-29T23:59:59"))
    with pytest.raises(ValueError, match="line 6: has no valid"):
        read(timed([*times, f"{after},"], names))


def test_channels_named_like_the_parts_of_a_time_stay_channels(read):
    assert read("H,M,S\n0.5,-1,2\n0.25,3,1\n").channels == ("H", "M", "S")


def test_a_date_with_two_readings_is_not_guessed(read):
    text = stamped(r"01/02/2024 10:00:00.\1")
    starts = [read(text, dates=order).start for order in (None, "dmy", "mdy")]
    assert starts == [None, np.datetime64("2024-02-01T10"), np.datetime64("2024-01-02T10")]


@pytest.mark.parametrize("days", [45356, 739316], ids=["spreadsheet", "MATLAB"])
def test_a_serial_date_gives_a_dated_start(read, days):
    recording = read(timed(f"{days + (36000 + n / 20) / 86400:.10f}" for n in range(200)))
    assert (recording.rate, recording.start) == (20, np.datetime64("2024-03-05T10:00"))


@pytest.mark.parametrize(("tick", "rate"), [(20000, 50), (100, 100)], ids=["DOT", "MTi"])
def test_xsens_counters_overflow_and_are_not_channels(read, tick, rate):
    lines = (
        f"{(65530 + n) % 2**16},{(n - 9) * tick % 2**32},{n % 3}.5\n" for n in range(20) if n != 12
    )
    recording = read("sep=,\nTag:,S\n\nPacketCounter,SampleTimeFine,Acc_X\n" + "".join(lines))
    assert (recording.channels, recording.rate) == (("Acc_X",), rate)
    assert np.flatnonzero(np.isnan(recording.data)).tolist() == [12]


def test_a_counter_with_an_unknown_name_is_not_a_channel(read):
    recording = read("t,Zaehler,a\n" + "".join(f"{n / 10},{n + 7},{n % 3}.5\n" for n in range(20)))
    assert recording.channels == ("a",)


def test_a_t_further_along_is_a_time_only_if_it_rises_like_one(read):
    timed, warm = (
        "".join(f"{n % 3}.5,{t(n)}\n" for n in range(20)) for t in (lambda n: n / 4, np.sin)
    )
    assert (read("a,T\n" + timed).rate, read("a,T\n" + warm).channels) == (4, ("a", "T"))


def test_a_file_that_opens_with_a_long_blackout(read):
    recording = read("a,b\n" + "nan,nan\n" * 600 + "0.5,1\n")
    assert (recording.channels, recording.data.shape) == (("a", "b"), (601, 2))


def test_toa5(read):
    recording = read(
        '"TOA5","Pier","CR6","77","CR6.Std.12","CPU:pier.CR6","901","Fast"\n'
        '"TIMESTAMP","RECORD","V","Acc(1)"\n"TS","RN","Volts","m/s^2"\n"","","Smp","Smp"\n'
        '"2024-03-05 10:00:00",1,12.5,0.25\n"2024-03-05 10:00:00.1",2,12.4,"NAN"\n'
        '"2024-03-05 10:00:00.3",3,12.6,-7999\n',
        missing=-7999,
    )
    assert (recording.channels, recording.units) == (("V", "Acc(1)"), ("Volts", "m/s^2"))
    assert (recording.rate, recording.start) == (10, np.datetime64("2024-03-05T10:00"))
    expected = [[12.5, 12.4, np.nan, 12.6], [0.25, np.nan, np.nan, np.nan]]
    np.testing.assert_array_equal(recording.data.T, expected)


def lvm_segment(second, body, names="X_Value|deck|pier|Comment", periods="0,25|0,25"):
    return (
        f"Channels|2||\nDate|2024/03/05|2024/03/05|\nTime|10:00:0{second}|10:00:0{second}|\n"
        f"Y_Unit_Label|g|N|\nX0|0,0E+0|0,0E+0|\nDelta_X|{periods}|\n***End_of_Header***|||\n"
        f"{names}\n{body}|\n"
    )


@pytest.mark.parametrize(
    ("segments", "options", "expected"),
    [
        (lvm_segment("0,5", "|1,5|2|a note\n|3|-4,5\n"), {}, [[1.5, 2], [3, -4.5]]),
        (
            lvm_segment("0,5", "0|1|2\n0,25|3|4\n0,75|5|6\n"),
            {},
            [[1, 2], [3, 4], [np.nan] * 2, [5, 6]],
        ),
        (
            lvm_segment("0,5", "|1|2\n|3|4\n") + lvm_segment("1,25", "|5|6\n"),
            {},
            [[1, 2], [3, 4], [np.nan] * 2, [5, 6]],
        ),
        (
            lvm_segment("0,5", "|1|2\n|3|4\n|5|\n|7|\n", periods="0,125|0,25"),
            {"rate": 4},
            [[2], [4]],
        ),
    ],
    ids=["no time column", "time column", "two segments", "two rates"],
)
@pytest.mark.parametrize(("separator", "quote"), [("\t", ""), ("\t", '"'), (";", ""), (",", '"')])
def test_labview_text(read, segments, options, expected, separator, quote):
    top = "LabVIEW Measurement|\nSeparator|Tab\nDecimal_Separator|,\n***End_of_Header***|\n|\n"
    text = re.sub(r"[^|\n]+", rf"{quote}\g<0>{quote}", top + segments)
    recording = read(text.replace("|", separator).replace("\n", "\r\n"), **options)
    np.testing.assert_array_equal(recording.data, expected)
    assert (recording.channels[-1], recording.units[-1], recording.rate) == ("pier", "N", 4)
    assert recording.start == np.datetime64("2024-03-05T10:00:00.5")


@pytest.mark.parametrize("mark", [",", "\t"])
def test_labview_text_with_commas(read, mark):
    top = f"LabVIEW Measurement|\nSeparator{mark}Comma\n***End_of_Header***|\n|\n"
    segment = lvm_segment("0,5", "|1,5|2\n|3|-4,5\n").replace(",", ".")
    recording = read((top + segment).replace("|", ","))
    assert (recording.data.tolist(), recording.rate) == ([[1.5, 2], [3, -4.5]], 4)


@pytest.mark.parametrize(
    ("line", "rate"),
    [("Sample rate: 200 Hz", 200), ("# fs = 1.6 kHz", 1600), ("Sampling Frequency (Hz),50", 50)],
)
def test_a_rate_above_the_table(read, line, rate):
    text = f"{line}\n\na,b\n0.5,1.5\n2.5,-1\n0.25,3\n"
    assert (read(text).rate, read(text, rate=7).rate) == (rate, 7)


@pytest.mark.parametrize(
    "cell", ["NaN", "inf", "-Infinity", "", "#DIV/0!", "-9999", "-9999.000", "9.99e37", "OVER"]
)
def test_gap_markers_are_lost_samples(read, cell):
    recording = read(CLEAN.replace(",,", f",{cell},"), missing=[-9999, "9.99e37", "over"])
    np.testing.assert_array_equal(recording.data, DATA)


def test_gap_markers_in_arrays(tmp_path):
    np.save(tmp_path / "in.npy", np.array([[-999.9, 1], [np.inf, -999.8]], np.float32))
    lost = np.isnan(shmfast.read(tmp_path / "in.npy", missing=-999.9).data)
    assert lost.tolist() == [[True, False], [True, False]]
    masked = shmfast.Recording(np.ma.masked_equal([[1, -9999], [3, 4]], -9999))
    np.testing.assert_array_equal(masked.data, [[1, np.nan], [3, 4]])


@pytest.mark.parametrize("seed", range(12))
def test_blocks_read_alike_by_arrow_and_row_by_row(read, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    separator, decimal = [(",", "."), (";", ","), ("\t", "."), ("  ", ".")][seed % 4]
    data = rng.standard_normal((900, 3)) * 10.0 ** rng.integers(-9, 9, 3)
    data[rng.random(data.shape) < 0.05] = np.nan
    lines = [
        separator.join([f"{n / 8}", *map(repr, row.tolist()), "fine"]).replace(".", decimal) + "\n"
        for n, row in enumerate(data)
    ]
    for n in sorted(rng.integers(1, 900, seed // 2), reverse=True):
        lines.insert(n, ["\n", "# restarted\n"][n % 2])
    text = separator.join("tabc") + separator + "state\n" + "".join(lines)
    monkeypatch.setattr(rows, "_BLOCK_CHARACTERS", 3000)
    np.testing.assert_array_equal(read(text).data, data)
    last = text.count("\n") + 1
    with pytest.raises(ValueError, match=f"line {last}: the time runs backwards"):
        read(text + lines[0])
    monkeypatch.setattr(rows, "_regular_block", lambda *_: None)
    np.testing.assert_array_equal(read(text).data, data)


def test_a_decimal_mark_cannot_change_far_into_a_file(read):
    with pytest.raises(
        ValueError, match=r"line 702: '0.673' is not a number with the decimal mark"
    ):
        read("a;b\n" + "0,5;1,25\n" * 700 + "0.673;1,5\n")


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    shmfast.write(shmfast.Recording(DATA, channels=["=SUM(A1)", "+X"]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("'=SUM(A1),'+X\n")
    assert shmfast.read(tmp_path / "out.csv").channels == ("=SUM(A1)", "+X")


def test_notes_stay_text_and_keep_their_rows(read, tmp_path):
    text = 't,a,note\n0,0.5,=1+1\n1,1.5,"two\nlines, and ""more"""\n3,2.5,\n4,0.5,ok\n'
    shmfast.write(read(text), tmp_path / "out.csv")
    expected = (
        't,note,a\n0,\'=1+1,0.5\n1,"two\nlines, and ""more""",1.5\n2,,nan\n3,,2.5\n4,ok,0.5\n'
    )
    assert (tmp_path / "out.csv").read_text() == expected
