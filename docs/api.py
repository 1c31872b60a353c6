"""Prints docs/api.md from the code. `make format` runs it, and a test compares the two."""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import re
from collections.abc import Iterator
from typing import Any

import shmfast
from shmfast import kernels
from shmfast.cli.program import _parser

INTRODUCTION = """\
# API reference

These are the stable names. A program that uses them keeps working in later releases, or gets an
upgrade step in the [changelog](../CHANGELOG.md). The same holds for [the C library](embedding.md)
and for `shmfast.diagnosis.SHIPPED_HAT`, the shipped HAT's path. Everything else may change.

`docs/api.py` writes this page from the code."""

# Each class's stable methods and properties. A dataclass's fields are in its signature.
MEMBERS = {
    "Engine": "module explain eval",
    "HAT": "from_state_dict explain",
    "Recording": "names time_of rows select to_pandas to_xarray to_obspy plot",
    "Repaired": "sigma summary",
    "Stream": "preview push finish distrusted mismatch",
    "TFGFormer": "from_state_dict",
    "Verdict": "faulty as_json",
}
# These are made by shmfast, and not by their users.
RESULTS = ("Engine", "LinearModel", "Repaired", "Verdict")


def signature(thing: Any) -> str:
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(thing).parameters.items()
        if name != "self"
    ]
    return str(inspect.Signature(parameters)).replace("<factory>", "...").replace("'", '"')


def summary(thing: Any) -> str:
    """The docstring's first paragraph, on one line."""
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split()).replace("|", "\\|")


def entry(name: str, thing: Any) -> Iterator[str]:
    if not callable(thing):
        yield f"### {name}\n\n`{thing!r}`"
        return
    made_by_users = name not in RESULTS and not name.endswith("Error")
    yield f"### {name}"
    if made_by_users:
        yield f"`{name}{signature(thing)}`"
    yield re.sub(r"(?m)^(\w+): ", r"- `\1`: ", inspect.getdoc(thing) or "")
    if dataclasses.is_dataclass(thing) and name in ("Repaired", "Verdict"):
        fields = [f"`{field.name}`" for field in dataclasses.fields(thing) if field.name[0] != "_"]
        yield f"Its fields are {', '.join(fields)}."
    members = []
    for own in MEMBERS.get(name, "").split():
        member = getattr(thing, own)
        members.append(
            f"- `{own}{signature(member) if callable(member) else ''}`: {summary(member)}"
        )
    if members:
        yield "\n".join(members)


def command(name: str, own: argparse.ArgumentParser, common: set[str]) -> Iterator[str]:
    rows = [row for row in option_rows(own) if row not in common]
    reads = " It takes [the reading options](#reading-options) too." * (
        common <= {*option_rows(own)}
    )
    yield f"### shmfast {name}\n\n{own.description}{reads}"
    yield table(rows)


def option_rows(own: argparse.ArgumentParser, group: str | None = None) -> list[str]:
    rows = []
    for action in (
        a for g in own._action_groups if group in (None, g.title) for a in g._group_actions
    ):
        value = " or ".join(map(str, action.choices or ())) or action.metavar or action.dest.upper()
        words = [*action.option_strings[-1:], *[str(value)] * (action.nargs != 0)]
        if action.dest != "help":
            rows.append(f"| `{' '.join(words)}` | {(action.help or '').replace('%%', '%')} |")
    return rows


def table(rows: list[str]) -> str:
    return "\n".join(["| argument | meaning |", "| --- | --- |", *rows])


def page() -> Iterator[str]:
    yield INTRODUCTION
    yield "## shmfast"
    for name in sorted([*shmfast.__all__, *shmfast._NEED_TORCH], key=str.casefold):
        yield from entry(name, getattr(shmfast, name))
    yield "## shmfast.kernels"
    for name in kernels.__all__:
        yield from entry(name, getattr(kernels, name))
    yield "## Commands"
    (commands,) = (a.choices for a in _parser()._actions if isinstance(a.choices, dict))
    reading = option_rows(commands["repair"], "reading")
    for name, own in commands.items():
        yield from command(name, own, set(reading))
    yield f"### Reading options\n\n{table(reading)}"


if __name__ == "__main__":
    print("\n\n".join(page()))
