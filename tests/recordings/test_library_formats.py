"""Workbooks, HDF5, NetCDF, WAV, UFF and ObsPy's formats, as other programs write them."""

import gzip
import pickle
import sys
import wave
from datetime import datetime, timedelta
from pathlib import Path

import h5py
import numpy as np
import obspy
import openpyxl
import pytest
import xarray as xr

import shmfast

from helpers import DATA as STORED

DATA = np.random.default_rng(0).standard_normal((700, 2)).round(4)
START = np.datetime64("2024-03-05T10:00:00")


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_book(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("in.xlsx")


@pytest.mark.parametrize("note", ["gust", 'a "gust",\nand rain'])
def test_a_workbook_with_dates_blanks_errors_and_notes(note):
    first = datetime(2024, 3, 4, 23, 59, 25)
    rows = [[first + timedelta(seconds=n / 20), *row, None] for n, row in enumerate(DATA.tolist())]
    rows += [[datetime(2024, 3, 5), 1, 2, None]]
    rows[5][1], rows[650][2], rows[651][1], rows[660][3] = None, "#N/A", None, note
    save_book(about=[["Tower"], ["Level", 8]], run=[[], ["Tower"], ["time", 1, 2, "note"], *rows])
    recording = shmfast.read("in.xlsx")
    expected = np.r_[DATA, [[1, 2]]]
    expected[5, 0] = expected[650, 1] = expected[651, 0] = np.nan
    np.testing.assert_array_equal(recording.data, expected)
    assert (recording.channels, recording.rate, recording.start) == (("1", "2"), 20, first)


def test_a_workbook_with_several_tables():
    save_book(june=DATA[:20].tolist(), july=[[], *DATA[:9].tolist(), [0.5, "oops"], [1, 2]])
    with pytest.raises(ValueError, match="pick with --array: june, july"):
        shmfast.read("in.xlsx")
    np.testing.assert_array_equal(shmfast.read("in.xlsx", array="june").data, DATA[:20])
    with pytest.raises(ValueError, match="row 11: 'oops'"):
        shmfast.read("in.xlsx", array="july")


def test_hdf5_with_groups_and_attributes():
    with h5py.File("in.h5", "w") as file:
        file.attrs["start_time"] = "2024-03-05T10:00:00Z"
        for name, values, unit in zip("xy", DATA.T, ("g", "mg"), strict=True):
            file[f"deck/{name}"] = values
            file[f"deck/{name}"].attrs.update(units=unit, sampling_rate=50, gains=np.ones(700))
        file["pier/counts"] = np.array([[2, -999]] * 300, np.int16)
        file["pier/counts"].attrs.update(_FillValue=-999, scale_factor=0.5)
        file["log/table"] = np.rec.fromarrays([np.arange(700) / 10, *DATA.T], names="time,a,b")
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/data")
    with pytest.raises(ValueError, match=r"--array: deck.x \(700\)"):
        shmfast.read("in.h5")
    deck, log = (shmfast.read("in.h5", array=name) for name in ("/deck/*", "log/*"))
    np.testing.assert_array_equal([deck.data, log.data], [DATA, DATA])
    assert (deck.units, deck.rate, deck.start, deck.utc, log.rate) == (
        ("g", "mg"),
        50,
        START,
        True,
        10,
    )
    np.testing.assert_array_equal(shmfast.read("in.h5", array="counts").data[0], [1, np.nan])


@pytest.mark.parametrize(
    "options", [{"engine": "scipy"}, {"engine": "h5netcdf"}, {"engine": "h5netcdf", "group": "g"}]
)
def test_netcdf_by_the_cf_conventions(options):
    counts, unwritten = np.int16([[2, -99, 6], [8, 10, 12]]), [1.5, 9.969209968386869e36, 2.5]
    packing = {"units": "g", "scale_factor": 0.5, "_FillValue": np.int16(-99)}
    xr.Dataset(
        {
            "acc": (("sensor", "t"), counts, packing),
            "wind": ("t", unwritten),
            "height": ("sensor", [1, 2]),
        },
        {
            "t": ("t", [0, 0.5, 1.5], {"units": "seconds since 2024-03-05 11:00 +01:00"}),
            "sensor": ["a", "b"],
        },
    ).to_netcdf("in.nc", **options)
    Path("in.gz").write_bytes(gzip.compress(Path("in.nc").read_bytes()))
    for recording in (
        shmfast.read(name, channels=["*acc*", "*wind"]) for name in ("in.nc", "in.gz")
    ):
        expected = [[1, np.nan, np.nan, 3], [4, 5, np.nan, 6], [1.5, np.nan, np.nan, 2.5]]
        np.testing.assert_array_equal(recording.data.T, expected)
        assert [name.removeprefix("g.") for name in recording.channels] == [
            "acc.a",
            "acc.b",
            "wind",
        ]
        assert (recording.units[0], recording.rate, recording.start, recording.utc) == (
            "g",
            2,
            START,
            True,
        )


def test_written_netcdf_keeps_awkward_names_and_a_local_time():
    names = ("deck/east", "time")
    shmfast.write(shmfast.Recording(DATA, 1 / 3, names, start=START, filled=DATA > 0), "out.nc")
    back = shmfast.read("out.nc")
    np.testing.assert_array_equal([back.data, back.filled], [DATA, DATA > 0])
    assert (back.channels, back.rate, back.start, back.utc) == (names, 1 / 3, START, False)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_wav_in_counts(size):
    counts = np.array([[2 ** (8 * size - 1) - 1, -(2 ** (8 * size - 1))], [1, -1]], "<i4")
    with wave.open("in.wav", "wb") as file:
        file.setparams((2, size, 500, 0, "NONE", ""))
        file.writeframes(counts.view(np.uint8).reshape(-1, 4)[:, :size].tobytes())
    np.testing.assert_array_equal(shmfast.read("in.wav").data, counts)


@pytest.mark.parametrize("name", ["uff58_ascii.uff", "uff58_binary.uff"])
def test_uff_from_windows_untitled_cut_or_of_spectra(name):
    def read(content):
        Path("in.dat").write_bytes(content)
        return shmfast.read("in.dat")

    whole = (STORED / "files" / name).read_bytes()
    recording = read(whole.replace(b"m/s2", b"m/s\xb2").replace(b"point2", b"point1"))
    np.testing.assert_array_equal(recording.data, read(whole).data)
    assert (recording.channels, recording.units[0]) == (("1:+Z", "2:+Z"), "m/s\u00b2")
    with pytest.raises(ValueError, match="cut short"):
        read(whole[:-100])
    with pytest.raises(ValueError, match="no time history"):
        read(whole.replace(b"\n    1         0", b"\n    4         0"))


@pytest.mark.parametrize("kind", ["SAC", "GSE2", "SLIST", "TSPAIR"])
def test_what_obspy_reads(kind, monkeypatch):
    counts = np.int32(DATA[:, 0] * 1e4)
    header = {"station": "PIER", "channel": "HNZ", "sampling_rate": 50, "starttime": str(START)}
    obspy.Trace(counts, header).write("trace[1]", kind)
    recording = shmfast.read("trace[1]")
    np.testing.assert_array_equal(recording.data[:, 0], counts)
    assert (recording.channels, recording.rate, recording.start) == ((".PIER..HNZ",), 50, START)
    monkeypatch.setitem(sys.modules, "obspy", None)
    with pytest.raises(ModuleNotFoundError, match=r"\[obspy\] extra"):
        shmfast.read("trace[1]")


def test_a_pickled_stream_is_never_loaded():
    Path("in.sac").write_bytes(pickle.dumps(obspy.Stream([obspy.Trace(DATA[:, 0])]), 2))
    with pytest.raises(ValueError, match="it is a pickle"):
        shmfast.read("in.sac")
