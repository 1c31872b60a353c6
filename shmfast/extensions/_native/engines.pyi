from collections.abc import Mapping, Sequence
from typing import NoReturn

from .module import Array, Singles

class Precision:
    float32: Precision
    bfloat16: Precision
    int8: Precision

class TFGFormer:
    isa: str
    threads: int
    working_bytes: int
    def __init__(
        self,
        sizes: Sequence[int],
        weights: Mapping[str, Singles],
        threads: int,
        precision: Precision,
    ) -> None: ...
    def run(
        self, x: Array, mask: Array | None = None, seconds: dict[str, float] | None = None
    ) -> Singles: ...

class Hat:
    isa: str
    threads: int
    working_bytes: int
    def __init__(
        self, classes: int, weights: Mapping[str, Singles], threads: int, precision: Precision
    ) -> None: ...
    def run(self, x: Array, seconds: dict[str, float] | None = None) -> Singles: ...

def refuse_non_finite(x: Array, mask: Array | None) -> NoReturn: ...
def measure_peak_flops(threads: int, precision: Precision) -> float: ...
def why_unavailable(precision: Precision) -> str: ...
def supported_isas() -> list[str]: ...
