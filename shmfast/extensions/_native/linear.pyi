from .module import Array, Doubles

class Factors: ...

class LinearSolver:
    def __init__(self, stencil: Doubles, head: Doubles, tail: Doubles) -> None: ...
    def fill(self, window: Array, recent: Factors, noise: Doubles | None) -> Doubles: ...
    def variances(self, lost: Array, recent: Factors) -> Doubles: ...
    def times(self, x: Array, rows: Array) -> Doubles: ...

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
