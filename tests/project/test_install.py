"""The package as users get it, run from outside the checkout."""

import subprocess
import sys
import sysconfig
import venv

import numpy as np
import pytest

from helpers import EXAMPLES, ROOT

pytestmark = pytest.mark.slow

COMPILE_BOTH = """
import sys, shmfast
sys.path.append(sys.argv[1])  # borrows PyTorch and Triton, which are too large to install again
import shmfast.kernels
assert shmfast.__file__.startswith(sys.prefix) and shmfast.kernels.__file__.startswith(sys.prefix)
print(shmfast.compile(shmfast.TFGFormer()), shmfast.compile(shmfast.HAT()))
"""


def wheel(folder):
    """Built from the source archive, which must therefore be complete."""
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_repairs_a_file_and_compiles_both_networks(source, tmp_path):
    def run(program, *arguments):
        command = [tmp_path / "env" / "bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    venv.create(tmp_path / "env", with_pip=True)
    run("pip", "install", source(tmp_path / "dist"))
    assert "torch" not in run("pip", "freeze")
    model = EXAMPLES / "palisaden.safetensors"
    run("shmfast", "repair", EXAMPLES / "palisaden_damaged.npy", "-o", "out.npy", "--model", model)
    assert np.isfinite(np.load(tmp_path / "out.npy")).all()
    assert (
        run("python", "-c", COMPILE_BOTH, sysconfig.get_path("platlib")).count("shmfast.Engine")
        == 2
    )
