"""Property tests import Hypothesis through here, so that they are seeded."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from shmfast.networks.architecture import FFT_NORMS, GATES, HEADS, MAX_DILATION, MAX_LAYERS, PARTS

from conformance import TFGFormerCase

__all__ = ["example", "fft_lengths", "given", "settings", "st", "tfgformer_cases"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def fft_lengths(low, high, step):
    return st.sampled_from([n for n in range(low, high + 1, step) if 30**12 % n == 0])


@st.composite
def tfgformer_cases(draw, most_positions):
    """Any network of the family whose map has at most this many positions."""
    sensors = draw(st.integers(2, min(128, most_positions // 64)))
    rows = sensors + sensors % 2
    samples = draw(fft_lengths(64, min(4096, most_positions // rows), step=4))
    windows = st.tuples(st.integers(1, rows), fft_lengths(8, samples, step=2))
    return TFGFormerCase(
        "random",
        sensors,
        samples,
        blocks=draw(st.integers(1, 2)),
        seed=draw(st.integers(0, 1000)),
        gate=draw(st.sampled_from(GATES)),
        fft_window=draw(st.none() | windows),
        options={
            "dilations": draw(st.tuples(*[st.integers(1, MAX_DILATION)] * HEADS)),
            "layers": draw(st.integers(1, MAX_LAYERS)),
            "without": draw(st.just(()) | st.lists(st.sampled_from(PARTS), unique=True)),
            "fft_norm": draw(st.sampled_from(FFT_NORMS)),
        },
    )
