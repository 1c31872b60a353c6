"""One channel whose samples run on from line to line, as strong-motion files have them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from shmfast.recordings.tables.merging import lost_rows

_NUMBER = re.compile(r"\d+")


def samples_in(text: str, count: int | None = None) -> npt.NDArray[np.float64]:
    """The numbers in order. If there are fewer than `count`, the file was cut and the rest lost."""
    try:
        values = _numbers(text)
    except ValueError:
        # In Fortran's columns, a minus sign may stand where the space would be, and D for E.
        spaced = text.upper().replace("D", "E").replace("-", " -").replace("E -", "E-")
        try:
            values = _numbers(spaced)
        except ValueError as error:
            raise ValueError(f"its samples cannot be read ({error})") from None
    if count is None or len(values) == count:
        return values
    # Some programs complete the last line with zeros.
    if values[count:].any():
        raise ValueError(f"its header states {count:,} samples, and it has {len(values):,}")
    kept = min(count, len(values) - (not text[-1:].isspace()))
    whole = lost_rows(count, 1, np.float64)[:, 0]
    whole[: max(kept, 0)] = values[:kept]
    return whole


def _numbers(text: str) -> npt.NDArray[np.float64]:
    words = text.split()
    return np.fromiter(map(float, words), np.float64, len(words))


def looks_wrapped(values: npt.NDArray[np.float64], preamble: Sequence[str]) -> bool:
    """Whether a table with no times is more likely one wrapped channel than several."""
    rows, width = values.shape
    if rows < 3 or width < 3:
        return False
    count = int((~np.isnan(values)).sum())
    is_last_short = values.size - width < count < values.size and np.isnan(values[-1, -1])
    is_counted = count > 20 and str(count) in _NUMBER.findall("".join(preamble))
    if is_counted or (is_last_short and len(preamble) > 2):
        return True
    whole = values[:2000][np.isfinite(values[:2000]).all(axis=1)]
    if len(whole) < 5:
        return False
    # A row's end then runs into the next row's start as each cell runs into its neighbour.
    across = np.abs(np.diff(whole, axis=1)).mean(axis=0)
    around = np.abs(whole[1:, 0] - whole[:-1, -1]).mean()
    down = np.abs(np.diff(whole, axis=0)).mean()
    steps = np.append(across, around)
    is_even = steps.max() < (1.3 + 8 / len(whole)) * steps.min()
    return bool(len(whole) * width >= 40 and is_even and steps.mean() < 0.55 * down)
