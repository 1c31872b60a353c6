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
