"""How a structure's channels move together at each frequency: what live ones are checked with."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

from shmfast.base.arguments import whole_number
from shmfast.extensions import _native
from shmfast.models.segments import SEGMENT, TAPER, Complexes, segment_sums, wander
from shmfast.recordings.samples import Doubles, Indices, Mask, Samples, median

# The lowest bins hold what is left of the baseline.
_ALL, _LOWEST = np.arange(SEGMENT // 2), 2
_STEPS = (1, 2, 4, 8, 16, 32, 64)
_PLENTY, _CHANCE = 0.8, 0.25  # of `coherence`
# Learning reads at most this many excerpts, each of this many block means.
_EXCERPTS, _EXCERPT_ROWS = 24, 1024


@dataclass(frozen=True, eq=False, repr=False)
class CrossSpectra:
    step: int  # rows in each block mean, which brings slow modes within a segment's reach
    bins: Indices  # of a segment's Fourier transform
    scales: Doubles  # the size of each channel's vibration in those bins; 0 if it has none
    # For each group of channels, over the scales: (bins + 1, channels, channels). The last is the
    # mean over all frequencies, which lost samples spread into every bin.
    matrices: Sequence[Complexes]
    wander: Doubles  # each channel's, as `segments.wander` gives it; NaN if unknown

    @cached_property
    def native(self) -> _native.CrossSpectra:
        packed = np.concatenate([_packed(matrix).ravel() for matrix in self.matrices])
        return _native.CrossSpectra(self.step, self.bins.tolist(), self.scales.tolist(), packed)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native"}

    @property
    def coherence(self) -> float:
        """From 0 to 1: how well the channels predict each other."""
        return float(np.hstack([_predictable(m[:-1])[1] for m in self.matrices]).mean())

    def unexplained(self, dead: Mask) -> Doubles:
        """The power of each dead channel that the live ones do not explain; NaN for a live one."""
        return np.array(self.native.unexplained(dead.tolist()))

    @classmethod
    def learn(cls, signals: Sequence[Samples]) -> CrossSpectra | None:
        """From (samples, channels) arrays of one structure. None if they are too short."""
        if not signals or signals[0].shape[1] < 2:
            return None
        unknown, tried = np.full(signals[0].shape[1], np.nan), []
        for step in _STEPS:
            if not (matrices := _measured(signals, step)):
                break
            tried.append(cls._of(step, matrices, unknown))
            if tried[0].coherence > _PLENTY:
                break
        # A smaller step finds a fault sooner.
        best = max((spectra.coherence for spectra in tried), default=0)
        enough = _PLENTY * best if best > _CHANCE else 0
        for spectra in tried:
            if spectra.coherence >= enough:
                sizes = np.array([wander(signal, spectra.step) for signal in signals])
                return replace(spectra, wander=median(sizes))
        return None

    @classmethod
    def of_covariances(cls, lagged: Doubles) -> CrossSpectra:
        """From the mean of x[t + lag] x[t]' for each lag below SEGMENT."""
        overlaps = np.correlate(TAPER, TAPER, "full")[SEGMENT - 1 :]
        overlaps[0] /= 2
        turns = overlaps * np.exp(-2j * np.pi * np.outer(_ALL, np.arange(SEGMENT)) / SEGMENT)
        halves = [np.tensordot(turns, lagged[:, g, g], 1) for g in _groups(lagged.shape[1])]
        matrices = [_possible(half + half.conj().swapaxes(1, 2)) for half in halves]
        return cls._of(1, matrices, np.full(lagged.shape[1], np.nan))

    @classmethod
    def _of(cls, step: int, matrices: Sequence[Complexes], wander: Doubles) -> CrossSpectra:
        shares = [_predictable(_over_scales(matrix)[0]) for matrix in matrices]
        worth = sum((power * share).sum(axis=1) for power, share in shares)
        # The check inverts a matrix for each frequency, so it takes only the most telling ones.
        best = _LOWEST + np.sort(np.argsort(-np.asarray(worth)[_LOWEST:])[: _native.CHECKED_BINS])
        kept = [np.concatenate([m[best], m.real.mean(axis=0, keepdims=True)]) for m in matrices]
        scaled, scales = zip(*map(_over_scales, kept), strict=True)
        stored = [_unpacked(_packed(matrix)) for matrix in scaled]
        return cls(step, best, np.concatenate(scales), stored, wander)

    def description(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "bins": self.bins.tolist(),
            "scales": self.scales.tolist(),
            "matrices": [base64.b64encode(_packed(m).tobytes()).decode() for m in self.matrices],
            "wander": [None if np.isnan(size) else size for size in self.wander.tolist()],
        }

    @classmethod
    def described(cls, description: dict[str, Any], channels: int) -> CrossSpectra:
        step = whole_number("the spectra's step", description["step"], 1, _STEPS[-1])
        bins = np.array(
            [whole_number("a bin", n, _LOWEST, len(_ALL) - 1) for n in description["bins"]]
        )
        scales, wander = (
            np.array(description[name], float).reshape(channels) for name in ("scales", "wander")
        )
        matrices = [
            np.frombuffer(base64.b64decode(text), "<f4").reshape(
                len(bins) + 1, *[g.stop - g.start] * 2
            )
            for text, g in zip(description["matrices"], _groups(channels), strict=True)
        ]
        packed = np.concatenate([matrix.ravel() for matrix in matrices])
        native = _native.CrossSpectra(step, bins.tolist(), scales.tolist(), packed)  # checks them
        spectra = cls(step, bins, scales, list(map(_unpacked, matrices)), wander)
        vars(spectra)["native"] = native
        return spectra

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CrossSpectra) and self.description() == other.description()

    def __hash__(self) -> int:
        return hash(self.scales.tobytes())


