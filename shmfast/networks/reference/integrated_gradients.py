"""Integrated Gradients (Sundararajan, Taly and Yan, 2017), from a baseline of zeros."""

from __future__ import annotations

import itertools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# The share of the change in the value that the attributions may miss.
TOLERANCE = 0.01
_FIRST_STEPS, _MOST_STEPS = 8, 256


class _Point(NamedTuple):
    at: float  # from 0, the baseline, to 1, the input
    value: float
    gradient: Tensor
    slope: float  # along the path


def integrated_gradients(
    value_and_gradient: Callable[[Tensor], tuple[float, Tensor]], x: Tensor
) -> Tensor:
    """Each sample's share of f(x) - f(0), by the trapezoid rule along the line from 0 to x.

    The value changes in a few short stretches of that line, which even steps would miss. Each
    step's error shows against the values at its ends, so the worst is halved until all are small.
    """

    def point(at: float) -> _Point:
        value, gradient = value_and_gradient(at * x)
        return _Point(at, value, gradient, float(gradient @ x))

    points = [point(n / _FIRST_STEPS) for n in range(_FIRST_STEPS + 1)]
    change = abs(points[-1].value - points[0].value)
    rounding = 16 * torch.finfo(x.dtype).eps * max(abs(p.value) for p in points)
    allowed = TOLERANCE * change + rounding
    while True:
        errors = [
            (a.slope + b.slope) / 2 * (b.at - a.at) - (b.value - a.value)
            for a, b in itertools.pairwise(points)
        ]
        # The second term keeps large errors from cancelling by luck.
        if abs(sum(errors)) + math.hypot(*errors) <= allowed or len(errors) == _MOST_STEPS:
            break
        worst = errors.index(max(errors, key=abs))
        points.insert(worst + 1, point((points[worst].at + points[worst + 1].at) / 2))
    if (missed := abs(sum(errors))) > allowed:
        warnings.warn(f"the saliency misses {missed:.2g} of a change of {change:.2g}", stacklevel=2)
    steps = [(a.gradient + b.gradient) / 2 * (b.at - a.at) for a, b in itertools.pairwise(points)]
    return x * torch.stack(steps).sum(0)
