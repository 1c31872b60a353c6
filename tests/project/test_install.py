"""The package as users get it, run from outside the checkout."""

import subprocess
import sys
import sysconfig

import numpy as np
import pytest
import tomli

import shmfast

from conformance import relative_error
from helpers import EXAMPLES, ROOT

pytestmark = pytest.mark.slow

OLDEST_PYTHON = ROOT / "build" / "oldest-python" / "bin" / "python"
REQUIRED_PYTHON = tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]

COMPILE_BOTH = """
import sys, shmfast
sys.path.append(sys.argv[1])  # borrows PyTorch and Triton, which are too large to install again
import shmfast.kernels
assert shmfast.__file__.startswith(sys.prefix) and shmfast.kernels.__file__.startswith(sys.prefix)
print(shmfast.compile(shmfast.TFGFormer()), shmfast.compile(shmfast.HAT()))
"""


def environment(python, folder):
    """A new virtual environment, as a function that runs its programs."""
    subprocess.run([python, "-m", "venv", folder / "env"], check=True)

    def run(program, *arguments):
        command = [folder / "env" / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=folder, text=True)

    return run


def test_a_wheel_on_the_oldest_python_does_the_main_job_without_pytorch(tmp_path):
    run = environment(OLDEST_PYTHON, tmp_path)
    assert f">={run('python', '-V').split()[1].rpartition('.')[0]}" == REQUIRED_PYTHON
    # Built from the source archive, which must therefore be complete.
    subprocess.run([sys.executable, "-m", "build", "--sdist", "-o", tmp_path, ROOT], check=True)
    run("pip", "wheel", "--no-deps", *tmp_path.glob("*.tar.gz"))
    run("pip", "install", f"{next(tmp_path.glob('*.whl'))}[serve]")
    assert "torch" not in run("pip", "freeze")

    damaged, truth = (EXAMPLES / f"palisaden_{name}.npy" for name in ("damaged", "truth"))
    run("shmfast", "train", truth, "--rate", "20", "-o", "linear")
    for options in ([], ["--model", "linear"], ["--model", EXAMPLES / "palisaden.safetensors"]):
        run("shmfast", "repair", damaged, "--rate", "20", "-o", "out.csv", *options)
        fixed = shmfast.read(tmp_path / "out.csv")
        assert relative_error(fixed.data, np.load(truth), ~fixed.filled) < 0.5
    run("shmfast", "repair", "out.csv", "--rate", "20", "-o", "out.parquet", "--report", "out.html")
    assert "normal" in run("shmfast", "diagnose", "out.parquet", "--reference", "linear")
    run("python", "-c", "import shmfast.service.running")


def test_an_install_from_git_compiles_both_networks(tmp_path):
    run = environment(sys.executable, tmp_path)
    run("pip", "install", f"git+{ROOT.as_uri()}")
    engines = run("python", "-c", COMPILE_BOTH, sysconfig.get_path("platlib"))
    assert engines.count("shmfast.Engine") == 2
