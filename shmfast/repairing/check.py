"""Keeps channels that disagree with a model out of the others' fills, and says what it found."""

from __future__ import annotations

from collections.abc import Sequence

from shmfast.extensions import _native
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.recordings.samples import Doubles
from shmfast.repairing.repaired import Distrusted, Unfilled


class Check:
    """`native` is the filler to use. What it found stands until its next signal begins.

    Where the model does not fit at all, nothing is filled. If that is most of the signal so far,
    and `strict`, it raises. `names` are in the model's order. `keep` limits what is remembered.
    """

    def __init__(
        self,
        filler: _native.Filler,
        spectra: CrossSpectra,
        names: Sequence[str],
        rate: float | None,
        strict: bool = True,
        keep: int | None = None,
    ) -> None:
        self._names, self._rate = list(names), rate or 0
        self.native = _native.CheckedFiller(
            filler, spectra.native, self._names, self._rate, strict, keep
        )

    @property
    def distrusted(self) -> list[Distrusted]:
        return [
            Distrusted(
                found.start,
                found.stop,
                self._names[found.channel],
                found.fault.label,
                found.fault.described(self._names, self._rate),
            )
            for found in self.native.episodes
        ]

    @property
    def mismatch(self) -> str | None:
        """Why the model does not fit the latest rows, if it does not."""
        found = self.native.mismatch
        return found.explained(self._names) if found else None

    @property
    def unfilled(self) -> list[Unfilled]:
        """The rows that the model does not fit."""
        because = "what was lost in them is not filled, because "
        return [
            Unfilled(start, stop, None, because + mismatch.explained(self._names))
            for start, stop, mismatch in self.native.misfits
        ]

    @property
    def own_sums(self) -> Doubles:
        """(3, channels), over each channel's distrusted samples: their count, the squares of what
        its own fills would have missed of them, and the squares of their vibration."""
        return self.native.own_sums
