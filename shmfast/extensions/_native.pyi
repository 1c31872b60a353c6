from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

_Array = npt.NDArray[Any]
_Singles = npt.NDArray[np.float32]
_Doubles = npt.NDArray[np.float64]

class Precision:
    float32: Precision
    bfloat16: Precision

class TFGFormer:
    isa: str
    threads: int
    working_bytes: int
    def __init__(
        self,
        weights: Mapping[str, _Singles],
        sensors: int,
        samples: int,
        blocks: int,
        gate_on_time: bool,
        window: tuple[int, int],
        threads: int,
        precision: Precision,
    ) -> None: ...
    def run(
        self, x: _Array, mask: _Array | None = None, seconds: dict[str, float] | None = None
    ) -> _Singles: ...

class Hat:
    isa: str
    threads: int
    working_bytes: int
    def __init__(
        self, weights: Mapping[str, _Singles], threads: int, precision: Precision
    ) -> None: ...
    def run(self, x: _Array, seconds: dict[str, float] | None = None) -> _Singles: ...

class WindowScaler:
    def __init__(self, rule: str, offsets: Sequence[float], scales: Sequence[float]) -> None: ...
    def measure(self, windows: _Array) -> tuple[_Doubles, _Doubles, _Doubles]: ...
    def apply(self, windows: _Array, offsets: _Doubles, scales: _Doubles) -> _Singles: ...
    def undo(self, scaled: _Array, offsets: _Doubles, scales: _Doubles) -> _Doubles: ...

class OverlapFiller:
    def __init__(
        self, scaler: WindowScaler, window: int, network: Callable[[_Singles], _Singles]
    ) -> None: ...
    def preview(self, signal: _Array) -> None: ...
    def push(self, block: _Array) -> _Doubles: ...
    def finish(self) -> _Doubles: ...

def refuse_non_finite(x: _Array, mask: _Array | None) -> NoReturn: ...
def prepare_for_hat(channels: _Array, rate: float) -> _Singles: ...
def available_cpus() -> int: ...
def measure_peak_flops(threads: int, precision: Precision) -> float: ...
def has_bfloat16() -> bool: ...
def supported_isas() -> list[str]: ...
