"""Builds HTML and SVG. Plain strings are always escaped, so a user's text stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from shmfast.base.files import PathLike, replacing


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """`class_="a"` gives class="a", and `text_anchor` gives text-anchor. None is left out."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(_text(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{_inner(children)}</{name}>")


def table(
    heads: Sequence[str], rows: Iterable[Sequence[object]], numeric: range = range(0)
) -> Markup:
    def line(kind: str, cells: Sequence[object]) -> Markup:
        return tag(
            "tr",
            (tag(kind, c, class_="number" if n in numeric else None) for n, c in enumerate(cells)),
        )

    body = tag("tbody", (line("td", row) for row in rows))
    return tag("div", tag("table", tag("thead", line("th", heads)), body), class_="wide")


def section(title: str, *content: object) -> Markup:
    return tag("section", tag("h2", title), content)


def figures(values: dict[str, str]) -> Markup:
    """A row of headline numbers, by their captions."""
    return tag("dl", (tag("div", tag("dt", k), tag("dd", v)) for k, v in values.items()))


def legend(**meanings: str) -> Markup:
    """Each style's colour beside what it means."""
    keys = (tag("span", tag("i", class_=style), text) for style, text in meanings.items())
    return tag("p", keys, class_="legend")


def share(part: int, whole: int) -> str:
    if part in (0, whole):
        return "100%" if part else "0"
    return "< 0.1%" if part < whole / 1000 else f"{min(part / whole, 0.999):.1%}"


def write_page(path: PathLike, title: str, *content: object) -> None:
    style = Markup(Path(__file__).with_name("style.css").read_text())
    head = Markup(
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    )
    page = tag(
        "html",
        tag("head", head, tag("title", title), tag("style", style)),
        tag("body", tag("main", tag("h1", title), content)),
        lang="en",
    )
    with replacing(path) as temporary:
        temporary.write_text(f"<!doctype html>\n{page}\n", encoding="utf-8", errors="replace")


def _text(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


def _inner(child: object) -> str:
    if child is None or isinstance(child, Markup):
        return child or ""
    if isinstance(child, Iterable) and not isinstance(child, str):
        return "".join(map(_inner, child))
    return escape(_text(child))
