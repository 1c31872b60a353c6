import errno
import itertools
import os
import resource
import subprocess
import sys

import numpy as np
import pytest

import shmfast
from shmfast.base import files
from shmfast.recordings.formats import WRITERS

KILLED = """
import os, runpy, sys
with runpy.run_path(sys.argv[1])["replacing"](sys.argv[2]) as temporary:
    temporary.write_text("half")
    os.kill(os.getpid(), 9)
"""


def test_the_next_write_clears_up_after_a_killed_one_but_not_a_live_one(tmp_path):
    subprocess.run([sys.executable, "-S", "-c", KILLED, files.__file__, tmp_path / "killed"])
    assert len(list(tmp_path.glob(".*.part"))) == 1
    with files.replacing(tmp_path / "slow") as slow:
        slow.write_text("slow")
        with files.replacing(tmp_path / "quick") as quick:
            quick.write_text("quick")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["quick", "slow"]


def test_a_full_folder_is_listed_only_now_and_then(tmp_path, monkeypatch):
    for n in range(320):
        (tmp_path / str(n)).touch()
    listings, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda folder: listings.append(1) or listdir(folder))
    for n in range(12):
        with files.replacing(tmp_path / "out") as temporary:
            temporary.touch()
        if n == 0:
            (tmp_path / ".00000000-000000000000.lock").touch()
    assert (len(listings), len(listdir(tmp_path))) == (2, 321)


def test_a_writer_whose_lock_is_cleared_away_takes_another(tmp_path, monkeypatch):
    lock = files.lock

    def overtaken(file):
        monkeypatch.setattr(files, "lock", lock)
        files.remove_leftovers(tmp_path)
        return lock(file)

    monkeypatch.setattr(files, "lock", overtaken)
    with files.replacing(tmp_path / "out") as temporary:
        temporary.write_text("whole")
        files.remove_leftovers(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["whole"]


def test_a_mask_is_not_replaced_unless_its_file_is(tmp_path, monkeypatch):
    def failing(_):
        if next(calls):
            raise OSError(errno.ENOSPC, "")

    calls = itertools.count()
    monkeypatch.setattr(os, "fsync", failing)
    recording = shmfast.Recording(np.ones((9, 2)), filled=np.ones((9, 2), bool))
    with pytest.raises(OSError, match="No space"):
        shmfast.write(recording, tmp_path / "out.npy")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_disk_with_no_room_names_the_path(tmp_path, suffix):
    recording = shmfast.Recording(np.random.default_rng(0).random((5000, 4)), 20)
    shmfast.write(recording, tmp_path / f"out{suffix}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(OSError, match=rf"(too large|may be full).*out\{suffix}"):
            shmfast.write(recording, tmp_path / f"out{suffix}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
