"""Times reading and writing a recording, beside pandas, pyarrow and Polars where installed.

    python -m benchmarks.files

The recording is an hour of 38 channels at 20 Hz, with a column of dated times. Times are the best
of three, with the CPU seconds of all threads in brackets. The peers only parse: they find no
layout, check no clock, and leave the columns apart. Only shmfast's writes wait for the disk.
"""

from __future__ import annotations

import importlib.util
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.csv
import pyarrow.parquet

import shmfast

Reader = Callable[[Path], Any]
Writer = Callable[[Any, Path], Any]


def timed(work: Callable[[], Any]) -> str:
    def once() -> tuple[float, float]:
        start, cpu_start = time.perf_counter(), time.process_time()
        work()
        return time.perf_counter() - start, time.process_time() - cpu_start

    return "{:.3f} s ({:.3f})".format(*min(once() for _ in range(3)))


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
    if importlib.util.find_spec("pandas"):
        pandas = importlib.import_module("pandas")
        found["pandas"] = (
            (partial(pandas.read_csv, parse_dates=["time"]), pandas.DataFrame.to_csv)
            if is_text
            else (pandas.read_parquet, pandas.DataFrame.to_parquet)
        )
    return found


def main() -> None:
    data = np.random.default_rng(0).standard_normal((72000, 38)).round(6)
    names = [f"a{n}" for n in range(38)]
    recording = shmfast.Recording(data, 20, names, start=np.datetime64("2024-03-05T10:00"))
    print("| file | library | read | write |\n| --- | --- | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in (".csv", ".parquet"):
            path, copy = Path(folder, f"in{suffix}"), Path(folder, f"out{suffix}")
            shmfast.write(recording, path)
            label = f"{suffix}, {path.stat().st_size / 1e6:.0f} MB"
            for name, (read, write) in libraries(suffix).items():
                reading = timed(partial(read, path))
                writing = timed(partial(write, read(path), copy))
                print(f"| {label} | {name} | {reading} | {writing} |", flush=True)


if __name__ == "__main__":
    main()
