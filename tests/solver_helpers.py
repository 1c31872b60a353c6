"""The linear method's solve by its definition, as the reference for the native one."""

import numpy as np


def random_whitening(channels, order, rng):
    side = (order + 1) * channels
    return np.eye(side) + np.tril(rng.normal(0, 0.5 / np.sqrt(side), (side, side)))


def inverse_covariance(whitening, channels, rows):
    state, size = len(whitening) - channels, rows * channels
    q, last = np.zeros((size, size)), whitening[state:]
    q[:state, :state] = whitening[:state, :state].T @ whitening[:state, :state]
    one_row = last.T @ last
    for start in range(0, size - state, channels):
        q[start : start + len(one_row), start : start + len(one_row)] += one_row
    return q


def dense_solve(whitening, window):
    """The lost samples' likeliest values, and their covariance."""
    rows, channels = window.shape
    padded = np.full((max(rows, len(whitening) // channels - 1), channels), np.nan)
    padded[:rows] = window
    x, count = padded.ravel(), np.isnan(window).sum()
    lost = np.isnan(x)
    q = inverse_covariance(whitening, channels, len(padded))[lost]
    covariance = np.linalg.inv(q[:, lost] + 1e-3 * np.eye(len(q)))
    return (covariance @ -(q[:, ~lost] @ x[~lost]))[:count], covariance[:count, :count]
