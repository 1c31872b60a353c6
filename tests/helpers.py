import copy
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import torch
from hypothesis import strategies as st

import shmfast

from conformance import TFGFormerCase

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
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


@st.composite
def tfgformer_cases(draw, most_positions):
    """Any accepted size whose map has at most this many positions."""
    sensors = draw(st.integers(2, min(128, most_positions // 64)))
    rows = sensors + sensors % 2
    lengths = [2**n for n in range(6, 13) if rows * 2**n <= most_positions]
    samples = draw(st.sampled_from(lengths))
    heights = st.sampled_from([h for h in range(1, rows + 1) if rows % h == 0])
    widths = st.sampled_from([2**n for n in range(4, samples.bit_length())])
    return TFGFormerCase(
        "random",
        sensors,
        samples,
        blocks=draw(st.integers(1, 2)),
        seed=draw(st.integers(0, 1000)),
        gate=draw(st.sampled_from(["time", "channel"])),
        fft_window=draw(st.none() | st.tuples(heights, widths)),
    )
