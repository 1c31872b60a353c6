"""The docs' commands and examples run, their links lead somewhere, and their lists are true."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import shmfast
from shmfast.diagnosis import SHIPPED_HAT

from helpers import EXAMPLES, ROOT, run_python

PAGES = [ROOT / "README.md", EXAMPLES / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$", re.M | re.S)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """What the pages' examples take for granted."""
    folder, channels = tmp_path_factory.mktemp("docs"), [f"ch{n + 1}" for n in range(6)]

    def recording(name, rows, start):
        data = np.load(EXAMPLES / f"palisaden_{name}.npy")[rows]
        return shmfast.Recording(data, 20, channels, "g", np.datetime64(start))

    june = recording("truth", slice(14400), "2024-06-01T00:00")
    shmfast.write(june, folder / "june.csv")
    shmfast.write(
        recording("damaged", slice(-14400, None), "2024-08-01T00:00"), folder / "august.csv"
    )
    (folder / "archive").mkdir()
    for hour in range(3):
        part = recording(
            "damaged", slice(3000 * hour, 3000 * hour + 14400), f"2024-08-02T0{hour}:00"
        )
        shmfast.write(part, folder / "archive" / f"{hour}.csv")
    shmfast.save(shmfast.fit_linear(june), folder / "tower.safetensors")
    network = shmfast.load(EXAMPLES / "palisaden.safetensors")
    shmfast.save(network, folder / "network.safetensors", channels, "g")
    shutil.copy(SHIPPED_HAT, folder / "hat.safetensors")
    shutil.copytree(EXAMPLES, folder / "examples")
    return folder


@pytest.mark.slow
@each_page
def test_the_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    names = {"__name__": "example"}
    for skipped, language, code in BLOCK.findall(page.read_text()):
        if language == "python" and not skipped:
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh" and not skipped:
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", code], check=True, timeout=300)


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", target.read_text()), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_api_reference_is_the_codes():
    written = run_python(
        "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')",
        ROOT / "docs" / "api.py",
    )
    assert written == (ROOT / "docs" / "api.md").read_text(), "run `make format`"


def test_the_architecture_page_lists_the_folders():
    listed = re.findall(
        r"^\| `shmfast/(\w+)/`", (ROOT / "docs" / "architecture.md").read_text(), re.M
    )
    assert sorted(listed) == sorted(path.parent.name for path in ROOT.glob("shmfast/*/__init__.py"))
