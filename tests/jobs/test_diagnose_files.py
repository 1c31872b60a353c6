import json

import numpy as np
import pytest

import shmfast
from shmfast.cli import main
from shmfast.jobs import diagnose_files

from structures import structure


def test_the_command_takes_a_reference(tmp_path, capsys):
    shmfast.save(
        shmfast.fit_linear(shmfast.Recording(structure(4096), 20)), tmp_path / "m.safetensors"
    )
    np.save(tmp_path / "x.npy", structure(4096, seed=1) * [1, 3, 1, 1, 1, 1])
    arguments = [tmp_path / "x.npy", "--reference", tmp_path / "m.safetensors"]
    assert main(["diagnose", *map(str, arguments)]) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[2:7] == [
        "2",
        "gain",
        "1.00",
        "it",
        "reads",
    ]


def test_a_folder_is_diagnosed_past_a_bad_file(tmp_path, capsys):
    x, start = structure(1500, channels=2), np.datetime64("2024-03-01T10:00:00")
    x[1000:, 1] = np.nan
    whole = shmfast.Recording(x, 20, ["a", "b"], start=start)
    for n, name in enumerate("abd"):
        shmfast.write(whole.rows(slice(500 * n, 500 * n + 500)), tmp_path / f"{name}.npz")
    assert main(["diagnose", str(tmp_path), "--json"]) == 0
    assert [row["rows"] for row in json.loads(capsys.readouterr().out)] == [[0, 1500]] * 2

    (tmp_path / "c.npz").write_bytes(b"cut short")
    shmfast.write(shmfast.Recording(x), tmp_path / "e.npz")  # it has no rate
    assert main(["diagnose", str(tmp_path), "--json"]) == 1
    out, err = capsys.readouterr()
    found = [(row["file"][-5:], row["rows"][1], row["label"]) for row in json.loads(out)]
    assert found[1::2] == [("b.npz", 1000, "unknown"), ("d.npz", 500, "missing")]
    assert "e.npz: diagnosis needs the sample rate" in err
    assert err.endswith("2 of the files could not be diagnosed: c.npz, e.npz\n")


@pytest.mark.slow
def test_workers_give_the_same_verdicts_and_messages(tmp_path, capsys, monkeypatch):
    def both_ways():
        runs = []
        for is_shared in (False, True):
            monkeypatch.setattr(diagnose_files, "is_worth_sharing", lambda _, x=is_shared: x)
            runs.append((main(["diagnose", str(tmp_path), "--threads", "2"]), capsys.readouterr()))
        assert runs[0] == runs[1]
        return runs[0][0], runs[0][1].out.count("\n")

    whole = shmfast.Recording(structure(3000, channels=2), 20, ["a", "b"], start=0.0)
    for n, name in enumerate("abd"):
        shmfast.write(whole.rows(slice(1000 * n, 1000 * n + 1000)), tmp_path / f"{name}.csv")
    assert both_ways() == (0, 3)
    (tmp_path / "c.npz").write_bytes(b"cut short")
    assert both_ways() == (1, 5)
