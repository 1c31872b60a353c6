"""The report on one recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from shmfast.base.files import PathLike
from shmfast.base.version import __version__
from shmfast.jobs.report.markup import (
    Markup,
    figures,
    legend,
    section,
    share,
    table,
    tag,
    write_page,
)
from shmfast.jobs.report.plots import FaultMark, Values, channel_map, shaded, visible
from shmfast.jobs.report.signals import cell_starts, channel_plots
from shmfast.jobs.report.times import duration, moment, time_ticks
from shmfast.recordings.contents import listed

if TYPE_CHECKING:
    from shmfast.jobs.repair_file import Outcome

_MAP_CELLS = 480
_MOST_LISTED = 200
_MOST_PLOTTED = 128
_OPEN_PLOTS = 3

ERROR_MEANING = (
    "The expected error comes from hiding known samples in the pattern of the real loss. It is "
    "relative to the channel's vibration: 0 is exact, and filling with the mean scores 1."
)


def write_repair_report(path: PathLike, outcome: Outcome, sources: Sequence[str]) -> None:
    after = outcome.after
    assert after.filled is not None
    samples, width = after.data.shape
    starts = cell_starts(samples, _MAP_CELLS)
    was_filled = after.filled

    def still_lost(rows: slice) -> Values:
        return np.isnan(after.sigma[rows]) & ~was_filled[rows]

    filled, lost = (
        np.stack([marks(rows).sum(axis=0) for rows in map(slice, starts, [*starts[1:], samples])])
        for marks in (after.filled.__getitem__, still_lost)
    )
    flagged = {verdict.channel for verdict in outcome.verdicts if verdict.faulty}
    facts = [
        f"{width} channel{'s' * (width > 1)}",
        f"{duration(samples / after.rate)} at {after.rate:.6g} Hz"
        if after.rate
        else f"{samples:,} rows",
        *[f"from {moment(after, 0)}"] * isinstance(after.start, np.datetime64),
    ]
    errors = [error.relative for error in after.expected_error.values()]
    headline = {
        "filled": share(filled.sum(), after.data.size),
        "still lost": share(lost.sum(), after.data.size),
        "expected error, at worst": f"{max(errors):.3f}" if errors else "\u2013",
        "channels with a fault": str(len(flagged)) if outcome.verdicts else "\u2013",
    }
    sizes = np.diff(starts, append=samples)[:, None]
    write_page(
        path,
        f"Repair of {listed(sources, 2)}",
        tag("p", f"{', '.join(facts)}. Method: {after.method}.", class_="aside"),
        figures(headline),
        (tag("p", f"{note[0].upper()}{note[1:]}.") for note in outcome.notes + after.notes()),
        _map(outcome, {"filled": filled / sizes, "lost": lost / sizes}),
        _channels(outcome, filled.sum(axis=0), lost.sum(axis=0)),
        _still_lost(outcome),
        _faults(outcome),
        _signals(outcome, filled.sum(axis=0)),
        tag("footer", f"shmfast {__version__}"),
    )


def _map(outcome: Outcome, layers: dict[str, Values]) -> Markup:
    after, samples = outcome.after, len(outcome.after.data)
    row_of = {name: row for row, name in enumerate(after.names())}
    faults = [
        FaultMark(
            row_of[v.channel], v.rows.start / samples, v.rows.stop / samples, v.where or (), v.label
        )
        for v in outcome.verdicts
        if v.faulty
    ]
    keys = {"whole": "measured", "filled": "filled (darker is more)", "lost": "still lost"}
    if outcome.verdicts:
        keys |= {"flagged": "an hour with a fault", "fault": "where the fault shows"}
    ticks = time_ticks(after, slice(0, samples), 10)
    return section(
        "Loss and faults", legend(**keys), channel_map(after.names(), layers, faults, ticks)
    )


def _channels(outcome: Outcome, filled: Values, lost: Values) -> Markup:
    after = outcome.after
    labels: dict[str, Counter[str]] = {name: Counter() for name in after.names()}
    for verdict in outcome.verdicts:
        labels[verdict.channel][verdict.label] += 1

    def rows() -> Iterator[list[object]]:
        for column, name in enumerate(after.names()):
            error, unit = after.expected_error.get(name), after.units[column] if after.units else ""
            hours = labels[name].total()
            found = [
                label + f" ({count} of {hours} hours)" * (hours > 1)
                for label, count in labels[name].items()
                if label != "normal"
            ]
            yield [
                tag("a", name, href=f"#channel-{column + 1}"),
                share(filled[column], len(after.data)),
                share(lost[column], len(after.data)),
                f"{error.relative:.3f}" if error else "unknown" if filled[column] else "\u2013",
                f"{error.rms:.2g} {unit}" if error else "\u2013",
                ", ".join(found) or ("normal" if hours else "\u2013"),
            ]

    heads = ["channel", "filled", "still lost", "expected error", "as RMS", "diagnosis"]
    return section(
        "Channels", table(heads, rows(), range(1, 5)), tag("p", ERROR_MEANING, class_="aside")
    )


def _first_of(rows: Sequence[object]) -> Markup | None:
    if len(rows) <= _MOST_LISTED:
        return None
    return tag("p", f"These are the first {_MOST_LISTED} of {len(rows):,}.", class_="aside")


def _still_lost(outcome: Outcome) -> Markup | None:
    after = outcome.after
    rows = [
        [part.channel or "all", moment(after, part.start), moment(after, part.stop), part.reason]
        for part in after.unfilled[:_MOST_LISTED]
    ]
    listing = table(["channel", "from", "to", "why"], rows)
    return section("What stays lost", listing, _first_of(after.unfilled)) if rows else None


def _faults(outcome: Outcome) -> Markup | None:
    found = [verdict for verdict in outcome.verdicts if verdict.label != "normal"]
    found.sort(key=lambda verdict: not verdict.faulty)

    def strip(where: Sequence[float]) -> Markup:
        ground = tag("rect", width=288, height=14, class_="whole")
        marks = shaded(visible(where), 0, 288, 0, 14, "fault")
        return tag("svg", ground, marks, viewBox="0 0 288 14", class_="strip")

    rows = [
        [
            verdict.channel,
            moment(outcome.after, verdict.rows.start),
            verdict.label,
            "\u2013" if verdict.probability is None else f"{verdict.probability:.2f}",
            strip(verdict.where) if verdict.where else "",
            verdict.reason or "HAT's verdict",
        ]
        for verdict in found[:_MOST_LISTED]
    ]
    heads = ["channel", "from", "fault", "probability", "where in the hour", "grounds"]
    return section("Faults", table(heads, rows, range(3, 4)), _first_of(found)) if rows else None


def _signals(outcome: Outcome, filled: Values) -> Markup:
    names = outcome.after.names()
    most_filled = np.argsort(-filled, kind="stable")
    panels = (
        tag(
            "details",
            tag("summary", "Channel " * (not outcome.after.channels) + names[column]),
            # A link to what lies inside opens the panel.
            tag(
                "div",
                channel_plots(outcome.before, outcome.after, column),
                id=f"channel-{column + 1}",
            ),
            open="" if column in most_filled[:_OPEN_PLOTS] else None,
        )
        for column in sorted(most_filled[:_MOST_PLOTTED].tolist())
    )
    keys = {"measured": "before", "filled": "after", "sigma": "two standard errors"}
    if outcome.after.dropouts or any(note.startswith("replaced") for note in outcome.notes):
        keys["fault"] = "recorded, but replaced as a fault or a dropout"
    aside = "In the spectrum before the repair, lost samples stand at the channel's mean."
    if len(names) > _MOST_PLOTTED:
        aside += f" Only the {_MOST_PLOTTED} channels with the most fills are drawn."
    return section("Before and after", legend(**keys), panels, tag("p", aside, class_="aside"))
