import io
import sys
import time

import numpy as np
import pytest

from shmfast.base import progress
from shmfast.cli import main, progress_bar
from shmfast.cli.commands import repair

from helpers import EXAMPLES, run_python


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        start = self.tell()
        assert any(text in self.getvalue()[start:] or time.sleep(0.005) for _ in range(4000))

    def lines(self):
        """As they stand on the screen."""
        for line in self.getvalue().split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            yield shown.rstrip()


@pytest.fixture(autouse=True)
def _at_once(monkeypatch):
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(progress_bar, "_REDRAW_SECONDS", 0.005)


def run_on(stream, work, monkeypatch):
    monkeypatch.setattr(repair, "run", work)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        return main(["repair", "in", "-o", "out"])


def test_the_bar_makes_way_for_messages_and_leaves_no_trace(monkeypatch):
    def work(_):
        with progress.stage("filling"):
            terminal.wait_for("filling 00:0")
            progress.advance(1, 4)
            terminal.wait_for("filling  25%|")
            print("a", "result")
            terminal.wait_for("filling  25%|")
            raise ValueError("it failed")

    terminal = Terminal()
    assert run_on(terminal, work, monkeypatch) == 1
    assert list(terminal.lines()) == ["a result", "shmfast: it failed", ""]


@pytest.mark.parametrize(("stream", "quiet"), [(io.StringIO, 0), (Terminal, 600)])
def test_a_file_or_a_short_job_gets_no_bar(monkeypatch, stream, quiet):
    monkeypatch.setattr(progress_bar, "_QUIET_SECONDS", quiet)
    work = progress.stage("filling")(lambda _: time.sleep(0.05))
    assert run_on(written := stream(), work, monkeypatch) == 0
    assert not written.getvalue()


@pytest.mark.parametrize(
    ("command", "stages"),
    [
        ("repair -o out.csv", {"reading", "writing"}),
        ("evaluate --seeds 1 --dead 1", {"reading", "scoring"}),
    ],
)
def test_each_long_stage_of_a_command_comes_to_its_end(tmp_path, monkeypatch, command, stages):
    monkeypatch.chdir(tmp_path)
    np.savetxt("in.csv", np.load(EXAMPLES / "palisaden_damaged.npy")[1000:2000], delimiter=",")
    seen, new = [], progress.Stage
    monkeypatch.setattr(progress, "Stage", lambda name: seen.append(new(name)) or seen[-1])
    with progress.watching():
        assert main([*command.split(), "in.csv"]) == 0
    assert {stage.name for stage in seen if stage.share == 1} >= stages


def test_a_command_imports_only_what_it_needs(tmp_path):
    np.save(tmp_path / "in.npy", np.ones((9, 2)))
    code = "import sys, shmfast.cli; shmfast.cli.main(sys.argv[1:]); print(*sys.modules)"
    loaded = run_python(code, "repair", tmp_path / "in.npy", "-o", tmp_path / "out.npy").split()
    slow = {"tqdm", "pyarrow", "shmfast.diagnosis", "shmfast.evaluation", "shmfast.training"}
    assert not slow.intersection(loaded)
