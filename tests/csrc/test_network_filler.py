"""What surrounds a network: its windows, their scaling, and what stands in for it."""

import weakref

import numpy as np
import pytest

from shmfast.extensions import _native

from strategies import example, fft_lengths, given, settings, st


def copying(x):
    """A network that gives the second channel the first one's scaled samples."""
    return np.where(np.isnan(x), np.nan_to_num(x[:, :, [0, 0]]), x)


def filler_of(window, network=copying, rule="window"):
    return _native.NetworkFiller(_native.WindowScaler(rule, [0, 5], [1, 2]), window, network, None)


def filled(window, blocks, *how):
    filler = filler_of(window, *how)
    return np.concatenate([*map(filler.push, blocks), filler.finish()])


def waves(length, loss):
    signal = np.sin(np.arange(length)[:, None] / [20, 30]) * [1, 2] + [0, 5]
    return np.where(np.random.default_rng(0).random(signal.shape) < loss, np.nan, signal)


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


def test_the_last_level_is_held_where_no_window_measures_anything():
    signal = waves(1000, 0)
    signal[256:800] = np.nan
    whole = filled(64, [signal])
    np.testing.assert_allclose(whole[288:768], np.tile(whole[224:288].mean(axis=0), (480, 1)))
    assert np.array_equal(filled(64, np.array_split(signal, 37)), whole)
    assert np.isnan(filled(64, [signal[256:]])[:512]).all()


@pytest.mark.parametrize(("rule", "falls_back"), [("window", True), ("standard", False)])
def test_a_line_stands_in_for_a_network_that_cannot_follow(rule, falls_back):
    whole = filled(256, [waves(1024, 0.2)], np.nan_to_num, rule)
    assert (np.abs(whole - waves(1024, 0)).max() < 0.2) == falls_back


@pytest.mark.parametrize(("pushed", "more"), [(0, 10), (40, 0), (200, 0), (200, 5), (200, 100)])
def test_a_peek_runs_the_network_once_on_the_latest_window(pushed, more):
    batches, signal = [], waves(400, 0.3)
    filler = filler_of(64, lambda x: batches.append(len(x)) or copying(x), "standard")
    first, end = filler.push(signal[:pushed]), pushed + more
    batches.clear()
    latest = filler.peek(signal[pushed:end], 10)
    assert batches == [1]
    alone = filled(64, [signal[max(end - 64, 0) : end]], copying, "standard")
    assert np.array_equal(latest, alone[-10:])
    later = np.concatenate([first, filler.push(signal[pushed:]), filler.finish()])
    assert np.array_equal(later, filled(64, [signal], copying, "standard"))


def test_a_peek_at_more_than_a_window():
    signal = waves(300, 0.3)
    latest = filler_of(64).peek(signal, 200)
    assert np.array_equal(latest, filled(64, [signal[100:]]))


def test_the_network_lives_as_long_as_any_filler_of_it():
    def network(x):
        raise KeyError("from the network")

    alive, filler = weakref.ref(network), filler_of(64, network).fresh()
    del network
    with pytest.raises(KeyError, match="from the network"):
        filler.push(waves(64, 0.3))
    del filler
    assert alive() is None
