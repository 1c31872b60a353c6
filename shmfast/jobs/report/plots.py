"""Line plots and channel-by-time maps, as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from shmfast.jobs.report.markup import Markup, tag
from shmfast.recordings.samples import runs

Values = npt.NDArray[Any]
# Each tick's place, from 0 to 1 along its axis, and its label.
AxisLabels = Sequence[tuple[float, str]]

WIDTH = 1100
# The least share of a cell that earns each shade. Any loss at all shows.
_SHADES = ((1e-12, 0.22), (0.05, 0.4), (0.25, 0.65), (0.75, 1.0))
_LONGEST_LABEL = 30
_CHARACTER = 8.0  # a wide estimate, for names in capitals


class Frame(NamedTuple):
    """A plot's size, and the margins around its axes."""

    width: int
    height: int
    left: float = 62
    right: float = 14
    top: float = 24
    bottom: float = 24

    def x(self, places: Any) -> Any:
        return self.left + places * (self.width - self.left - self.right)

    def y(self, places: Any) -> Any:
        return self.height - self.bottom - places * (self.height - self.top - self.bottom)

    def line(self, x: Values, y: Values, style: str) -> Markup:
        """Through points placed from 0 to 1, and broken where `y` is NaN."""
        points = self._points(x, y)
        parts = zip(*runs(np.isfinite(y)), strict=True)
        # A path of no length still shows as a dot.
        return tag(
            "path",
            d="".join(f"M{' '.join(points[a:b])}h0" for a, b in parts),
            class_=f"line {style}",
        )

    def band(self, low: Values, high: Values, style: str) -> Markup:
        """A bar from `low` to `high` at each of evenly spaced places."""
        step = (self.x(1) - self.x(0)) / len(low)
        bars = [
            f"M{self.left + (n + 0.5) * step:.1f} {self.y(a) + 0.5:.0f}V{self.y(b) - 0.6:.0f}"
            for n, (a, b) in enumerate(zip(low, high, strict=True))
            if math.isfinite(a)
        ]
        return tag("path", d="".join(bars), class_=f"band {style}", stroke_width=step * 1.1)

    def area(self, x: Values, low: Values, high: Values, style: str) -> Markup:
        """Between two curves placed as for `line`, and broken where they are NaN."""
        under, over = (self._points(x, y) for y in (low, high))
        parts = zip(*runs(np.isfinite(low)), strict=True)
        outlines = (" ".join(under[a:b] + over[a:b][::-1]) for a, b in parts)
        return tag("path", d="".join(f"M{outline}z" for outline in outlines), class_=style)

    def _points(self, x: Values, y: Values) -> list[str]:
        return [f"{a:.1f} {b:.1f}" for a, b in zip(self.x(x), self.y(y), strict=True)]

    def drawn(self, title: str, x_ticks: AxisLabels, y_ticks: AxisLabels, *marks: object) -> Markup:
        grid = [f"M{self.x(x):.1f} {self.y(0):.1f}V{self.y(1):.1f}" for x, _ in x_ticks]
        grid += [f"M{self.x(0):.1f} {self.y(y):.1f}H{self.x(1):.1f}" for y, _ in y_ticks]
        return tag(
            "svg",
            tag("text", title, x=self.left, y=14, class_="caption") if self.top > 14 else None,
            tag("path", d="".join(grid), class_="grid"),
            marks,
            (
                tag("text", text, x=self.x(x), y=self.height - 7, text_anchor=_anchor(x))
                for x, text in x_ticks
            ),
            (
                tag("text", text, x=self.left - 6, y=self.y(y) + 4, text_anchor="end")
                for y, text in y_ticks
            ),
            viewBox=f"0 0 {self.width} {self.height}",
            role="img",
            aria_label=title,
        )


def round_numbers(low: float, high: float, most: int) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, between `low` and `high`."""
    if not 0 < high - low < math.inf:
        return [low]
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(k * power for k in (1, 2, 5, 10) if k * power * most >= high - low)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def number_ticks(low: float, high: float, most: int, unit: str = "") -> AxisLabels:
    return [
        ((value - low) / (high - low or 1), f"{value:.6g}{unit}")
        for value in round_numbers(low, high, most)
    ]


class FaultMark(NamedTuple):
    """A mark on a map: a row, a span of it from 0 to 1, and how faulty each part of that looks."""

    row: int
    start: float
    stop: float
    where: Sequence[float]
    label: str


def shaded(
    shares: Values, left: float, right: float, top: float, height: float, style: str
) -> list[Markup]:
    """A strip of cells, darker where `shares` is nearer 1."""
    step = (right - left) / max(len(shares), 1)
    levels = np.searchsorted([least for least, _ in _SHADES], shares, side="right")
    strips = []
    for level, (_, opacity) in enumerate(_SHADES, 1):
        cells = [
            f"M{left + a * step:.1f} {top:g}h{(b - a) * step:.1f}v{height:g}h{(a - b) * step:.1f}z"
            for a, b in zip(*runs(levels == level), strict=True)
        ]
        strips += [tag("path", d="".join(cells), class_=style, fill_opacity=opacity)] * bool(cells)
    return strips


def channel_map(
    names: Sequence[str],
    layers: Mapping[str, Values],
    faults: Iterable[FaultMark],
    ticks: AxisLabels,
) -> Markup:
    """A row for each channel. Each layer is a style, and its share of (cells, channels)."""
    pitch = 26 if len(names) <= 16 else 18
    left = 12 + _CHARACTER * min(max(map(len, names)), _LONGEST_LABEL)
    frame = Frame(WIDTH, pitch * len(names) + 28, left, top=2, bottom=26)
    span, height = (frame.x(0), frame.x(1)), pitch - 4
    marks: list[object] = []
    for row, name in enumerate(names):
        top = frame.top + row * pitch
        short = name if len(name) <= _LONGEST_LABEL else f"\u2026{name[1 - _LONGEST_LABEL :]}"
        label = tag(
            "text", short, tag("title", name), x=left - 8, y=top + pitch / 2 + 2, text_anchor="end"
        )
        marks += [
            label,
            tag("rect", x=left, y=top, width=span[1] - left, height=height, class_="whole"),
        ]
        marks += [shaded(s[:, row], *span, top, height, style) for style, s in layers.items()]
    for row, start, stop, where, text in faults:
        top, x, end = frame.top + row * pitch, frame.x(start), frame.x(stop)
        strip = shaded(visible(where), x, end, top + height / 2, height / 2, "fault")
        outline = tag("title", f"{names[row]}: {text}")
        marks += [
            strip,
            tag("rect", outline, x=x, y=top, width=end - x, height=height, class_="flagged"),
        ]
    picture = frame.drawn("Loss and faults, by channel and time", ticks, [], marks)
    return tag("div", picture, class_="wide map")


def visible(where: Sequence[float]) -> Values:
    """How faulty each segment looks, without the doubt that every segment carries."""
    scores = np.asarray(where, float)
    return np.where(scores < 0.1, 0, scores)


def _anchor(place: float) -> str:
    return "start" if place < 0.02 else "end" if place > 0.97 else "middle"
