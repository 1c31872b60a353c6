"""The sizes that define each network, their limits, and the weights that they imply."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal

from shmfast.base.arguments import whole_number

Gate = Literal["time", "channel"]
Part = Literal["spectral", "gate", "transformer"]
FftNorm = Literal["backward", "ortho", "forward"]
Shapes = dict[str, tuple[int, ...]]

GATES: tuple[Gate, ...] = ("time", "channel")
PARTS: tuple[Part, ...] = ("spectral", "gate", "transformer")
FFT_NORMS: tuple[FftNorm, ...] = ("backward", "ortho", "forward")
BATCH_NORM_EPS = 1e-5

# TFGFormer
WIDTH = 32
TOKEN_WIDTH = 96
HEADS = 3
MAX_DILATION = 8
MAX_LAYERS = 4
PATCH = (2, 4)
DENSE_LAYERS = 4
GROWTH = 8
TOKEN_NORM_EPS = 1e-6

# HAT
SEGMENT = 500
MAX_SEGMENTS = 1024
HAT_WIDTH = 64
HAT_HEADS = 4
HAT_RATE = 10.0
SEGMENTS_IN_HOUR = 72
MAX_CLASSES = 64
FAULTS = ("normal", "missing", "minor", "outlier", "square", "trend", "drift")


def _fft_length(name: str, value: object, low: int, high: int, step: int) -> int:
    length = whole_number(name, value, low, high)
    allowed = [n for n in range(low, high + 1, step) if 30**12 % n == 0]
    if length not in allowed:
        nearest = sorted(sorted(allowed, key=lambda n: abs(n - length))[:2])
        raise ValueError(
            f"{name} must be a multiple of {step} with no prime factor above 5, such as "
            f"{' or '.join(map(str, nearest))}, not {length}"
        )
    return length


def _one_of(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def window_starts(length: int, window: int) -> list[int]:
    """Where the FFT's windows begin along one axis.

    Where they do not divide it, the last lies flush with its end, and only that one's samples
    beyond the others are kept.
    """
    return [min(start, length - window) for start in range(0, length, window)]


def forward_divisor(norm: FftNorm, window: tuple[int, int]) -> float:
    """What `norm` divides the forward transform by. The inverse takes the rest of the 1/N."""
    return float((window[0] * window[1]) ** {"backward": 0, "ortho": 0.5, "forward": 1}[norm])


def _affine(name: str, *shape: int) -> Shapes:
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _batch_norm(name: str, size: int) -> Shapes:
    return _affine(name, size) | {f"{name}.running_{stat}": (size,) for stat in ("mean", "var")}


def _within(prefix: str, shapes: Shapes) -> Shapes:
    return {f"{prefix}.{name}": shape for name, shape in shapes.items()}


@dataclass(frozen=True)
class TFGFormerArchitecture:
    """TFGFormer's sizes. Building one checks them."""

    kind: ClassVar[str] = "tfgformer"

    sensors: int = 20
    samples: int = 1024
    blocks: int = 6
    gate: Gate = "time"
    fft_window: tuple[int, int] | None = None
    dilations: tuple[int, ...] = (1, 2, 3)  # one for each head
    layers: int = 2  # of each block's transformer
    without: tuple[Part, ...] = ()
    fft_norm: FftNorm = "backward"

    def __post_init__(self) -> None:
        _one_of("gate", self.gate, GATES)
        _one_of("fft_norm", self.fft_norm, FFT_NORMS)
        without = [self.without] if isinstance(self.without, str) else list(self.without)
        for part in without:
            _one_of("a part left out", part, PARTS)
        if not isinstance(self.dilations, tuple | list) or len(self.dilations) != HEADS:
            raise ValueError(f"dilations must be {HEADS} numbers, not {self.dilations!r}")
        # Stored as plain ints and tuples, so that equal sizes compare equal and serialise.
        vars(self).update(
            sensors=whole_number("sensors", self.sensors, 2, 128),
            samples=_fft_length("samples", self.samples, 64, 4096, step=4),
            blocks=whole_number("blocks", self.blocks, 1, 24),
            dilations=tuple(whole_number("a dilation", n, 1, MAX_DILATION) for n in self.dilations),
            layers=whole_number("layers", self.layers, 1, MAX_LAYERS),
            without=tuple(part for part in PARTS if part in without),
        )
        if self.fft_window is not None:
            vars(self).update(fft_window=self._checked_window(self.fft_window))

    def _checked_window(self, window: object) -> tuple[int, int]:
        window = (window, window) if isinstance(window, int) else window
        if not isinstance(window, tuple | list) or len(window) != 2:
            raise ValueError(f"fft_window must be None, a side or (height, width), not {window!r}")
        height = whole_number("fft_window's height", window[0], 1, self.rows)
        return height, _fft_length("fft_window's width", window[1], 8, self.samples, step=2)

    def has(self, part: Part) -> bool:
        return part not in self.without

    @property
    def format_version(self) -> int:
        """The oldest model file that can hold it."""
        height, width = self.window
        tiles = self.rows % height == 0 and width >= 16 and self.samples % width == 0
        as_published = self == TFGFormerArchitecture(**self._first_sizes())
        return 1 if as_published and tiles and self.samples.bit_count() == 1 else 3

    def description(self) -> dict[str, Any]:
        return self._first_sizes() if self.format_version == 1 else asdict(self)

    def _first_sizes(self) -> dict[str, Any]:
        names = "sensors", "samples", "blocks", "gate", "fft_window"
        return {name: getattr(self, name) for name in names}

    @property
    def rows(self) -> int:
        """The map's height: an odd sensor count gets one more row, all lost."""
        return self.sensors + self.sensors % 2

    @property
    def window(self) -> tuple[int, int]:
        """The size that each Fourier transform covers."""
        return self.fft_window or (self.rows, self.samples)

    def check_input(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 4 or shape[1:] != (1, self.sensors, self.samples):
            raise ValueError(
                f"x must have the shape (batch, 1, {self.sensors}, {self.samples}), not {shape}"
            )

    def shapes(self) -> Shapes:
        """The name and shape of every weight, as in the reference network's state dict."""
        layer = (
            _affine("position", TOKEN_WIDTH, 1, 3, 3)
            | _affine("attention_norm", TOKEN_WIDTH)
            | _affine("qkv", 3 * TOKEN_WIDTH, TOKEN_WIDTH)
            | _affine("projection", TOKEN_WIDTH, TOKEN_WIDTH)
            | _affine("mlp_norm", TOKEN_WIDTH)
            | _affine("mlp_in", 4 * TOKEN_WIDTH, TOKEN_WIDTH)
            | _affine("mlp_out", TOKEN_WIDTH, 4 * TOKEN_WIDTH)
        )
        transformer = (
            _affine("patch_in", TOKEN_WIDTH, WIDTH, *PATCH)
            | {f"layers.{n}.{k}": shape for n in range(self.layers) for k, shape in layer.items()}
            | _affine("norm", TOKEN_WIDTH)
            | {"patch_out.weight": (TOKEN_WIDTH, WIDTH, *PATCH), "patch_out.bias": (WIDTH,)}
        )
        gate = (
            _affine("expand", 2 * WIDTH, WIDTH, 1, 1)
            | _affine("fuse", WIDTH, 2 * WIDTH, 1, 1)
            | _affine("squeeze", 2, WIDTH)
            | _affine("excite", WIDTH, 2)
            | _affine("mlp_in", 2 * WIDTH, WIDTH)
            | _affine("mlp_out", WIDTH, 2 * WIDTH)
        )
        for n in range(DENSE_LAYERS):
            channels = WIDTH + GROWTH * n
            gate |= _batch_norm(f"dense.{n}.norm", channels)
            gate |= _affine(f"dense.{n}.conv", GROWTH, channels, 3, 3)
        block = _within("transformer", transformer) | _within("gate", gate)
        block |= {f"{stage}_skip": (WIDTH, 1, 1) for stage in ("global", "local")}
        block |= {
            f"spectral.w{n}_{part}": (WIDTH, WIDTH) for n in "12" for part in ("real", "imag")
        }
        block = {
            name: shape for name, shape in block.items() if name.split(".")[0] not in self.without
        }

        shapes = _affine("stem.conv", WIDTH, 1, 3, 3) | _batch_norm("stem.norm", WIDTH)
        for n in range(self.blocks):
            shapes |= _within(f"blocks.{n}", block)
        return shapes | _batch_norm("head.norm", WIDTH) | _affine("head.conv", 1, WIDTH, 3, 3)


@dataclass(frozen=True)
class HATArchitecture:
    """HAT has one size but for its classes; the number of segments belongs to its input."""

    kind: ClassVar[str] = "hat"

    classes: tuple[str, ...] = FAULTS

    def __post_init__(self) -> None:
        vars(self).update(classes=class_names(self.classes))

    @property
    def format_version(self) -> int:
        """The oldest model file that can hold it."""
        return 1 if self.classes == FAULTS else 3

    def description(self) -> dict[str, Any]:
        return {} if self.format_version == 1 else asdict(self)

    def check_input(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 2 or shape[1] % SEGMENT or not 1 <= shape[1] // SEGMENT <= MAX_SEGMENTS:
            raise ValueError(
                f"x must have the shape (batch, {SEGMENT} * segments), "
                f"with 1 to {MAX_SEGMENTS} segments, not {shape}"
            )

    def shapes(self) -> Shapes:
        """The name and shape of every weight, as in the reference network's state dict."""
        layer = (
            _affine("qkv", 3 * HAT_WIDTH, HAT_WIDTH)
            | _affine("projection", HAT_WIDTH, HAT_WIDTH)
            | _affine("attention_norm", HAT_WIDTH)
            | _affine("mlp_in", 4 * HAT_WIDTH, HAT_WIDTH)
            | _affine("mlp_out", HAT_WIDTH, 4 * HAT_WIDTH)
            | _affine("mlp_norm", HAT_WIDTH)
        )
        shapes = _affine("embedding", HAT_WIDTH, 1) | _affine(
            "classifier", len(self.classes), HAT_WIDTH
        )
        for encoder in ("local_encoder", "global_encoder"):
            shapes |= _within(f"{encoder}.0", layer) | _within(f"{encoder}.1", layer)
        return shapes


def class_names(classes: int | Iterable[str]) -> tuple[str, ...]:
    """Seven classes with no names are `FAULTS`, and any other number are "class 1" and so on."""
    if isinstance(classes, str):
        raise ValueError(f"classes must be a count or a list of names, not {classes!r}")
    if not isinstance(classes, Iterable):
        count = whole_number("the number of classes", classes, 2, MAX_CLASSES)
        return FAULTS if count == len(FAULTS) else tuple(f"class {n + 1}" for n in range(count))
    names = tuple(str(name).strip() for name in classes)
    whole_number("the number of classes", len(names), 2, MAX_CLASSES)
    if not all(names) or len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"each class needs a name of its own, not {names}")
    return names


Architecture = TFGFormerArchitecture | HATArchitecture