def _diagonal(matrices: npt.NDArray[Any]) -> Doubles:
    return matrices.diagonal(axis1=1, axis2=2).real


def _groups(channels: int) -> list[slice]:
    return [slice(*edges) for edges in pairwise(_native.group_edges(channels))]


def _measured(signals: Sequence[Samples], step: int) -> list[Complexes] | None:
    """Each group's matrices at every bin, or None if there are too few segments."""
    length, groups = _EXCERPT_ROWS * step, _groups(signals[0].shape[1])
    excerpts = [s[top : top + length] for s in signals for top in range(0, len(s), length)]
    excerpts = excerpts[:: -(-len(excerpts) // _EXCERPTS) or 1]
    excerpts = [rows for rows in excerpts if len(rows) > (SEGMENT - 1) * step]
    if sum(-(-len(rows) // step) for rows in excerpts) < SEGMENT * max(16, 2 * groups[0].stop):
        return None
    matrices = []
    for group in groups:
        parts = [segment_sums(rows[:, group], step) for rows in excerpts]
        products, shared, scraps, powers = map(np.array, zip(*parts, strict=True))
        # Loud excerpts count for no more than quiet ones.
        usual = median(np.where(powers > 0, powers, np.nan))
        weights = 1 / np.maximum(np.nan_to_num(median((powers / usual).T)), 0.5)
        sums: list[Any] = [np.tensordot(weights, part, 1) for part in (products, shared, scraps)]
        matrices.append(_as_if_whole(*sums))
    return matrices


def _as_if_whole(products: Complexes, shared: Doubles, scraps: Doubles) -> Complexes:
    """Lost samples weaken the cross-spectra, and their scraps spread the mean into every bin."""
    spread = products.real.mean(axis=0) * scraps / np.maximum(shared + scraps, 1e-9)
    return _possible((products - spread) / np.maximum(shared, 1e-9))


def _possible(matrix: Complexes) -> Complexes:
    """The nearest in which no mixture of the channels has a negative power."""
    scaled, scales = _over_scales(matrix)
    values, vectors = np.linalg.eigh(scaled)
    possible = (vectors * np.maximum(values, 0)[:, None]) @ vectors.conj().swapaxes(1, 2)
    return np.asarray(possible * np.outer(scales, scales))


def _over_scales(matrix: Complexes) -> tuple[Complexes, Doubles]:
    scales = np.sqrt(np.maximum(_diagonal(matrix).mean(axis=0), 0))
    divisors = np.where(scales > 0, scales, np.inf)
    return matrix / divisors / divisors[:, None], scales


def _predictable(matrix: Complexes) -> tuple[Doubles, Doubles]:
    """Each channel's power in each bin, and how much of that the others predict.

    The share is squared, since chance alone makes noise look a little predictable.
    """
    power = _diagonal(matrix)
    floor = (_native.NOISE_FLOOR * power + 1e-9)[..., None] * np.eye(matrix.shape[1])
    precision = _diagonal(np.linalg.inv(matrix + floor))
    return power, np.maximum(1 - 1 / (precision * power + 1e-30), 0) ** 2


def _packed(matrix: Complexes) -> npt.NDArray[np.float32]:
    """The real part is symmetric and the imaginary part antisymmetric, so their sum holds both."""
    return (matrix.real + matrix.imag).astype("<f4")


def _unpacked(packed: npt.NDArray[np.float32]) -> Complexes:
    one, other = packed.astype(np.float64), packed.swapaxes(1, 2)
    return np.asarray((one + other) / 2 + 1j * (one - other) / 2)
