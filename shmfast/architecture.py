"""The sizes that define each network, their limits, and the weights that they imply."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import ClassVar, Literal

Gate = Literal["time", "channel"]
Shapes = dict[str, tuple[int, ...]]

GATES: tuple[Gate, ...] = ("time", "channel")
BATCH_NORM_EPS = 1e-5

# TFGFormer
WIDTH = 32
TOKEN_WIDTH = 96
HEADS = 3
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
FAULTS = ("normal", "missing", "minor", "outlier", "square", "trend", "drift")


def whole_number(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int, or raise a ValueError that names the limit."""
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        number = None
    if number is None or not low <= number <= high:
        raise ValueError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
    return number


def _power_of_two(name: str, value: object, low: int, high: int) -> int:
    number = whole_number(name, value, low, high)
    if number.bit_count() != 1:
        raise ValueError(f"{name} must be a power of two from {low} to {high}, not {number}")
    return number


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

    def __post_init__(self) -> None:
        # Stored as plain ints and tuples, so that equal sizes compare equal and serialise.
        vars(self).update(
            sensors=whole_number("sensors", self.sensors, 2, 128),
            samples=_power_of_two("samples", self.samples, 64, 4096),
            blocks=whole_number("blocks", self.blocks, 1, 24),
        )
        if self.gate not in GATES:
            raise ValueError(f"gate must be 'time' or 'channel', not {self.gate!r}")
        if self.fft_window is not None:
            vars(self).update(fft_window=self._checked_window(self.fft_window))

    def _checked_window(self, window: object) -> tuple[int, int]:
        if not isinstance(window, tuple | list) or len(window) != 2:
            raise ValueError(f"fft_window must be None or (height, width), not {window!r}")
        height = whole_number("fft_window's height", window[0], 1, self.rows)
        if self.rows % height:
            raise ValueError(
                f"fft_window's height must divide the even sensor count {self.rows}, not {height}"
            )
        return height, _power_of_two("fft_window's width", window[1], 16, self.samples)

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
            | _within("layers.0", layer)
            | _within("layers.1", layer)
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

        shapes = _affine("stem.conv", WIDTH, 1, 3, 3) | _batch_norm("stem.norm", WIDTH)
        for n in range(self.blocks):
            shapes |= _within(f"blocks.{n}", block)
        return shapes | _batch_norm("head.norm", WIDTH) | _affine("head.conv", 1, WIDTH, 3, 3)


@dataclass(frozen=True)
class HATArchitecture:
    """HAT has one size; the number of segments belongs to its input."""

    kind: ClassVar[str] = "hat"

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
        shapes = _affine("embedding", HAT_WIDTH, 1) | _affine("classifier", len(FAULTS), HAT_WIDTH)
        for encoder in ("local_encoder", "global_encoder"):
            shapes |= _within(f"{encoder}.0", layer) | _within(f"{encoder}.1", layer)
        return shapes


Architecture = TFGFormerArchitecture | HATArchitecture
