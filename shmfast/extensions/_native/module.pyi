from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Singles = npt.NDArray[np.float32]
Doubles = npt.NDArray[np.float64]

class Filler:
    channels: int
    delay: int
    longest_gap: float

class Runtime:
    def __init__(self, threads: int, workspace_floats: int) -> None: ...

def available_cpus() -> int: ...
def cpu_quota(root: str) -> int | None: ...
