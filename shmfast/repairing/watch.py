"""Follows which channels of a signal disagree with its model, hop by hop."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from shmfast.models.cross_spectra import CrossSpectra, Group
from shmfast.models.segments import STRIDE, Segments, block_means
from shmfast.recordings.contents import listed
from shmfast.recordings.samples import Doubles, Samples
from shmfast.repairing.agreement import Fault, Faults, Predictor, Stretch
from shmfast.repairing.blame import Mismatch, blame

HOP = 512  # block means. Each hop is judged together with the next.
# A channel is trusted again after agreeing this many times in a row.
_PROBATION = 2
# After this many hops in a row, a fault takes another name, or a model is given up.
_PERSISTENT = 3
# Short cuts are checked against a full search after this many hops.
_REFRESH = 16
_READINGS = 64
_PUT_OFF = 3
_DOUBT = 0.6


class Episode(NamedTuple):
    """Rows over which one channel had one fault."""

    start: int
    stop: int
    channel: int
    fault: Fault
    hops: int  # in how many it was seen
    began: int  # the rows between which it seems to have lasted
    ended: int


class Watch:
    """Channels are in the model's order. The result does not depend on later hops."""

    def __init__(self, spectra: CrossSpectra, keep: int | None = None) -> None:
        """`keep` limits how many past episodes are remembered."""
        self._step, self.hop = spectra.step, HOP * spectra.step
        self._groups = [_GroupWatch(group) for group in spectra.groups]
        self._open: dict[int, _Readings] = {}
        self._past: deque[Episode] = deque(maxlen=keep)
        self._put_off: list[Samples] = []
        self._position = 0
        self.mismatch: Mismatch | None = None  # of the latest hop
        self.last_mismatch: Mismatch | None = None
        self.mismatched = self._fitted = self._in_a_row = 0  # counts of hops

    def advance(self, rows: Samples, urgent: bool = True) -> Faults:
        """The faults in the first hop of `rows`, which hold the next hop too, or end the signal.

        A few hops that are not `urgent` may be put off, and judged only if a later one disagrees.
        """
        calm = not self.mismatch and all(watch.is_calm for watch in self._groups)
        if calm and not urgent and len(self._put_off) < _PUT_OFF and len(rows) == 2 * self.hop:
            self._put_off.append(rows.copy())
            return {}
        put_off, self._put_off = self._put_off, []
        if put_off:
            means = block_means(rows, self._step)
            if all(watch.glance(means[:, watch.group.columns]) for watch in self._groups):
                self._position += (len(put_off) + 1) * self.hop
                self._fitted += len(put_off) + 1
                return {}
        for earlier in put_off:
            self._judged(earlier)
        return self._judged(rows)

    def _judged(self, rows: Samples) -> Faults:
        means = block_means(rows, self._step)
        verdicts = [watch.judge(means[:, watch.group.columns]) for watch in self._groups]
        self._count(verdicts)
        distrusted = {w.group.columns.start + c for w in self._groups for c in w.distrusted}
        for channel in sorted(self._open.keys() - distrusted):
            self._past.append(self._open.pop(channel).episode(channel, self._position))
        for watch, verdict in zip(self._groups, verdicts, strict=True):
            if isinstance(verdict, Mapping):
                first, began = watch.group.columns.start, self._position + watch.began * self._step
                for channel, (label, source, gain, lag) in verdict.items():
                    fault = Fault(label, first + source, gain, lag * self._step)
                    self._note(first + channel, fault, began)
        self._position += min(self.hop, len(rows))
        return {channel: readings.fault() for channel, readings in self._open.items()}

    @property
    def episodes(self) -> list[Episode]:
        lasting = [readings.episode(c, self._position) for c, readings in self._open.items()]
        return sorted([*self._past, *lasting], key=lambda episode: (episode.start, episode.channel))

    @property
    def mostly_mismatched(self) -> bool:
        return self.mismatched > self._fitted

    def _count(self, verdicts: Sequence[Faults | Mismatch | None]) -> None:
        if mismatches := [verdict for verdict in verdicts if isinstance(verdict, Mismatch)]:
            self.mismatched, self._in_a_row = self.mismatched + 1, self._in_a_row + 1
            found = mismatches[0] if len(verdicts) == 1 else Mismatch(None)
            # A model that has fitted so far is not given up for one odd stretch.
            if found.order is not None:
                self.mismatch = found
            elif self.mostly_mismatched or self._in_a_row >= _PERSISTENT:
                self.mismatch = self.mismatch or found
            self.last_mismatch = self.mismatch or self.last_mismatch
        elif any(verdict is not None for verdict in verdicts):
            self._fitted, self._in_a_row, self.mismatch = self._fitted + 1, 0, None

    def _note(self, channel: int, fault: Fault, began: int) -> None:
        readings = self._open.setdefault(channel, _Readings(self._position, began))
        if readings.is_overruled_by(fault):
            change = self._position - (_PERSISTENT - 1) * self.hop
            self._past.append(readings.episode(channel, change))
            readings = self._open[channel] = _Readings(change, change)
        readings.add(fault, self._position + 2 * self.hop)


