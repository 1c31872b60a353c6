"""HAT's sinusoidal positions, shared by the reference network and the weight folding."""

import numpy as np
import numpy.typing as npt

from shmfast.networks.architecture import HAT_WIDTH


def sinusoids(count: int) -> npt.NDArray[np.float64]:
    """(count, 64): feature 2i of position p is sin(p / 10000^(2i/64)), and 2i + 1 its cosine."""
    angles = np.arange(count)[:, None] / 10000 ** (np.arange(0, HAT_WIDTH, 2) / HAT_WIDTH)
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(count, HAT_WIDTH)
