"""How well the channels of a short stretch predict each other, by a model's cross-spectra."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from shmfast.models.cross_spectra import NOISE_FLOOR, Group, diagonal, precision
from shmfast.models.segments import SEGMENT, STRIDE, Complexes, Segments
from shmfast.recordings.samples import Doubles, Indices, Mask, in_blocks, median, run_lengths

# A channel with less of the stretch than this, or a gap over this share of it, counts as lost.
_LEAST_MEASURED, _LONGEST_GAP = 0.4, 0.25
# A channel is judged only if the others should predict this share of its power.
_PREDICTABLE = 0.5
# It agrees while its misfit is under _TIMES the usual one plus _SLACK, and its gain within _GAIN.
_TIMES, _SLACK, _GAIN = 3.0, 0.03, 1.3
# A fault that begins or ends changes the residuals by this factor.
_CHANGE = 3.0
_GLITCH = 20.0
_UPSAMPLING = 8  # lags are found to this fraction of a row
_TINY = 1e-30


class Fault(NamedTuple):
    """A channel that holds `gain` times the signal of channel `source`, `lag` rows late."""

    label: str
    source: int
    gain: float = 1.0  # 0 for one that follows no other
    lag: float = 0.0


Faults = Mapping[int, Fault]


class Agreement(NamedTuple):
    """Each channel against what the others predict of it."""

    used: Mask
    judged: Mask  # used, and predictable
    # The power of the difference over the geometric mean of the two powers: 0.5 for a gain of 2,
    # 2 for unrelated signals, and 4 for a reversed one.
    misfit: Doubles
    usual: Doubles  # the misfit that the model expects
    excess: Doubles  # over 1 for a channel that disagrees
    unexplained: Doubles  # as a share of its power
    level: Doubles  # its power, over what the model leaves unexplained

    @property
    def holds(self) -> bool:
        return bool(self.excess.max() < 1)


class Predictor:
    """Predicts each used channel from the others, given the cross-spectra that they should have."""

    def __init__(self, expected: Complexes, used: Mask) -> None:
        self.used, self._power = used, diagonal(expected) * used + _TINY
        inverse = precision(expected * np.outer(used, used))
        # The allowance for lost samples is rough, and may leave a bin with no valid inverse.
        self._left = 1 / np.maximum(diagonal(inverse), 0.5 / (self._power + 1e-9))
        self._residual = inverse * self._left[..., None]
        self._weights = _weights(self._power, self._left)

    def agreement(self, products: Complexes) -> Agreement:
        own, missed = diagonal(products), self._residual @ products
        # A bin that is much louder than in the model, as when a machine has started, is held down.
        levels = np.sort((own / self._power)[:, self.used])[:, (self.used.sum() - 1) // 2]
        loud = np.maximum(levels / (np.sort(levels)[len(levels) // 2] + _TINY), 1)
        residual = (missed * self._residual.conj()).real.sum(axis=2)
        parts = np.array([own, diagonal(missed), residual, self._power, self._left])
        power, crossed, left, should, may = (parts * (self._weights / loud[:, None])).sum(1) + _TINY
        shared, predicted = power - crossed, np.maximum(power - 2 * crossed + left, _TINY)
        share = np.minimum(may / should, 0.999)
        judged = self.used & (share < 1 - _PREDICTABLE)
        misfit, usual = left / np.sqrt(power * predicted), share / np.sqrt(1 - share)
        # Noise lowers both of these ratios, so only a gain can raise one.
        gain = np.maximum(shared / predicted, shared / power)
        excess = np.maximum(
            misfit / (_TIMES * usual + _SLACK), (gain - 1) / np.maximum(_GAIN - 1, 2 * share)
        )
        return Agreement(
            self.used, judged, misfit, usual, excess * judged, left / power, power / may
        )

    def misses(self, spectra: Complexes) -> Doubles:
        """For each segment, how badly the channels are predicted, over how badly they should be."""
        weights = self._weights[:, None]
        left = (weights * np.abs(spectra @ self._residual.swapaxes(1, 2)) ** 2).sum(axis=0)
        power = (weights * np.abs(spectra) ** 2).sum(axis=0)
        left /= (self._weights * self._left).sum(axis=0) + _TINY
        power /= (self._weights * self._power).sum(axis=0) + _TINY
        return (left @ self.used + _TINY) / (median(power[:, self.used].T) + _TINY)


class Stretch:
    """Rows of one group of channels, with NaN where lost."""

    def __init__(self, rows: Doubles, group: Group) -> None:
        self._rows, self._group = _without_glitches(group.scaled(rows)), group
        self._segments = Segments(self._rows, group.bins)
        self._shifted: dict[bytes, Segments] = {bytes(8 * rows.shape[1]): self._segments}
        self._predictors: dict[frozenset[int], Predictor] = {}
        self._agreements: dict[frozenset[tuple[int, Fault]], Agreement] = {}
        lost = np.isnan(self._rows)
        self._measured = 1 - lost.mean(axis=0)
        unbroken = self._measured > 1 - _LONGEST_GAP
        if not unbroken.all():
            unbroken = run_lengths(lost).max(axis=0) <= _LONGEST_GAP * len(rows)
        # What rounding leaves of a constant is no signal.
        varies = self._segments.powers() > 1e-12
        self.live: Mask = (self._measured > _LEAST_MEASURED) & unbroken & varies
        self.dead: Mask = ~self.live & (group.scales > 0)

    def agreement(self, faults: Faults) -> Agreement:
        """With those faults undone, and without the channels that follow no other."""
        if (key := frozenset(faults.items())) not in self._agreements:
            if any(fault.gain for fault in faults.values()):
                products, expected, used = self._corrected(faults)
                self._agreements[key] = Predictor(expected, used).agreement(products)
            else:
                self._agreements[key] = self.predictor(faults).agreement(self._segments.products)
        return self._agreements[key]

    def predictor(self, without: Iterable[int] = ()) -> Predictor:
        if (key := frozenset(without)) not in self._predictors:
            used = self.live & ~np.isin(np.arange(len(self.live)), list(key))
            self._predictors[key] = Predictor(self._segments.expected(self._group.matrices), used)
        return self._predictors[key]

    def misses_briefly(self) -> bool:
        """Whether a few segments hold most of what the predictions miss."""
        misses = np.sort(self.predictor().misses(self._segments.spectra))
        return bool(misses[-len(misses) // 4 :].sum() > 0.55 * misses.sum())

    def change(self, without: Collection[int]) -> int | None:
        """The row near which the channels begin or cease to agree, if there is one."""
        if self.live.sum() - len(without) < 2:
            return None
        misses = np.log(self.predictor(without).misses(self._segments.spectra))
        before = np.arange(1, len(misses))
        sums = np.cumsum(misses - misses.mean())[:-1]
        sizes = before * before[::-1] / len(misses)
        best = int((sums**2 / sizes).argmax())
        return (
            (best + 1) * STRIDE + STRIDE // 2 if abs(sums / sizes)[best] > np.log(_CHANGE) else None
        )

    def matches(self, channel: int, witnesses: Mask) -> tuple[float, float, float]:
        """A channel's gain over what `witnesses` predict of it; then its best lag, and its gain
        at that lag."""
        segments, matrices = self._segments, self._group.matrices[:-1]
        expected = segments.expected(self._group.matrices) * np.outer(witnesses, witnesses)
        crossed = matrices[:, :, channel] * segments.coverage[0].diagonal() * witnesses
        taps = (precision(expected) @ crossed[..., None]).conj()
        power = diagonal(matrices)[:, channel] * segments.spectra.shape[1] + _TINY
        left = np.maximum(power - (taps[..., 0] * crossed).real.sum(axis=1), 0)
        weights = _weights(power, left + NOISE_FLOOR * power)
        pair = np.concatenate([segments.spectra[..., [channel]], segments.spectra @ taps], axis=2)
        own, predicted = segments.signal(pair * np.sqrt(weights)[:, None, None]).T
        size = 2 * len(own)
        cross = np.fft.rfft(own, size) * np.fft.rfft(predicted, size).conj()
        gains = np.fft.irfft(cross, size * _UPSAMPLING) * _UPSAMPLING
        gains /= predicted @ predicted * self._measured[channel] + _TINY
        lags = np.arange(-len(gains) // 4, len(gains) // 4)
        best = int(lags[gains[lags].argmax()])
        return float(gains[0]), best / _UPSAMPLING, float(gains[best])

    def likeliest_order(self, guess: Indices) -> Indices:
        """For each channel, the one whose signal it holds, by exchanging live ones in `guess`."""
        live, order = np.flatnonzero(self.live), guess.copy()
        sources, places = guess[live], np.arange(len(live))
        scales = self._group.scales / self._group.scales.max()
        sizes = np.outer(scales, scales)
        expected = self._segments.expected(self._group.matrices, np.argsort(guess))
        inverse = precision(expected[:, sources][:, :, sources]) / sizes[sources][:, sources]
        products = (self._segments.products * sizes)[:, live][:, :, live]

        def of_differences(matrices: Complexes) -> Doubles:
            half = diagonal(matrices)[..., None] - matrices.real
            return half + half.swapaxes(1, 2)

        for _ in range(2 * len(live)):
            moved = products[:, places][:, :, places]
            both = inverse @ moved
            # An exchange is a reflection, so its effect on the whitened power has a closed form.
            change = of_differences(inverse) * of_differences(moved) - 2 * of_differences(both)
            total = diagonal(both).sum(axis=1)[:, None, None] + _TINY
            savings = -np.log(np.maximum(1 + change / total, 1e-9)).mean(axis=0)
            if savings.max() < 0.02:
                break
            pair = np.array(divmod(savings.argmax(), len(live)))
            places[pair] = places[pair[::-1]]
        order[live[places]] = sources
        return order

    def _corrected(self, faults: Faults) -> tuple[Complexes, Complexes, Mask]:
        """The cross-spectra as measured and as expected, and the channels that are in them."""
        bins, scales, used = self._group.bins, self._group.scales, self.live.copy()
        holders, lags = np.arange(len(used)), np.zeros(len(used), np.int64)
        factors = np.ones((len(bins), len(used)), complex)
        used[list(faults)] = False
        for channel, (_, source, gain, lag) in faults.items():
            if gain:
                used[source], holders[source], lags[channel] = True, channel, round(lag)
                turn = np.exp(2j * np.pi * (lag - round(lag)) * bins / SEGMENT)
                factors[:, source] = turn * scales[channel] / scales[source] / gain
        if (key := lags.tobytes()) not in self._shifted:
            columns = [shifted(x, -int(lag)) for x, lag in zip(self._rows.T, lags, strict=True)]
            self._shifted[key] = Segments(np.stack(columns, axis=1), bins)
        segments = self._shifted[key]
        products = segments.products[:, holders[:, None], holders] * factors[..., None]
        expected = segments.expected(self._group.matrices, holders)
        return products * factors[:, None].conj(), expected, used


def shifted(column: Doubles, lag: int) -> Doubles:
    """`lag` rows later, with NaN where nothing moves in."""
    moved = np.roll(column, lag)
    moved[slice(lag) if lag >= 0 else slice(lag, None)] = np.nan
    return moved


def _without_glitches(rows: Doubles) -> Doubles:
    """Blocks in which a channel is stuck, or it alone is far too loud, count as lost."""
    blocks = in_blocks(rows, STRIDE)
    ranges = np.fmax.reduce(blocks, axis=1) - np.fmin.reduce(blocks, axis=1)
    sizes = ranges / median(np.where(ranges > 0, ranges, np.nan))
    alone = sizes > _GLITCH * np.fmax(median(sizes.T), 1)[:, None]
    return np.where(np.repeat(alone | (ranges == 0), STRIDE, axis=0)[: len(rows)], np.nan, rows)


def _weights(power: Doubles, left: Doubles) -> Doubles:
    """A bin counts for a channel as far as the others predict it there."""
    return np.maximum(1 - left / power, 0) ** 2 / np.sqrt(left)
