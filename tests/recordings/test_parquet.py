import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import shmfast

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
