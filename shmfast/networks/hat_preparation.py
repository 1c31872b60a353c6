"""HAT's preparation, which is outside the network."""

import numpy as np

from shmfast.base import arrays
from shmfast.base.arrays import AnyArray
from shmfast.extensions import _native
from shmfast.networks.architecture import SEGMENT


def prepare_for_hat(x: AnyArray, rate: float) -> AnyArray:
    """Turn raw (channels, samples) at `rate` Hz into HAT's float32 input, (channels, 500 * n).

    Each channel is low-passed at 5 Hz, resampled to 10 Hz and z-scored. Lost samples take the
    channel's mean, and a constant or empty channel becomes zeros. Samples after the last whole
    segment of 50 s are left out.
    """
    arrays.check_samples(x)
    if x.ndim != 2:
        raise ValueError(f"x must have the shape (channels, samples), not {tuple(x.shape)}")
    raw = x.double().numpy(force=True) if arrays.is_tensor(x) else np.ma.filled(x, np.nan)
    prepared = _native.prepare_for_hat(raw, rate)
    if prepared.shape[1] == 0:
        raise ValueError(
            f"HAT needs at least {SEGMENT // 10} s, and x, read as (channels, samples), "
            f"has {x.shape[1] / rate:g} s"
        )
    return arrays.beside(prepared, x)
