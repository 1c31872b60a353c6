"""Checks of users' arguments, whose errors name the limit."""

from __future__ import annotations

import math
import operator
from collections import Counter
from collections.abc import Iterable
from typing import Literal


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int, or raise a ValueError that names the limit."""
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = None
    if number is None or not low <= number <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return number


def checked_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 < float(rate) < math.inf:
        raise ValueError(f"the sample rate must be a positive number of Hz, not {rate!r}")
    return None if rate is None else float(rate)


def checked_labels(
    what: Literal["channels", "units"], labels: Iterable[str] | None, count: int | None
) -> tuple[str, ...] | None:
    """One string for each of `count` channels. A single unit stands for all of them."""
    if labels is None:
        return None
    if isinstance(labels, str):
        labels = [labels] * ((count or 1) if what == "units" else 1)
    names = tuple(map(str, labels))
    if count is not None and len(names) != count:
        raise ValueError(
            f"{what} must have one entry for each of {count} channels, not {len(names)}"
        )
    if what == "channels" and (repeated := [n for n, k in Counter(names).items() if k > 1]):
        raise ValueError(f"more than one channel is named {repeated[0]!r}")
    return names
