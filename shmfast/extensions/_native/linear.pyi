from collections.abc import Sequence

from .module import Array, Doubles, Filler, Runtime

class Factors: ...

class LinearSolver:
    def __init__(self, stencil: Doubles, head: Doubles, tail: Doubles) -> None: ...
    def fill(self, window: Array, recent: Factors, noise: Doubles | None) -> Doubles: ...
    def variances(self, lost: Array, recent: Factors) -> Doubles: ...
    def times(self, x: Array, rows: Array) -> Doubles: ...
    def refilled(self, damaged: Doubles, bridged: int, runtime: Runtime) -> Doubles: ...

class LinearLevel:
    def __init__(
        self,
        offsets: Doubles,
        scales: Doubles,
        repeats: Doubles,
        spacing: int,
        longest_gap: int,
        factor: int,
        solver: LinearSolver | None,
    ) -> None: ...

def linear_filler(
    levels: Sequence[LinearLevel],
    longest_gap: float,
    known: Array | None,
    runtime: Runtime,
    jumps: Sequence[tuple[int, int, int, float]] = ...,
) -> Filler: ...
def longest_blackout(levels: Sequence[LinearLevel]) -> float: ...
def balanced_means(data: Array, factor: int, runtime: Runtime) -> Doubles: ...
