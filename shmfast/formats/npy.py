"""NumPy's .npy: one array of (samples, channels), with no names and no rate."""

from pathlib import Path

import numpy as np

from shmfast.recording import Recording


def read(path: Path) -> Recording:
    with path.open("rb") as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise ValueError(f"this is not a whole .npy file of numbers ({error})") from None
    return Recording(array)


def write(recording: Recording, path: Path) -> None:
    with path.open("wb") as file:
        np.save(file, recording.data)
