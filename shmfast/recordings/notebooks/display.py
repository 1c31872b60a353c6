"""How a recording shows in Jupyter: a row for each channel, with where its samples are lost."""

from __future__ import annotations

from html import escape

import numpy as np

from shmfast.recordings.contents import Contents
from shmfast.recordings.samples import Mask, runs

_MOST_CHANNELS = 40
_STRIP_WIDTH = 240


def html_of(recording: Contents) -> str:
    samples, width = recording.data.shape
    title = f"{samples:,} samples of {width:,} channels"
    if recording.rate:
        title += f" at {recording.rate:g} Hz ({samples / recording.rate:,.6g} s)"
    if recording.start:
        title += f", from {recording.start_text()}"
    heads = ["channel", "unit", "mean", "deviation", "lost", "filled", "where"]
    rows = [
        "".join(f"<th>{head}</th>" for head in heads),
        *(_row(recording, column) for column in range(min(width, _MOST_CHANNELS))),
    ]
    more = f"<p>and {width - _MOST_CHANNELS:,} more channels</p>" * (width > _MOST_CHANNELS)
    table = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<p><b>shmfast.{type(recording).__name__}</b>: {title}</p><table>{table}</table>{more}"


def _row(recording: Contents, column: int) -> str:
    values = recording.data[:, column]
    lost = np.isnan(values)
    filled = np.zeros_like(lost) if recording.filled is None else recording.filled[:, column]
    known = values[~lost].astype(np.float64)
    cells = [
        escape(recording.names()[column]),
        escape(recording.units[column] if recording.units else ""),
        *([f"{known.mean():.4g}", f"{known.std():.4g}"] if len(known) else ["", ""]),
        *(
            f"{marks.sum():,} ({marks.mean():.1%})" if marks.any() else ""
            for marks in (lost, filled)
        ),
        f'<svg width="{_STRIP_WIDTH}" height="12"><rect width="100%" height="12" fill="#8884"/>'
        f"{_marks(filled, '#e8710a')}{_marks(lost, '#c5221f')}</svg>",
    ]
    return "".join(f"<td>{cell}</td>" for cell in cells)


def _marks(marks: Mask, colour: str) -> str:
    edges = np.arange(_STRIP_WIDTH) * len(marks) // _STRIP_WIDTH
    return "".join(
        f'<rect x="{start}" width="{stop - start}" height="12" fill="{colour}"/>'
        for start, stop in zip(*runs(np.logical_or.reduceat(marks, edges)), strict=True)
    )
