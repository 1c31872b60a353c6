"""Fills a signal of any length with a network that sees one window, as the C library does."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shmfast.extensions import _native
from shmfast.models.metadata import Scaling
from shmfast.models.repair_model import Filler
from shmfast.networks.architecture import Architecture, TFGFormerArchitecture
from shmfast.recordings.samples import Mask, Samples

Network = Callable[[Samples, Mask], Samples]


def network_filler(
    network: Network, sizes: Architecture, scaling: Scaling | None, longest_gap: float | None
) -> Filler:
    if not isinstance(sizes, TFGFormerArchitecture):
        raise ValueError("this model is a HAT, which names faults; repair needs a TFGFormer")
    if scaling is None:
        raise ValueError(
            "this model does not say how its training data was scaled; save it with "
            "shmfast.save(model, path, scaling=...), giving 'none' for raw units or "
            "shmfast.Scaling('standard', offsets, scales)"
        )
    native = _native.NetworkFiller(
        scaling.scaler(sizes.sensors),
        sizes.samples,
        lambda x: network(x, ~np.isnan(x)),
        longest_gap,
    )
    return Filler("TFGFormer", native)
