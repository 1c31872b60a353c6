"""The GPU check, rehearsed on the CPU. No test looks at a time."""

import os
import shutil
import subprocess
import sys
import time

import pytest
import torch

from helpers import EXAMPLES, ROOT

sys.path.append(str(ROOT))
from benchmarks.gpu import irfft
from benchmarks.gpu.steps import FAILED, LATE, PASSED, Report, Step


def test_a_step_that_fails_or_hangs_is_reported_with_what_it_printed(tmp_path):
    earlier = tmp_path / "earlier.md"
    earlier.write_text("# Card\n\n## Kept: passed\n\nold table\n\n## Fine: FAILED\n\nold error\n")
    report = Report("Card", "abc", tmp_path / "card.md", earlier)
    scripts = {
        "Hangs": ("echo so far; sleep 100 & wait", 1),
        "Fails": ("echo why >&2; exit 3", 60),
        "Fine": ("echo table", 60),
    }
    for title, (script, seconds) in scripts.items():
        deadline = time.monotonic() + seconds
        Step(title, ["sh", "-c", script], deadline, tmp_path, os.environ).finish(report)
    assert report.verdicts == {"Hangs": LATE, "Fails": FAILED, "Fine": PASSED}
    page = report.page.read_text()
    assert all(text in page for text in ("old table", "so far", "why", "table"))
    assert "old error" not in page


@pytest.mark.slow
def test_a_test_that_kills_its_process_hides_no_other_failure(tmp_path):
    (tmp_path / "test_some.py").write_text(
        "import os\n"
        "def test_crashes(): os.abort()\n"
        "def test_fails(): assert 1 == 2\n"
        "def test_passes(): pass\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "benchmarks.gpu.failures", "-n", "1", "-rs"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    environment.pop("PYTEST_XDIST_WORKER", None)
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "FAILED test_some.py::test_crashes: worker" in done.stdout
    assert "FAILED test_some.py::test_fails: assert 1 == 2" in done.stdout
    assert "2 failed, 1 passed" in done.stdout


def test_the_irfft_probe_says_where_an_imaginary_part_goes():
    def at_half_the_length(spectrum):
        """A known algorithm, which takes the even and the odd samples as one complex signal."""
        z, half = torch.fft.ifft(spectrum, dim=2), spectrum.shape[3] - 1
        mirrored, turns = z.flip(3).conj(), torch.exp(1j * torch.pi * torch.arange(half + 1) / half)
        packed = (z + mirrored + 1j * turns * (z - mirrored))[..., :half] / 2
        return torch.view_as_real(torch.fft.ifft(packed)).flatten(3)

    hermitian = torch.fft.rfft2(torch.randn(1, 2, 4, 16))
    assert irfft.difference(at_half_the_length, hermitian) < 1e-6
    assert irfft.difference(at_half_the_length, hermitian + 1j) > 1e-2
    leaks = list(irfft.leaks(at_half_the_length, hermitian.shape))
    assert len(leaks) == 4
    assert "row 1's zero bin adds (-1.000, +1.000, in turn) / 16" in leaks[1]
    assert list(irfft.leaks(torch.fft.irfft2, hermitian.shape)) == []


@pytest.mark.soak
def test_the_command_builds_and_runs_every_stage(tmp_path):
    for name in ("training.npy", "palisaden_truth.npy"):
        shutil.copy(EXAMPLES / "palisaden_truth.npy", tmp_path / name)
    options = ["--tiny", "--minutes", "20", "--out", tmp_path, "--palisaden", tmp_path]
    subprocess.run([sys.executable, "-m", "benchmarks.gpu_check", *options], cwd=ROOT, check=True)
    (report,) = tmp_path.glob("*.md")
    text = report.read_text()
    for title in ("Tests", "Repair", "Training", "Latency", "The CPU engine", "Tuning"):
        assert f"## {title}: passed" in text
    assert "| spectral_gate | float16 | 1 | eager |" in text
    assert "| flash_attention | 4 |" in text
    assert '"gate": [' in (tmp_path / "tiles.py").read_text()
