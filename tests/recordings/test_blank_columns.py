"""In a table with no names, an empty last column is a trailing separator or a dead sensor."""

import os
from pathlib import Path

import numpy as np
import pytest

import shmfast
from shmfast.cli import main
from shmfast.jobs import repair_folder

from helpers import EXAMPLES

TRUTH = np.load(EXAMPLES / "palisaden_truth.npy")[:3000, :4].astype(float)
DEAD = TRUTH[:600] * [1, 1, 1, np.nan]
pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.usefixtures("in_scratch_folder"),
]


def save(name, data, lost="", end=""):
    text = "".join(",".join(map(repr, row)) + end + "\n" for row in data.tolist())
    Path(name).write_text(text.replace("nan", lost))
    return name


def read(name, **options):
    with pytest.warns(UserWarning, match=r"last (column|row) is empty .* --channels '\*,\d'"):
        return shmfast.read(name, **options)


def test_a_column_of_nan_is_a_channel_and_an_empty_one_is_named():
    assert shmfast.read(save("a.csv", DEAD, "NaN")).data.shape[1] == 4
    assert read(save("b.csv", DEAD, "NaN", ",")).data.shape[1] == 4
    assert read(save("c.csv", DEAD)).data.shape[1] == 3
    for name in "a.csv", "c.csv":
        np.testing.assert_array_equal(shmfast.read(name, channels=["*", "4"]).data, DEAD)
    assert shmfast.read("c.csv", channels="*").data.shape[1] == 3


@pytest.mark.parametrize("dead", [0, 1, 3])
def test_an_empty_row_is_a_dead_channel_where_each_row_is_one(dead):
    data = np.where(np.arange(4) == dead, np.nan, TRUTH[:50])
    found = shmfast.read(save("a.csv", data.T), axis=1, channels=["*", "4"])
    np.testing.assert_array_equal(found.data, data)


def test_a_model_settles_it(capsys):
    shmfast.save(shmfast.fit_linear(shmfast.Recording(TRUTH[600:], 20)), "model")
    outputs = []
    for lost, end in ("NaN", ""), ("", ""), ("NaN", ","), ("", ","):
        save("in.csv", DEAD, lost, end)
        assert main(["repair", "in.csv", "-o", "out.npy", "--model", "model"]) == 0
        assert main(["diagnose", "in.csv", "--reference", "model"]) == 0
        out, err = capsys.readouterr()
        outputs.append((np.load("out.npy").tolist(), out.partition("\n")[2], err))
    assert all(output == outputs[0] for output in outputs)


def test_with_nothing_to_settle_it_the_commands_say_so(capsys):
    assert main(["repair", save("in.csv", DEAD), "-o", "out.npy"]) == 0
    assert "if it is a dead sensor" in capsys.readouterr().out
    assert main(["diagnose", "in.csv", "--rate", "20"]) == 0
    assert "in.csv: the last column is empty" in capsys.readouterr().err


def test_the_other_files_settle_it(monkeypatch):
    def here(_, tasks):
        return enumerate(map(repair_folder._repair, tasks))

    monkeypatch.setattr(repair_folder, "_here", here)
    os.mkdir("in")
    save("in/1.csv", DEAD)
    save("in/2.csv", TRUTH[600:])
    np.testing.assert_array_equal(shmfast.read("in").data, np.vstack([DEAD, TRUTH[600:]]))
    assert main(["repair", "in", "-o", "out"]) == 0
    assert shmfast.read("out/1.csv").filled.sum(axis=0).tolist() == [0, 0, 0, 600]
