"""How a recording is cut into the hours that HAT judges."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import numpy.typing as npt

from shmfast.extensions import _native
from shmfast.networks.architecture import HAT_RATE, SEGMENT
from shmfast.recordings.recording import Recording

HOUR = 3600
SHORTEST = _native.SHORTEST_STRETCH
SEGMENT_SECONDS = SEGMENT / HAT_RATE
_WIDE = 512  # channels


def reason_to_refuse(recording: Recording) -> str | None:
    """Why `recording` cannot be diagnosed, or None if it can."""
    rate, (samples, channels) = recording.rate, recording.data.shape
    if rate is None:
        return "diagnosis needs the sample rate: give --rate, or rate= in Python"
    if channels > max(samples, _WIDE):
        return f"the array must be (samples, channels), and this one has {channels} channels"
    return None


def out_of_reach(recording: Recording) -> str | None:
    """Why HAT cannot judge `recording`, or None if it can."""
    if reason := reason_to_refuse(recording):
        return reason
    assert recording.rate
    return _native.out_of_reach(len(recording.data), recording.rate) or None


def hours_for_hat(recording: Recording) -> list[Recording]:
    """The stretches, to train or to score HAT on."""
    if reason := out_of_reach(recording):
        raise ValueError(reason)
    return [recording.rows(rows) for rows in stretches(recording)]


def stretches(recording: Recording) -> list[slice]:
    """The rows of each hour from the first sample. A tail of under 10 minutes joins the last."""
    if reason := reason_to_refuse(recording):
        raise ValueError(reason)
    assert recording.rate
    seconds = len(recording.data) / recording.rate
    count = 1 + int((seconds - SHORTEST / _native.CLOCK_SLACK) // HOUR)
    starts = [round(hour * HOUR * recording.rate) for hour in range(max(1, count))]
    return [slice(*ends) for ends in pairwise([*starts, len(recording.data)])]


def prepared(channel: npt.NDArray[np.floating], rate: float) -> npt.NDArray[np.float32]:
    """HAT's input for one channel's stretch. A last segment that is all but whole is kept."""
    return _native.prepare_stretch(channel, rate)
