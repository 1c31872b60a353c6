import re

import numpy as np
import pytest

import shmfast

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
        (CLEAN.encode("utf-16"), "UTF-8"),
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
        ("a\n1.5\n\n2.5\n", "line 3 is blank"),
        ("101,205\n0.5,0.25\n0.75,1.5\n", "a sample or the channels' numbers"),
    ],
)
def test_a_bad_or_ambiguous_file_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=rf"in\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("text", [CLEAN, VARIANTS["iso"], VARIANTS["date and time"]])
def test_skipped_rows_become_lost_samples(read, tmp_path, text):
    shmfast.write(read(re.sub(r".*0\.673.*\n", "", text)), tmp_path / "out.csv")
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


@pytest.mark.parametrize("name", ["out.csv", "out.NPY"])
def test_written_numbers_read_back_exactly(tmp_path, name):
    data = np.random.default_rng(0).standard_normal((5000, 3)) * [1, 1e-9, 1e9]
    data[7] = np.nan
    shmfast.write(shmfast.Recording(data), tmp_path / name)
    np.testing.assert_array_equal(shmfast.read(tmp_path / name).data, data)


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    shmfast.write(shmfast.Recording(DATA, channels=["=SUM(A1)", "+X"]), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("'=SUM(A1),'+X\n")
    assert shmfast.read(tmp_path / "out.csv").channels == ("=SUM(A1)", "+X")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 3, 4)), r"\(samples, channels\)"),
        (np.zeros((0, 3)), r"\(samples, channels\)"),
        (np.zeros((4, 2), complex), "real numbers"),
        (np.array([{}]), "not a whole .npy file of numbers"),
    ],
)
def test_an_array_that_is_no_recording(tmp_path, array, message):
    np.save(tmp_path / "in.npy", array)
    with pytest.raises(ValueError, match=message):
        shmfast.read(tmp_path / "in.npy")


def test_a_truncated_array(tmp_path):
    np.save(tmp_path / "in.npy", DATA)
    (tmp_path / "in.npy").write_bytes((tmp_path / "in.npy").read_bytes()[:-8])
    with pytest.raises(ValueError, match="not a whole"):
        shmfast.read(tmp_path / "in.npy")
