"""Times reading and writing a recording, beside the libraries that do the same.

    python -m benchmarks.files [--short]

The recording is an hour of 38 channels at 20 Hz, with dated times; the slow formats get less of it.
Times are the best of five, with the CPU seconds of all threads in brackets. The libraries only
parse: they find no layout, check no clock, and leave the columns apart. Only shmfast's writes wait
for the disk. `--short` takes a tenth of the samples, and saves nothing.
"""

from __future__ import annotations

import importlib.util
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import obspy
import openpyxl
import pyarrow.csv
import pyarrow.parquet
import python_calamine
import pyuff
import soundfile
import xarray

import shmfast
from benchmarks.results import save_result

_KNET = """Origin Time       2024/03/15 19:20:00
Lat.              35.000
Long.             135.000
Depth. (km)       10
Mag.              4.0
Station Code      ZZZ001
Station Lat.      35.1000
Station Long.     135.1000
Station Height(m) 12
Record Time       2024/03/15 19:20:45
Sampling Freq(Hz) 100Hz
Duration Time(s)  1
Dir.              E-W
Scale Factor      1000(gal)/1000000
Max. Acc. (gal)   4.600
Last Correction   2024/03/15 19:00:00
Memo."""

Reader = Callable[[Path], Any]
Writer = Callable[[Any, Path], Any]


def timed(*works: Callable[[], Any]) -> list[tuple[float, float]]:
    """Each one's best time, and its CPU time. They take turns, so that a slow spell hits all."""

    def once(work: Callable[[], Any]) -> tuple[float, float]:
        start, cpu_start = time.perf_counter(), time.process_time()
        work()
        return time.perf_counter() - start, time.process_time() - cpu_start

    return list(map(min, zip(*([once(work) for work in works] for _ in range(5)), strict=True)))


def shown(seconds: tuple[float, float]) -> str:
    return f"{1e3 * seconds[0]:,.1f} ms ({1e3 * seconds[1]:,.1f})"


def libraries(suffix: str) -> dict[str, tuple[Reader, Writer]]:
    is_text = suffix == ".csv"
    found: dict[str, tuple[Reader, Writer]] = {
        "shmfast": (shmfast.read, shmfast.write),
        "pyarrow": (pyarrow.csv.read_csv, pyarrow.csv.write_csv)
        if is_text
        else (pyarrow.parquet.read_table, pyarrow.parquet.write_table),
    }
    if importlib.util.find_spec("polars"):
        polars = importlib.import_module("polars")
        found["Polars"] = (
            (partial(polars.read_csv, try_parse_dates=True), polars.DataFrame.write_csv)
            if is_text
            else (polars.read_parquet, polars.DataFrame.write_parquet)
        )
    pandas = importlib.import_module("pandas")
    if not is_text:  # its CSV writer would take most of the run
        found["pandas"] = pandas.read_parquet, pandas.DataFrame.to_parquet
    return found


def tables(recording: shmfast.Recording, folder: Path) -> Iterator[str]:
    yield "| file | library | read | write |\n| --- | --- | ---: | ---: |"
    for suffix in (".csv", ".parquet"):
        path, copy = folder / f"in{suffix}", folder / f"out{suffix}"
        shmfast.write(recording, path)
        found = libraries(suffix)
        reads = timed(*(partial(read, path) for read, _ in found.values()))
        writes = timed(*(partial(write, read(path), copy) for read, write in found.values()))
        for name, reading, writing in zip(found, reads, writes, strict=True):
            yield f"| {_label(path)} | {name} | {shown(reading)} | {shown(writing)} |"

    yield "\n| file | library | its read | shmfast's | ratio |\n| --- | --- | ---: | ---: | ---: |"
    for path, library, read in other_files(recording, folder):
        theirs, ours = timed(partial(read, path), partial(shmfast.read, path))
        ratio = ours[0] / theirs[0]
        yield f"| {_label(path)} | {library} | {shown(theirs)} | {shown(ours)} | {ratio:.2f} |"


