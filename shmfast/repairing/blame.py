"""Finds the few channels whose faults explain why a stretch disagrees with its model.

A healthy neighbour can be predicted worse than the culprit. So this asks which channels, left out,
restore the agreement of the rest; names a fault for each; and keeps the likeliest such account.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from shmfast.recordings.samples import Indices
from shmfast.repairing.agreement import Agreement, Fault, Faults, Stretch

# Undoing a fault must divide its channel's misfit by this.
_RELIEF = 1.6
_LEAST_GAIN = 1.25
# The misfit from which a channel that no correction helps is detached.
_DETACHED = 0.8
_DISTURBED = 0.5  # and that up to which a healthy one may only be disturbed
# What one more fault costs an account, in the logarithm of the power that is left unexplained.
_PRICE = 0.7
_MOST_FAULTS, _WITNESSES = 4, 2
# For each number of faults, so many of the best sets go on, each with its worst channels.
_BEAM, _SUSPECTS = 3, 6
_MOST_GUESSES = 16
_SLIGHT = 1.2  # an excess that is not worth a search
_MILD = 3.0  # an excess that a knock near one sensor can cause


class Mismatch(NamedTuple):
    """The model does not fit at all."""

    order: Indices | None  # for each channel, the one whose signal it holds, if that is the cause


class _Account(NamedTuple):
    cost: float
    faults: Faults
    order: Indices | None = None  # if it only moves channels


def blame(stretch: Stretch, likely: Collection[int] = ()) -> Faults | Mismatch | None:
    """The faulty channels, or None if the stretch does not tell. `likely` are tried first."""
    live = int(stretch.live.sum())
    if live < 2 or not (first := stretch.agreement({})).judged.any():
        return None
    if first.holds:
        return {}
    excess = first.excess.max()
    if (excess < _SLIGHT and not likely) or (excess < _MILD and stretch.misses_briefly()):
        return None
    most = min(_MOST_FAULTS, live // 2, live - _WITNESSES)
    known = frozenset(channel for channel in likely if stretch.live[channel])
    accounts = list(_accounts(stretch, known)) if 0 < len(known) <= most else []
    if not accounts:
        accounts = list(_search(stretch, most))
        simple = any(len(account.faults) == 1 for account in accounts)
        accounts += _reorderings(stretch, with_dead=not simple and first.excess.max() > 2)
    if accounts:
        _, faults, order = min(accounts, key=lambda account: account.cost)
        return Mismatch(order) if order is not None and len(faults) > max(live / 2, 2) else faults
    worst = np.argsort(-first.excess)[:_SUSPECTS].tolist() if most else []
    rests = [stretch.agreement(_detached([channel])) for channel in worst]
    if live > 3 and _wrong_share(first) > 1 / 2 and all(_wrong_share(r) > 1 / 3 for r in rests):
        return Mismatch(None)
    return None


def _wrong_share(agreement: Agreement) -> float:
    # The sensors' own noise agrees with nothing either, but it is no louder than in the model.
    wrong = (agreement.misfit > _DETACHED) & (agreement.level > 3) & agreement.judged
    return float(wrong.sum() / max(agreement.judged.sum(), 1))


def _is_restored(stretch: Stretch, agreement: Agreement) -> bool:
    """Beside a gross fault, a healthy channel that is disturbed for a while may miss a little."""
    allowed = np.clip(stretch.agreement({}).excess.max() / 4, 1, _MILD)
    return bool((agreement.excess < np.where(agreement.misfit < _DISTURBED, allowed, 1)).all())


def _reorderings(stretch: Stretch, with_dead: bool) -> Iterator[_Account]:
    """`with_dead` also tries a dead channel in each other's place, in a small array."""
    own, dead = np.arange(len(stretch.live)), np.flatnonzero(stretch.dead)
    guesses = [own]
    if with_dead and 0 < len(dead) * len(own) <= _MOST_GUESSES:
        for one, other in product(dead, own[stretch.live]):
            guesses.append(np.where(own == one, other, np.where(own == other, one, own)))
    for order in map(stretch.likeliest_order, guesses):
        moved = own[stretch.live & (order != own)].tolist()
        for account in _priced(stretch, [{c: Fault("swapped", int(order[c])) for c in moved}]):
            yield account._replace(order=order)


