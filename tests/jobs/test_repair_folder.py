import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import shmfast
from shmfast.cli import main
from shmfast.jobs import repair_folder as archive
from shmfast.jobs.journal import read_journal

from helpers import EXAMPLES
from worker_helpers import crashing_on_b

NAMES = ["a.csv", "b.npy", "june/c.mat"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("in/june")
    for n, name in enumerate(NAMES):
        data = np.load(EXAMPLES / "palisaden_truth.npy")[600 * n : 600 * n + 600, :3]
        data[100:105, n] = np.nan
        shmfast.write(shmfast.Recording(data), f"in/{name}")


@pytest.fixture
def _in_this_process(monkeypatch):
    """Starting the worker takes longer than these repairs do."""
    monkeypatch.setattr(archive, "_here", lambda _, tasks: enumerate(map(archive._repair, tasks)))


def assert_repaired(folder="out", suffix=""):
    for name in NAMES:
        expected, fixed = (
            shmfast.repair(shmfast.read(f"in/{name}")),
            shmfast.read(f"{folder}/{name}{suffix}"),
        )
        np.testing.assert_allclose(fixed.data, expected.data, rtol=1e-4)
        assert fixed.filled.sum() == 5


def test_a_bad_file_is_reported_and_the_rest_are_finished(capsys):
    Path("in/aa.csv").write_text("t,a\n0,0.5\n1,1.5\n0,2.5\n")
    Path("in/photo.jpg").write_bytes(b"\xff\xd8\0")
    assert main(["repair", "in", "-o", "out", "--report", "out/index.html"]) == 1
    out, err = capsys.readouterr()
    assert "aa.csv: line 4: the time runs backwards" in err
    assert "passed over, as no recordings: photo.jpg" in err
    assert "3 of 4 files are repaired" in out
    assert "line 4: the time runs backwards" in Path("out/index.html").read_text()
    assert not Path("out/aa.csv").exists()
    assert_repaired()


@pytest.mark.usefixtures("_in_this_process")
def test_a_second_run_does_only_what_is_left(capsys):
    def repaired_by(*options):
        assert main(["repair", "in", "-o", "in/fixed", *options]) == 0
        lines = capsys.readouterr().out.splitlines()[:-1]
        return [line.split()[1].rstrip(":") for line in lines]

    assert repaired_by() == NAMES
    assert repaired_by("--threads", "1") == []
    os.remove("in/fixed/b.npy")
    os.utime("in/a.csv", (0, 0))
    assert repaired_by() == NAMES[:2]
    journal = Path("in/fixed", archive.JOURNAL)
    journal.write_bytes(journal.read_bytes()[:-9])
    os.utime("in/b.npy", (0, 0))
    assert (repaired_by(), repaired_by()) == (["b.npy"], [])
    assert repaired_by("--missing", "-9999") == repaired_by("--format", "parquet") == NAMES
    assert_repaired("in/fixed", ".parquet")


def test_no_output_replaces_an_input_or_another_output(capsys):
    assert main(["repair", "in", "-o", "in/june"]) == 1
    assert "already holds recordings" in capsys.readouterr().err
    os.mkdir("out")
    os.symlink("../in/june", "out/june")
    assert main(["repair", "in", "-o", "out"]) == 1
    assert "would replace the input june/c.mat" in capsys.readouterr().err
    Path("in/b.npy.csv").write_text("0.5\n1.5\n")
    assert main(["repair", "in", "-o", "other", "--format", "csv"]) == 1
    assert "would replace that of b.npy" in capsys.readouterr().err


@pytest.mark.usefixtures("_in_this_process")
def test_a_second_run_on_the_same_folder_is_refused_while_the_first_lasts(capsys, monkeypatch):
    statuses, repair = [], archive._repair

    def with_a_rival(task):
        if task.name == "b.npy":
            statuses.append(main(["repair", "in", "-o", "out", "--missing", "0"]))
        return repair(task)

    monkeypatch.setattr(archive, "_repair", with_a_rival)
    assert (main(["repair", "in", "-o", "out"]), statuses) == (0, [1])
    assert "another run is writing to" in capsys.readouterr().err
    assert_repaired()


@pytest.mark.usefixtures("_in_this_process")
def test_an_output_of_an_interrupted_run_is_not_taken_for_an_earlier_runs(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    assert main(["repair", "in", "-o", "out"]) == 0
    with monkeypatch.context() as patch:
        patch.setattr(archive, "entry_of", interrupted)
        assert main(["repair", "in", "-o", "out", "--channels", "1,2"]) == 130
    assert main(["repair", "in", "-o", "out"]) == 0
    assert_repaired()


@pytest.mark.usefixtures("_in_this_process")
def test_a_closed_pipe_does_not_stop_the_run(monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["repair", "in", "-o", "out", "--report", "out/index.html"]) == 0
    assert_repaired()
    assert Path("out/index.html").exists()


def dated_archive():
    """Files at 10:00, 10:02 and 10:10, named out of order. b is dead in one, and f in all."""
    truth = np.load(EXAMPLES / "palisaden_truth.npy")[:6000].reshape(3, 2000, 6)
    os.mkdir("dated")
    for name, minute, x in zip("zyx", (0, 2, 10), truth.copy(), strict=True):
        x[:, 5] = np.nan
        x[:, 1] *= name != "y"
        start = np.datetime64("2024-03-01T10:00") + minute
        shmfast.write(shmfast.Recording(x, 20, list("abcdef"), start=start), f"dated/{name}.npz")
    return truth


@pytest.mark.usefixtures("_in_this_process")
def test_a_dead_channel_is_filled_from_what_the_neighbouring_files_teach(capsys):
    truth = dated_archive()
    assert main(["repair", "dated", "-o", "out", "--report", "out/index.html"]) == 0
    fixed = shmfast.read("out/y.npz")
    assert np.std(fixed.data[:, 1] - truth[1, :, 1]) < 0.6 * truth[1, :, 1].std()
    assert fixed.filled.sum(axis=0).tolist() == [0, 2000, 0, 0, 0, 0]
    assert np.isnan(fixed.data[:, 5]).all()

    page = Path("out/index.html").read_text()
    assert ">10:05<" in page or ">10:04<" in page
    assert "From 2024-03-01 10:00 to 2024-03-01 10:10" in page
    assert "missing in y.npz" in page
    assert "missing from 2024-03-01 10:00 to 2024-03-01 10:10" in page
    assert [page.count(f">{n} of 3</td>") for n in (0, 2, 3)] == [1, 1, 4]
    capsys.readouterr()
    assert main(["repair", "dated", "-o", "out"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 1


@pytest.mark.usefixtures("_in_this_process")
@pytest.mark.slow
def test_a_file_that_the_model_does_not_fit_fails_and_a_liar_is_reported(capsys):
    truth = np.load(EXAMPLES / "palisaden_truth.npy")
    shmfast.save(shmfast.fit_linear(shmfast.Recording(truth[:6000], 20)), "model.safetensors")
    os.mkdir("raw")
    np.save("raw/a.npy", truth[6000:7500] * [1, 1, -1, 1, 1, 1])
    np.save("raw/b.npy", truth[6000:7500, ::-1])
    options = ["--model", "model.safetensors", "--report"]
    assert main(["repair", "raw", "-o", "out", *options, "all.html"]) == 1
    out, err = capsys.readouterr()
    assert "channel 3 is distrusted (reversed)" in out
    assert "b.npy: the model does not fit: the channels seem to be in another order" in err
    assert not Path("out/b.npy").exists()
    assert "reversed in a.npy" in Path("all.html").read_text()
    assert main(["repair", "raw/a.npy", "-o", "a.npy", *options, "a.html"]) == 0
    assert "times what the other channels imply, from the start" in Path("a.html").read_text()


@pytest.mark.slow
def test_a_file_that_kills_its_process_stops_no_other(capsys, monkeypatch):
    monkeypatch.setattr(archive, "_repair", crashing_on_b)
    assert main(["repair", "in", "-o", "out"]) == 1
    out, err = capsys.readouterr()
    assert "b.npy: reading or working on it crashed" in err
    assert "2 of 3 files are repaired" in out


@pytest.mark.slow
def test_a_killed_run_resumes(capsys):
    shutil.copy(EXAMPLES / "palisaden_damaged.npy", "in/aa.npy")
    command = [sys.executable, "-m", "shmfast", "repair", "in", "-o", "out"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        assert b"a.csv" in run.stdout.readline()
        run.kill()
        run.stdout.read()  # ends only when the worker, which shares the pipe, has gone too
    assert main(command[3:]) == 0
    assert re.search(r"4 of 4 files .* out, \d of them by an earlier run", capsys.readouterr().out)
    assert_repaired()
    assert not list(Path("out").rglob("*.part"))


@pytest.mark.slow
@pytest.mark.parametrize("early", [True, False])
def test_ctrl_c_says_nothing_and_leaves_only_whole_files(early):
    for n in range(200):
        shutil.copy("in/a.csv", f"in/z{n}.csv")
    command = [sys.executable, "-m", "shmfast", "repair", "in", "-o", "out", "--threads", "2"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    command = ["env", "--default-signal=INT", *command]  # a background job inherits it ignored
    with subprocess.Popen(command, start_new_session=True, **pipes) as run:
        children = Path(f"/proc/{run.pid}/task/{run.pid}/children")
        while not (children.read_text() if early else run.stdout.readline()):
            time.sleep(0.01)
        os.killpg(run.pid, signal.SIGINT)
        assert (run.communicate()[1], run.returncode) == (b"", 130)
    assert [path.name for path in Path("out").rglob(".*")] == [archive.JOURNAL]
    for name in read_journal(Path("out", archive.JOURNAL)):
        assert shmfast.read(f"out/{name}").filled.sum() == 5


@pytest.mark.slow
def test_any_number_of_workers_gives_the_same_files_and_messages(capsys):
    dated_archive()
    shutil.copy(EXAMPLES / "palisaden_damaged.npy", "dated/a.npy")  # it ends after the others
    Path("dated/b.csv").write_text("no numbers\n")
    runs = []
    for threads in "13":
        options = ["--threads", threads, "--format", "csv", "--report", "out/index.html"]
        assert main(["repair", "dated", "-o", "out", *options]) == 1
        runs.append((capsys.readouterr(), {p: p.read_bytes() for p in Path("out").iterdir()}))
        shutil.rmtree("out")
    assert runs[0] == runs[1]


def test_files_that_ended_before_their_turn_are_kept_when_the_run_is_stopped(monkeypatch):
    def backwards(_, tasks):
        yield 2, archive._repair(tasks[2])
        raise KeyboardInterrupt

    monkeypatch.setattr(archive, "_here", backwards)
    assert main(["repair", "in", "-o", "out"]) == 130
    assert list(read_journal(Path("out", archive.JOURNAL))) == NAMES[2:]


@pytest.mark.slow
def test_a_dask_cluster(capsys):
    from distributed import LocalCluster

    Path("in/aa.csv").write_text("no numbers\n")
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        command = ["repair", "in", "-o", "out", "--scheduler", cluster.scheduler_address]
        assert main(command) == 1
        assert "aa.csv: there is no table of numbers" in capsys.readouterr().err
        os.remove("in/aa.csv")
        assert main(command) == 0
    assert "3 of them by an earlier run" in capsys.readouterr().out
    assert_repaired()


@pytest.mark.slow
def test_a_scheduler_that_is_not_there(capsys, monkeypatch):
    monkeypatch.setattr(archive, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert main(["repair", "in", "-o", "out", "--scheduler", address]) == 1
    err = capsys.readouterr().err
    assert (err.count("\n"), f"no Dask scheduler answers at {address}" in err) == (1, True)