class _GroupWatch:
    def __init__(self, group: Group) -> None:
        self.group = group
        self.distrusted: dict[int, int] = {}  # each with the hops of probation that it has left
        self.began = 0  # the row of the latest stretch from which its verdict holds
        self._last: Faults = {}
        self._predictor: Predictor | None = None
        # For each channel, the hops in a row in which it disagreed and could not be blamed.
        self._unexplained = np.zeros(len(group.scales), int)
        self._steady = 0  # hops since the verdict changed

    @property
    def is_calm(self) -> bool:
        return self._predictor is not None

    def glance(self, rows: Doubles) -> bool:
        """Whether the second hop agrees as the last stretch did, which spares a full look."""
        if not self._predictor or len(rows) < HOP + HOP // 2:
            return False
        segments = Segments(self.group.scaled(rows[HOP:]), self.group.bins)
        return self._predictor.agreement(segments.products).holds

    def judge(self, rows: Doubles) -> Faults | Mismatch | None:
        if len(rows) < (HOP if self._steady or self._last else HOP // 2):
            return None
        self._steady += 1
        careful = self._steady % _REFRESH == 0
        if not careful and self.glance(rows):
            return {}

        stretch = Stretch(rows, self.group)
        if stretch.live.sum() < 2:
            self._predictor = None
            return None
        verdict = blame(stretch, () if careful or self._steady < 4 else self._last)
        self.began, change = 0, None
        if verdict != {} and _names(verdict) != _names(self._last):
            change = stretch.change(self.distrusted) or stretch.change(())
        if self._predictor and not verdict and stretch.agreement({}).excess.max() > _DOUBT:
            change = change or HOP - STRIDE  # the second hop may be worse than the two together
        self._predictor = None
        if change:
            # A fault in part of a stretch can pass for another, or for another channel's.
            part = rows[: change - STRIDE] if change > HOP + STRIDE else rows[change + STRIDE :]
            if len(part) >= HOP // 2 and (part_alone := Stretch(part, self.group)).live.sum() > 1:
                stretch, self.began = part_alone, change * (change <= HOP + STRIDE)
                verdict = blame(stretch)
        if verdict is None or isinstance(verdict, Mismatch):
            self._unexplained = (self._unexplained + 1) * (stretch.agreement({}).excess > 1)
            return verdict

        if (hops := self._unexplained[list(verdict)].max(initial=0)) > 1:
            self.began = (1 - min(int(hops), _REFRESH)) * HOP
        self._unexplained[:] = 0
        if _names(verdict) != _names(self._last):
            self._steady = 1
        self._last = verdict
        cleared = stretch.agreement(verdict).judged
        waiting = {c: hops - int(cleared[c]) for c, hops in self.distrusted.items()}
        self.distrusted = {c: hops for c, hops in waiting.items() if hops}
        self.distrusted |= dict.fromkeys(verdict, _PROBATION)
        if not (change or self.distrusted or stretch.dead[~np.isnan(rows[-1])].any()):
            self._predictor = stretch.predictor()
        return verdict


class _Readings:
    """What the latest hops made of one channel's fault."""

    def __init__(self, start: int, began: int) -> None:
        self._start, self._began, self._seen, self._count = start, began, began, 0
        self._faults: deque[Fault] = deque(maxlen=_READINGS)

    def add(self, fault: Fault, until: int) -> None:
        self._seen = until
        self._faults.append(fault)
        self._count += 1

    def is_overruled_by(self, fault: Fault) -> bool:
        latest = {earlier[:2] for earlier in list(self._faults)[1 - _PERSISTENT :]}
        return self._count > 3 * _PERSISTENT and latest == {fault[:2]} != {self.fault()[:2]}

    def fault(self) -> Fault:
        """The most frequent, at its median size. A fault that has a correction wins a tie."""
        counts = Counter(fault[:2] for fault in self._faults)
        name = max(counts, key=lambda name: (counts[name], name[0] != "detached"))
        _, _, gains, lags = zip(*(f for f in self._faults if f[:2] == name), strict=True)
        return Fault(*name, median(gains), median(lags))

    def episode(self, channel: int, stop: int) -> Episode:
        ended = min(self._seen, stop)
        return Episode(self._start, stop, channel, self.fault(), self._count, self._began, ended)


def _names(verdict: Faults | Mismatch | None) -> dict[int, str] | None:
    if verdict is None or isinstance(verdict, Mismatch):
        return None
    return {channel: fault.label for channel, fault in verdict.items()}


def described(fault: Fault, names: Sequence[str], rate: float | None) -> str:
    """A fault and its size, for people. `names` are in the model's order."""
    if fault.label == "swapped":
        return f"it holds the signal of channel {names[fault.source]}"
    if fault.label == "detached":
        return "it no longer moves with the other channels"
    gain = f"it reads {fault.gain:.3g} times what the other channels imply"
    if fault.label != "clock":
        return gain
    lag = f"{abs(fault.lag):.1f} samples"
    lag = f"{abs(fault.lag) / rate:.3g} s ({lag})" if rate else lag
    return f"it is {lag} {'late' if fault.lag > 0 else 'early'}" + (
        f", and {gain}" if not 0.8 < fault.gain < 1.25 else ""
    )


def explained(mismatch: Mismatch, names: Sequence[str]) -> str:
    """Why a model does not fit, for people."""
    if mismatch.order is None:
        return (
            "the model does not fit: most channels contradict what the others "
            "imply. It may be of another structure, or have its channels in another order"
        )
    order = listed([names[channel] for channel in np.argsort(mismatch.order)])
    return (
        "the model does not fit: the channels seem to be in another order. "
        f"Taken as {order}, they fit"
    )
