import matplotlib
import numpy as np
import obspy
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from matplotlib import pyplot

import shmfast

from helpers import EXAMPLES, run_python

matplotlib.use("agg")

DATA = np.load(EXAMPLES / "palisaden_truth.npy")[:600, :3].astype(float)
DATA[100:110, 1] = np.nan
NAMES, UNITS = ("deck", "pier", "$<b>"), ("g", "g", "m/s\u00b2")
START = np.datetime64("2024-03-05T10:00:00.250")
TIMES = pd.date_range(START, periods=600, freq="50ms")


def recording(**changes):
    fields = {"rate": 20, "channels": NAMES, "units": UNITS, "start": START, "utc": True}
    return shmfast.Recording(DATA, **fields | changes)


@pytest.mark.parametrize("way", ["to_pandas", "to_xarray", "to_obspy"])
@pytest.mark.parametrize("rate", [20, 30])
def test_an_object_comes_back_with_its_names_units_and_times(way, rate):
    original = recording(rate=rate)
    converted = getattr(original, way)()
    back = shmfast.Recording(converted)
    np.testing.assert_array_equal(back.data, DATA)
    for field in "rate", "channels", "units", "start", "utc":
        assert getattr(back, field) == getattr(original, field)
    np.testing.assert_array_equal(shmfast.repair(converted).data, shmfast.repair(original).data)


@pytest.mark.parametrize("way", ["to_pandas", "to_xarray"])
@pytest.mark.parametrize(
    "changes", [{"utc": False}, {"start": 2.5, "utc": False}, {"channels": None}]
)
def test_what_is_not_known_is_not_invented(way, changes):
    original = recording(**changes)
    back = shmfast.Recording(getattr(original, way)())
    for field in "rate", "channels", "units", "start", "utc":
        assert getattr(back, field) == getattr(original, field)


def test_reordered_columns_give_the_same_repair(tmp_path):
    frame = recording().to_pandas()
    model = shmfast.fit_linear(frame)
    fixed = shmfast.repair(frame, model).to_pandas()
    turned = shmfast.repair(frame[list(NAMES[::-1])], model).to_pandas()
    pd.testing.assert_frame_equal(turned[list(NAMES)], fixed)
    pd.testing.assert_index_equal(fixed.index, frame.index)
    shmfast.write(frame, tmp_path / "out.csv")
    assert shmfast.read(tmp_path / "out.csv").start == START


FRAME = pd.DataFrame(DATA, TIMES, list(NAMES))
OBJECTS = {
    "dated index": FRAME,
    "zoned index": FRAME.tz_localize("UTC").tz_convert("Europe/Oslo"),
    "durations": FRAME.set_axis(TIMES - TIMES[0]),
    "seconds": FRAME.set_axis(np.arange(600) / 20),
    "text index": FRAME.set_axis(TIMES.astype(str)),
    "time column": FRAME.reset_index(names="when").assign(state="ok", flag=True),
    "nullable": FRAME.convert_dtypes(),
    "objects": FRAME.astype(object),
    "long": FRAME.reset_index(names="time").melt("time"),
    "stacked": FRAME.rename_axis(index="time", columns="sensor").stack(future_stack=True),
    "arrow": pa.Table.from_pandas(FRAME),
    "array": xr.DataArray(DATA.T, {"sensor": list(NAMES), "when": TIMES}),
    "dataset": xr.Dataset.from_dataframe(FRAME),
}


@pytest.mark.parametrize("given", OBJECTS.values(), ids=OBJECTS)
def test_objects_as_people_make_them(given):
    result = shmfast.Recording(given)
    np.testing.assert_array_equal(result.data, DATA)
    assert (result.channels, result.rate) == (NAMES, 20)
    assert result.start in (START, 0.0)


def test_rows_that_were_dropped_are_lost():
    for frame in FRAME, FRAME.reset_index(drop=True):
        result = shmfast.Recording(frame.dropna())
        assert np.flatnonzero(np.isnan(result.data[:, 0])).tolist() == list(range(100, 110))
    assert (shmfast.Recording(FRAME.dropna()).to_pandas().index == TIMES).all()


