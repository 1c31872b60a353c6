from collections.abc import Callable, Sequence

from .module import Array, Doubles, Filler, Singles

class WindowScaler:
    def __init__(self, rule: str, offsets: Sequence[float], scales: Sequence[float]) -> None: ...
    def measure(self, windows: Array) -> tuple[Doubles, Doubles, Doubles]: ...
    def apply(self, windows: Array, offsets: Doubles, scales: Doubles) -> Singles: ...
    def undo(self, scaled: Array, offsets: Doubles, scales: Doubles) -> Doubles: ...

class NetworkFiller(Filler):
    def __init__(
        self,
        scaler: WindowScaler,
        window: int,
        network: Callable[[Singles], Singles],
        longest_gap: float | None,
    ) -> None: ...
