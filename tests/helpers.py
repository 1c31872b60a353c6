import copy
import ctypes
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

import shmfast

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DATA = Path(__file__).parent / "data"


def compile_for(isa, model, **options):
    with mock.patch.dict(os.environ, SHMFAST_ISA=isa):
        return shmfast.compile(model, **options)


def exactly(model, x, *mask):
    """The reference network's result in float64."""
    tensors = [torch.tensor(x).double(), *map(torch.tensor, mask)]
    with torch.no_grad():
        return copy.deepcopy(model).double()(*tensors).numpy()


def run_python(code, *arguments, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def heap_in_use():
    """The bytes that malloc has handed out, to Python and to the native code."""
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "mallinfo2"):
        pytest.skip("needs glibc 2.33")
    fields = [("counts", ctypes.c_size_t * 10)]
    libc.mallinfo2.restype = type("Info", (ctypes.Structure,), {"_fields_": fields})
    counts = libc.mallinfo2().counts
    return counts[4] + counts[7]  # mapped, and in the arenas
