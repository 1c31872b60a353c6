"""How a recording is cut into the hours that HAT judges."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import numpy.typing as npt

from shmfast.networks.architecture import HAT_RATE, SEGMENT
from shmfast.networks.hat_preparation import prepare_for_hat
from shmfast.recordings.contents import RATE_TOLERANCE
from shmfast.recordings.recording import Recording

HOUR = 3600
SHORTEST = 600
SEGMENT_SECONDS = SEGMENT / HAT_RATE
# A logger's ten minutes at 10 Hz may be a little less by another clock.
_SLACK = 1 + RATE_TOLERANCE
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
    if recording.rate * _SLACK < HAT_RATE:
        return f"HAT needs {HAT_RATE:g} Hz or more, and the recording is at {recording.rate:g} Hz"
    if (seconds := len(recording.data) / recording.rate) * _SLACK < SHORTEST:
        return f"HAT needs 10 minutes or more, and the recording has {seconds:g} s"
    return None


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
    count = 1 + int((seconds - SHORTEST / _SLACK) // HOUR)
    starts = [round(hour * HOUR * recording.rate) for hour in range(max(1, count))]
    return [slice(*ends) for ends in pairwise([*starts, len(recording.data)])]


def prepared(channel: npt.NDArray[np.floating], rate: float) -> npt.NDArray[np.float32]:
    """HAT's input for one channel's stretch. A last segment that is all but whole is kept."""
    rate = max(rate, HAT_RATE)
    segments = int(len(channel) / rate * _SLACK**2 / SEGMENT_SECONDS)
    short = int(segments * SEGMENT_SECONDS * rate) - len(channel)
    whole = np.pad(channel, (0, short + 1), "reflect") if short > 0 else channel
    return prepare_for_hat(whole[None], rate)[0]
