from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from .module import Array, Runtime, Singles

SHORTEST_STRETCH: int
CLOCK_SLACK: float

def duration(seconds: float) -> str: ...
def out_of_reach(samples: int, rate: float) -> str: ...
def prepare_for_hat(channels: Array, rate: float) -> Singles: ...
def prepare_stretch(x: Array, rate: float) -> Singles: ...

class Judge:
    def __init__(
        self,
        data: Array,
        measured: Array,
        rate: float,
        classes: Sequence[str],
        quantities: Sequence[str],
        wander: Array,
        runtime: Runtime,
    ) -> None: ...
    def prepare(self, first: int, count: int, runtime: Runtime) -> tuple[list[int], Singles]: ...
    def weigh(self, logits: Array, runtime: Runtime) -> None: ...
    def findings(self) -> list[tuple[str, str, npt.NDArray[np.bool_] | None, float]]: ...
