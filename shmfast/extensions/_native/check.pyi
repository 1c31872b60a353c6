from collections.abc import Sequence

from .module import Array, Doubles, Filler, Singles

TAPER: list[float]
CHECKED_BINS: int
NOISE_FLOOR: float

class Fault:
    label: str
    source: int
    gain: float
    lag: float
    @staticmethod
    def swapped(source: int) -> Fault: ...
    def described(self, names: Sequence[str], rate: float) -> str: ...

class Episode:
    start: int
    stop: int
    channel: int
    fault: Fault
    hops: int
    began: int
    ended: int

class Mismatch:
    order: list[int]
    def explained(self, names: Sequence[str]) -> str: ...

class CrossSpectra:
    def __init__(
        self, step: int, bins: list[int], scales: list[float], matrices: Singles
    ) -> None: ...
    def unexplained(self, dead: list[bool]) -> list[float]: ...

class Watch:
    hop: int
    episodes: list[Episode]
    last_mismatch: Mismatch | None
    mostly_mismatched: bool
    def __init__(self, spectra: CrossSpectra, data: Array, columns: Sequence[int]) -> None: ...

class CheckedFiller(Filler):
    episodes: list[Episode]
    mismatch: Mismatch | None
    misfits: list[tuple[int, int, Mismatch]]
    own_sums: Doubles
    def __init__(
        self,
        inner: Filler,
        spectra: CrossSpectra,
        names: Sequence[str],
        rate: float,
        strict: bool,
        keep: int | None,
    ) -> None: ...

def group_edges(channels: int) -> list[int]: ...
def segment_spectra(rows: Array, step: int) -> tuple[Array, Singles, Singles]: ...
def block_means(data: Array, length: int) -> Doubles: ...
