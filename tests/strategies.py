"""Property tests import Hypothesis through here, so that they are seeded."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from conformance import TFGFormerCase

__all__ = ["example", "given", "settings", "st", "tfgformer_cases"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
