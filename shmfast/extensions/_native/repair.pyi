from collections.abc import Callable, Sequence

from .module import Array, Doubles, Filler, Runtime

def fill_signal(
    filler: Filler,
    data: Array,
    columns: Sequence[int],
    unknown: Sequence[int],
    runtime: Runtime,
    advance: Callable[[int, int], None],
) -> Array: ...

class Stream:
    delay: int
    def __init__(self, filler: Filler, keep_flat: bool, delay_rows: int | None) -> None: ...
    def preview(self, signal: Array, columns: Sequence[int]) -> None: ...
    def push(self, block: Array, runtime: Runtime) -> tuple[Doubles, Array]: ...
    def finish(self, runtime: Runtime) -> tuple[Doubles, Array]: ...