def test_arguments_beside_an_object():
    picked = shmfast.Recording(FRAME, channels=["pier", "deck"], units="gal", start=5.0)
    np.testing.assert_array_equal(picked.data, DATA[:, [1, 0]])
    assert (picked.units, picked.to_pandas().index[0]) == (("gal", "gal"), 5)
    plain = shmfast.Recording(pd.DataFrame(DATA), 20)
    assert (plain.channels, plain.rate) == (None, 20)
    assert shmfast.Recording(FRAME["deck"]).channels == ("deck",)
    assert shmfast.Recording(pd.Series(DATA[:, 0])).channels is None


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (FRAME, {"rate": 100}, "runs at 20 Hz, not 100 Hz"),
        (FRAME.T, {}, r"give \.T"),
        (FRAME[::-1], {}, "row 2: the time runs backwards"),
        (FRAME.astype(object).fillna("ERR"), {}, "'pier' has 'ERR' among its numbers"),
        (pd.DataFrame({"a": [2**53 + 1, 0]}), {}, r"beyond 2\*\*53"),
    ],
)
def test_an_object_that_is_no_recording(given, options, message):
    with pytest.raises(ValueError, match=message):
        shmfast.Recording(given, **options)


def test_a_stream_with_gaps_and_rates():
    def trace(channel, first, count, rate=20):
        start = obspy.UTCDateTime(str(START)) + first / rate
        header = {"station": "PIER", "channel": channel, "sampling_rate": rate, "starttime": start}
        return obspy.Trace(np.arange(first, first + count, dtype=np.int32), header)

    stream = obspy.Stream(
        [trace("HNE", 0, 3), trace("HNE", 4, 2), trace("HNZ", 1, 5), trace("LKO", 0, 2, 1)]
    )
    with pytest.raises(ValueError, match="several rates"):
        shmfast.Recording(stream)
    result = shmfast.Recording(stream, rate=20)
    np.testing.assert_array_equal(result.data.T, [[0, 1, 2, np.nan, 4, 5], [np.nan, 1, 2, 3, 4, 5]])
    back = result.to_obspy()
    assert ([t.id for t in back], back[0].data.mask.sum()) == ([".PIER..HNE", ".PIER..HNZ"], 1)


def test_a_plot_marks_what_was_filled_and_what_is_lost():
    figure = recording().plot()
    figure.canvas.draw()
    assert [axes.get_ylabel() for axes in figure.axes] == [
        f"{n}\n({u})" for n, u in zip(NAMES, UNITS, strict=True)
    ]
    assert [text.get_text() for text in figure.legends[0].texts] == ["measured", "lost"]
    fixed = shmfast.repair(recording())
    (axes,) = fixed.plot("pier").axes
    measured, filled = (line.get_ydata() for line in axes.lines)
    np.testing.assert_array_equal(measured, DATA[:, 1])
    np.testing.assert_array_equal(filled[99:111], fixed.data[99:111, 1])
    vars(fixed)["sigma"] = fixed.filled * 1.0
    (band,) = fixed.plot("pier").axes[0].collections
    assert band.get_paths()[0].vertices[:, 1].max() == fixed.data[100:110, 1].max() + 2
    pyplot.close("all")


def test_the_display_keeps_names_as_text():
    page = recording()._repr_html_()
    assert "600 samples of 3 channels at 20 Hz (30 s), from 2024-03-05 10:00:00.25 UTC" in page
    assert ("$&lt;b&gt;" in page, "10 (1.7%)" in page) == (True, True)
    assert "<svg" in shmfast.Recording(np.full((2, 50), np.nan))._repr_html_()


def test_no_notebook_library_is_loaded_until_it_is_needed(tmp_path):
    shmfast.write(recording(), tmp_path / "in.parquet")
    code = """import sys, shmfast
print("pyarrow" in sys.modules)
shmfast.write(shmfast.read(sys.argv[1]), sys.argv[1] + ".csv")
shmfast.read(sys.argv[1] + ".csv")
print(*{"pandas", "xarray", "obspy", "matplotlib"} & set(sys.modules))"""
    assert run_python(code, tmp_path / "in.parquet").split() == ["False"]