def other_files(recording: shmfast.Recording, folder: Path) -> Iterator[tuple[Path, str, Reader]]:
    """A file of each format, the library under its reader, and how that library reads it."""
    data, hour = recording.data, len(recording.data)

    times = {"time": recording.times()}
    columns = times | dict(zip(recording.names(), data.T.copy(), strict=True))
    pyarrow.parquet.write_table(pyarrow.table(columns), path := folder / "in.pyarrow.parquet")
    yield path, "pyarrow", pyarrow.parquet.read_table

    with h5py.File(path := folder / "in.h5", "w") as file:
        file.update(data=data, fs=20.0, channels=list(recording.names()))
    yield path, "h5py", _read_hdf5

    shmfast.write(recording, path := folder / "in.nc")
    yield path, "xarray", partial(xarray.load_dataset, engine="h5netcdf")

    soundfile.write(path := folder / "in.wav", data / 8, 20, "PCM_24")
    yield path, "soundfile", partial(soundfile.read, dtype="float32")

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["time", *recording.names()[:8]])
    for row in np.c_[np.arange(hour) / 20, data[:, :8]][: hour // 2].tolist():
        sheet.append(row)
    book.save(path := folder / "in.xlsx")
    yield path, "calamine", _read_workbook

    for is_binary in (0, 1):
        path = folder / f"in.{'binary' if is_binary else 'text'}.uff"
        for n, values in enumerate(data.T[:8]):
            one = {"type": 58, "binary": is_binary, "func_type": 1, "id1": f"a{n}", "data": values}
            one |= {"x": np.arange(hour) / 20, "abscissa_spacing": 1, "abscissa_spec_data_type": 17}
            one |= dict.fromkeys(("rsp_node", "rsp_dir", "ref_node", "ref_dir"), 1)
            pyuff.UFF(str(path)).write_sets(one | {"orddenom_spec_data_type": 0}, "add")
        yield path, "pyuff", lambda path: pyuff.UFF(str(path)).read_sets()

    trace = obspy.Trace(np.float32(data.T.ravel()), {"station": "PIER", "sampling_rate": 20})
    trace.write(str(path := folder / "in.sac"), "SAC")
    yield path, "ObsPy", obspy.read

    counts = np.rint(data.T.ravel()[: hour * 4] * 1e4).reshape(-1, 8)
    np.savetxt(path := folder / "in.EW", counts, "%8d", header=_KNET, comments="")
    yield path, "ObsPy", obspy.read

    header = f"PEER\nYard\nIN UNITS OF G\nNPTS= {counts.size}, DT= .05 SEC"
    np.savetxt(path := folder / "in.AT2", counts / 1e4, "%15.7E", header=header, comments="")
    yield path, "NumPy", partial(np.loadtxt, skiprows=4)


def _read_hdf5(path: Path) -> Any:
    with h5py.File(path) as file:
        return {name: dataset[()] for name, dataset in file.items()}


def _read_workbook(path: Path) -> Any:
    return python_calamine.CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()


def _label(path: Path) -> str:
    return f"{path.name.removeprefix('in')}, {path.stat().st_size / 1e6:.0f} MB"


def main() -> None:
    warnings.simplefilter("ignore", DeprecationWarning)
    is_short = "--short" in sys.argv
    data = np.random.default_rng(0).standard_normal((7200 if is_short else 72000, 38)).round(6)
    names = [f"a{n}" for n in range(38)]
    recording = shmfast.Recording(data, 20, names, start=np.datetime64("2024-03-05T10:00"))
    with tempfile.TemporaryDirectory() as folder:
        text = "\n".join(tables(recording, Path(folder)))
    if is_short:
        print(text)
    else:
        save_result("files", "Reading and writing files", "python -m benchmarks.files", text)


if __name__ == "__main__":
    main()