def _search(stretch: Stretch, most: int) -> Iterator[_Account]:
    def rest(left_out: frozenset[int]) -> Agreement:
        return stretch.agreement(_detached(left_out))

    beam: list[frozenset[int]] = [frozenset()]
    for _ in range(most):
        larger = {
            left_out | {int(channel)}
            for left_out in beam
            for channel in np.argsort(-rest(left_out).excess)[:_SUSPECTS]
            if rest(left_out).used[channel]
        }
        ranked = sorted(larger, key=lambda some: (_surprise(rest(some)), sorted(some)))
        for some in ranked[: 2 * _BEAM]:
            if _is_restored(stretch, rest(some)):
                yield from _accounts(stretch, some)
        # Two faults can pass for one, so agreement ends the search only after one more round.
        if not ranked or rest(beam[0]).holds or rest(beam[0]).excess.max() < 2:
            return
        beam = ranked[:_BEAM]


def _accounts(stretch: Stretch, channels: frozenset[int]) -> Iterator[_Account]:
    """The ways in which just those channels may be at fault."""
    ways = [_detached(channels)]
    for one, other in combinations(sorted(channels), 2):
        ways.append(ways[0] | {one: Fault("swapped", other), other: Fault("swapped", one)})
    for way in ways:
        for channel in sorted(channels):
            if not way[channel].gain:
                way[channel] = _named(stretch, channel, way)
    # With half of the channels at fault, each in its own way, any signal could be explained.
    return _priced(stretch, [way for way in ways if 2 * _causes(way) < stretch.live.sum()])


def _causes(faults: Faults) -> int:
    """A swap counts once."""
    return len({frozenset((channel, fault.source)) for channel, fault in faults.items()})


def _named(stretch: Stretch, channel: int, faults: Faults) -> Fault:
    """The simplest fault that makes a channel agree with the rest."""
    rest = stretch.agreement(_detached(faults))
    gain, lag, late_gain = stretch.matches(channel, rest.used)
    choices = [(1.0, Fault("reversed" if gain < 0 else "gain", channel, gain))]
    if abs(lag) > 0.2:
        choices.append((1.2, Fault("clock", channel, late_gain, lag)))
    taken = {fault.source for fault in faults.values()}
    free = [int(dead) for dead in np.flatnonzero(stretch.dead) if dead not in taken]
    choices += [(1.2, Fault("swapped", dead)) for dead in free[:_SUSPECTS]]
    best, least, allowed = faults[channel], np.inf, max(rest.excess.max(), 1)
    for handicap, fault in choices:
        after, source = stretch.agreement({**faults, channel: fault}), fault.source
        misfit = handicap * after.misfit[source]
        if after.judged[source] and after.excess[source] < allowed and misfit < least:
            best, least = fault, misfit
    return best


def _priced(stretch: Stretch, ways: Iterable[Faults]) -> Iterator[_Account]:
    """Those that restore agreement, and need each of their faults for that."""
    for faults in ways:
        after = stretch.agreement(faults)
        # Channels agree for want of anything to judge, too, once enough of them are left out.
        detached = sum(not fault.gain for fault in faults.values())
        if detached > 1 and after.judged.sum() <= detached:
            continue
        if _is_restored(stretch, after) and all(
            _is_needed(stretch, faults, channel) for channel in faults
        ):
            unexplained = np.log(after.unexplained[after.used]).sum()
            yield _Account(unexplained + _PRICE * len(faults), faults)


def _is_needed(stretch: Stretch, faults: Faults, channel: int) -> bool:
    fault, after = faults[channel], stretch.agreement(faults)
    if fault.label == "swapped":
        before = stretch.agreement({c: f for c, f in faults.items() if f.label != "swapped"})
        return not before.holds and _surprise(before) > _RELIEF * _surprise(after)
    if fault.label == "gain" and 1 / _LEAST_GAIN < fault.gain < _LEAST_GAIN:
        return False
    before = stretch.agreement({c: f for c, f in faults.items() if c != channel})
    least = _RELIEF * after.misfit[channel] if fault.gain else _DETACHED
    return bool(before.excess[channel] > 1 and before.misfit[channel] > least)


def _detached(channels: Iterable[int]) -> dict[int, Fault]:
    return {channel: Fault("detached", channel, 0.0) for channel in channels}


def _surprise(agreement: Agreement) -> float:
    ratios = agreement.misfit / agreement.usual
    return float(np.log(np.maximum(ratios[agreement.judged], 1)).sum())
