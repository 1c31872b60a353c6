"""Commands with a time limit, and the report that gathers what they print."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

PASSED, FAILED, LATE, SKIPPED = "passed", "FAILED", "RAN OUT OF TIME", "skipped"
_MOST_LOG = 1_000_000  # characters from one step, since a sanitizer can print without end


def slug(text: str) -> str:
    return re.sub(r"\W+", "-", text.lower()).strip("-")


class Report:
    """A page with a section for each step. It is saved after each, so a kill loses no other.

    The sections of an earlier page stay until their steps run again.
    """

    def __init__(self, title: str, commit: str, page: Path, earlier: Path | None = None) -> None:
        self._title, self._commit, self.page = title, commit, page
        text = earlier.read_text() if earlier and earlier.exists() else ""
        self._sections = {
            part.split(":")[0]: part for part in re.split("^## ", text, flags=re.M)[1:]
        }
        self.verdicts: dict[str, str] = {}
        self._lock = threading.Lock()
        page.parent.mkdir(parents=True, exist_ok=True)
        page.with_suffix(".log").write_text("")

    def add(self, title: str, verdict: str, text: str, log: str = "") -> None:
        with self._lock:
            self.verdicts[title], heading = verdict, f"{title}: {verdict}, at {self._commit}"
            self._sections[title] = "\n\n".join([heading, text.strip()]).strip() + "\n\n"
            print(f"## {self._sections[title]}", end="", flush=True)
            sections = "".join(f"## {section}" for section in self._sections.values())
            self.page.write_text(f"# {self._title}\n\n{sections}".strip() + "\n")
            with self.page.with_suffix(".log").open("a") as file:
                file.write(f"\n======== {title}: {verdict}\n{log}")


class Step:
    """A command that starts at once, in the background, and is killed at its deadline."""

    running: set[Step] = set()  # noqa: RUF012 (shared on purpose)

    def __init__(
        self,
        title: str,
        command: Sequence[object],
        deadline: float,
        folder: Path,
        environment: Mapping[str, str],
    ) -> None:
        self.title, self._deadline = title, deadline
        self._files = [folder / f"{slug(title)}.{name}" for name in ("out", "err")]
        # `timeout` puts it in a process group, and ends that even if this program is killed first.
        limit = ["timeout", "--signal=KILL", f"{max(0.1, deadline - time.monotonic()):.1f}"]
        with self._files[0].open("w") as out, self._files[1].open("w") as err:
            self._process = subprocess.Popen(
                [*limit, *map(str, command)],
                cwd=folder,
                env=environment,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=err,
            )
        Step.running.add(self)

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def finish(self, report: Report, shown: str | None = None, note: str = "") -> bool:
        """Closes its input, waits, and reports. Its output is Markdown, or else plain text of which
        the lines that match `shown` go on the page."""
        self._process.communicate()
        self.stop()  # whatever it left behind
        Step.running.discard(self)
        late = time.monotonic() > self._deadline - 0.1 and self._process.returncode in (-9, 137)
        verdict = PASSED if self._process.returncode == 0 else LATE if late else FAILED
        out, err = (_ends(file.read_text(errors="replace")) for file in self._files)
        text = out
        if shown is not None:
            text = _fenced([line for line in out.splitlines() if re.search(shown, line)][-200:])
        if verdict != PASSED:
            text += "\n" + _fenced(err.splitlines()[-15:])
        report.add(self.title, verdict, f"{note}\n\n{text}", out + err)
        return verdict == PASSED


def _ends(text: str) -> str:
    half = _MOST_LOG // 2
    return text if len(text) <= _MOST_LOG else f"{text[:half]}\n[...]\n{text[-half:]}"


def _fenced(lines: Sequence[str]) -> str:
    return "\n".join(["```text", *(line[:300] for line in lines), "```\n"]) if lines else ""
