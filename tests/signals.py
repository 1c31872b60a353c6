"""Recordings and losses for the tests of repair, Stream and evaluate."""

import numpy as np

from helpers import EXAMPLES

PALISADEN = np.load(EXAMPLES / "palisaden_truth.npy").astype(np.float64)
SPREAD = PALISADEN.std(axis=0)


def mixed_loss(shape, seed=0):
    """A tenth of the samples at random, and a gap in each channel."""
    rng = np.random.default_rng(seed)
    rows = np.arange(shape[0])[:, None] - rng.integers(shape[0], size=shape[1])
    return (rng.random(shape) < 0.1) | ((rows >= 0) & (rows < shape[0] // 25))


def without(truth, lost):
    return np.where(lost, np.nan, truth)


def held(truth, lost):
    """Each lost sample repeats the last measured one."""
    rows = np.maximum.accumulate(np.where(lost, 0, np.arange(len(truth))[:, None]))
    return np.take_along_axis(truth, rows, axis=0)


def miss(data, truth, lost, spread=SPREAD):
    """The RMS error over lost samples, in standard deviations."""
    return np.sqrt(np.mean(((data - truth) / spread)[lost] ** 2))
