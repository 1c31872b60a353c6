"""The windows' overlap and scaling, at every length that a network may have."""

import numpy as np

from shmfast.extensions import _native

from strategies import example, fft_lengths, given, settings, st


def filled(window, blocks):
    """By a network that gives the second channel the first one's scaled samples."""
    scaler = _native.WindowScaler("window", [0, 5], [1, 2])
    filler = _native.OverlapFiller(scaler, window, lambda x: x[:, :, [0, 0]])
    return np.concatenate([*map(filler.push, blocks), filler.finish()])


@settings(max_examples=25)
@given(fft_lengths(64, 4096, step=4), st.floats(1, 4), st.lists(st.integers(0, 5000), max_size=3))
@example(window=100, windows=2.5, cuts=[49, 50])
def test_each_sample_fades_between_the_windows_around_it(window, windows, cuts):
    length, hop = int(windows * window), window // 2
    first = np.random.default_rng(0).standard_normal(length) + np.linspace(0, 3, length)
    signal = np.stack([first, np.full(length, np.nan)], axis=1)

    # Each window takes its own mean out of the first channel. The last ends where the signal does.
    means = np.full(length, np.nan)
    fade = np.sin(np.pi * (np.arange(hop) + 0.5) / window) ** 2
    for start in range(0, length - hop, hop):
        mean = first[min(start, length - window) :][:window].mean()
        shared = np.s_[start : start + hop]
        means[shared] = means[shared] + fade * (mean - means[shared]) if start else mean
        means[start + hop :] = mean

    whole = filled(window, [signal])
    assert np.array_equal(whole[:, 0], first)
    np.testing.assert_allclose(whole[:, 1], 5 + 2 * (first - means), atol=1e-5)
    assert np.array_equal(filled(window, np.split(signal, sorted(cuts))), whole)
