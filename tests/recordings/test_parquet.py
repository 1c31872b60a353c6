from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shmfast
from shmfast.recordings.formats.binary import parquet
from shmfast.recordings.formats.text import csv_writer

from format_helpers import START, full_recording

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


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


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_file_of_many_batches_and_row_groups(monkeypatch, is_cut):
    def through(name):
        shmfast.write(full_recording(), name)
        if is_cut:
            table = pq.read_table(name)[2:]
            counts = pa.array([None if n == 3 else n % 7 for n in range(len(table))])
            pq.write_table(table.append_column("counts", counts), name, row_group_size=2)
        recording = shmfast.read(name)
        shmfast.write(recording, "out.csv")
        return [path.read_text() for path in sorted(Path().glob("out*.csv"))]

    whole = through("whole.parquet")
    monkeypatch.setattr(parquet, "_rows_at_a_time", lambda _: 3)
    monkeypatch.setattr(csv_writer, "_CHUNK_VALUES", 3)
    assert through("parts.parquet") == whole
    assert pq.ParquetFile("parts.parquet").num_row_groups > 1
