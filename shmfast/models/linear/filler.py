"""A linear model's filler, which is in csrc/linear/."""

from __future__ import annotations

from collections.abc import Sequence

from shmfast.base.threads import runtime
from shmfast.extensions import _native
from shmfast.models.linear.parameters import Level
from shmfast.models.repair_model import Filler
from shmfast.recordings.jumps import Jump
from shmfast.recordings.samples import Samples, native_samples


def filler_of(
    levels: Sequence[Level],
    longest_gap: float,
    known: Samples | None = None,
    jumps: Sequence[Jump] = (),
) -> Filler:
    """`known` is the signal to fill, if it is all at hand, for its baseline, and has `jumps`."""
    name = f"linear, order {levels[0].parameters.order}"
    if levels[0].factor > 1:
        name += f", with slow modes in means of {levels[0].factor} rows"
    known = None if known is None else native_samples(known)
    native = _native.linear_filler(
        [level.native for level in levels], longest_gap, known, runtime(), jumps
    )
    return Filler(name, native, levels)
