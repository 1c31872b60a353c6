from collections.abc import Callable, Sequence

import numpy.typing as npt

from .linear import LinearLevel
from .module import Array, Doubles, Filler, Runtime

# Spans are rows of (channel, start, stop).
class Fills:
    def __init__(
        self,
        data: Array,
        filled: Array,
        jumps: Sequence[tuple[int, int, int, float]],
        distrusted: npt.ArrayLike,
        own_errors: Sequence[float],
        dropouts: npt.ArrayLike,
        refilled: npt.ArrayLike,
    ) -> None: ...
    def measured(self, first: int, count: int) -> Doubles: ...

class ErrorModel:
    def __init__(self, levels: Sequence[LinearLevel], columns: Sequence[int]) -> None: ...

class TrialMethod:
    @staticmethod
    def stored(
        filler: Filler,
        model: ErrorModel,
        rows: int,
        wander: Sequence[float],
        unexplained: Callable[[list[bool]], Doubles] | None,
    ) -> TrialMethod: ...
    @staticmethod
    def refitted(
        trial: Callable[[Doubles, slice], Array],
        model: ErrorModel,
        rows: int,
    ) -> TrialMethod: ...
    def prepare_for_draw(self) -> None: ...

class ErrorEstimate:
    has_fills: bool
    wanted: list[float]
    own_fills: list[float]
    vibration: list[float]
    level: list[float]
    power: list[float]
    def __init__(self, channels: int) -> None: ...

def estimate_errors(fills: Fills, method: TrialMethod, runtime: Runtime) -> ErrorEstimate: ...
def find_sigma(
    fills: Fills, model: ErrorModel, estimate: ErrorEstimate, excess: float, runtime: Runtime
) -> Array: ...
def add_draw(
    fills: Fills, model: ErrorModel, estimate: ErrorEstimate, seed: int, runtime: Runtime
) -> None: ...
def copied(data: Array, runtime: Runtime) -> Array: ...
def put_back_dropouts(
    recorded: Array, data: Array, filled: Array, runtime: Runtime
) -> tuple[list[int], Array]: ...
def has_lost(data: Array) -> bool: ...
def blackouts_in(data: Array) -> list[tuple[int, int]]: ...
