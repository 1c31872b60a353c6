import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import shmfast
from shmfast.cli import main
from shmfast.jobs.report.times import time_ticks

from helpers import EXAMPLES

TRUTH = np.load(EXAMPLES / "palisaden_truth.npy").astype(float)
HOSTILE = '"><script>alert(1)</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data)

    def spans(self, style):
        """Where the map's cells of one style lie, from 0 to 1, as (row, from, to)."""
        picture = self.tags[: [tag for tag, _ in self.tags].index("table")]
        rows = [a for tag, a in picture if tag == "rect" and a["class"] == "whole"]
        left, width = float(rows[0]["x"]), float(rows[0]["width"])
        paths = "".join(a["d"] for tag, a in picture if tag == "path" and a["class"] == style)
        cells = np.array(re.findall(r"M([\d.]+) ([\d.]+)h([\d.]+)", paths), float)
        row = np.searchsorted([float(a["y"]) for a in rows], cells[:, 1], side="right") - 1
        return np.stack([row, *((np.cumsum(cells[:, ::2], axis=1) - left) / width).T], axis=1)


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def report(recording, *options):
        shmfast.write(recording, "<i>.npz")
        assert main(["repair", "<i>.npz", "-o", "out.npz", "--report", "r.html", *options]) == 0
        page = Page("r.html")
        assert not {"script", "link", "img", "i>"} & {tag for tag, _ in page.tags}
        for _, attributes in page.tags:
            assert attributes.get("href", "#").startswith("#")
            assert not re.search("nan|inf", attributes.get("d", ""))
        return page

    return report


def test_loss_and_faults_are_drawn_where_they_are(report):
    data = TRUTH[:12000, :4].copy()
    data[3000:3600, 1], data[6000:7200] = np.nan, np.nan
    data[10500, 2] += 1e3 * TRUTH[:, 2].std()
    start = np.datetime64("2024-03-05T10:00")
    recording = shmfast.Recording(data, 20, ["a", HOSTILE, "c", "d"], HOSTILE, start)
    page = report(recording, "--replace-faulty", "outlier")

    np.testing.assert_allclose(page.spans("lost"), [[n, 0.5, 0.6] for n in range(4)], atol=1e-3)
    assert [1, 0.25, 0.3] in page.spans("filled").round(2).tolist()
    np.testing.assert_allclose(page.spans("fault"), [[2, 10 / 12, 11 / 12]], atol=1e-3)
    for text in HOSTILE, "Repair of <i>.npz", "outlier", "2024-03-05 10:05:00", "10:02":
        assert text in page.texts
    assert page.texts.count("Power spectral density") == 4


@pytest.mark.parametrize(
    "data",
    [
        TRUTH[:1, :1],
        TRUTH[:500, :2] * [1e-30, 1e30],
        np.full((500, 3), [0, 9.81, np.nan]),
        np.where(np.eye(40, 2), np.nan, TRUTH[:40, :2]),
    ],
    ids=["one sample", "extreme sizes", "constant and dead", "short"],
)
def test_any_recording_has_a_report(report, data):
    assert any("Faults were not looked for" in t for t in report(shmfast.Recording(data)).texts)


@pytest.mark.parametrize(
    ("start", "rate", "rows", "labels"),
    [
        (None, None, slice(0, 100), ["20", "40", "60", "80", "100"]),
        (None, 10, slice(0, 100), ["0 s", "2 s", "4 s", "6 s", "8 s", "10 s"]),
        (None, 10, slice(0, 36000), ["0:00:00", "0:15:00", "0:30:00", "0:45:00", "1:00:00"]),
        ("2024-03-05T23:00", 1, slice(0, 12000), ["23:00", "2024-03-06", "01:00", "02:00"]),
        ("2024-03-05T10:00", 1000, slice(10, 130), ["10:00:00.05", "10:00:00.10"]),
    ],
)
def test_the_time_axis(start, rate, rows, labels):
    recording = shmfast.Recording(np.zeros(1), rate, start=start and np.datetime64(start))
    assert [label for _, label in time_ticks(recording, rows, 5)] == labels


def test_dropouts_sigma_and_draws_from_the_command(report, capsys):
    data = TRUTH[:1500].copy()
    data[300:400, 1] = -9999
    page = report(
        shmfast.Recording(data, 20), "--sigma", "sigma.npz", "--fill", "draw", "--seed", "3"
    )
    expected = shmfast.repair(shmfast.Recording(data, 20), fill="draw", seed=3)
    assert np.array_equal(shmfast.read("out.npz").data, expected.data)
    assert np.array_equal(shmfast.read("sigma.npz").data, expected.sigma)
    assert "100 samples in 1 channel were dropouts" in capsys.readouterr().out
    assert any(
        a["d"].endswith("z") for _, a in page.tags if a.get("class") == "sigma" and a.get("d")
    )

    report(shmfast.Recording(data, 20), "--keep-flat")
    assert np.array_equal(shmfast.read("out.npz").data, data)
    assert main(["repair", "<i>.npz", "-o", "out.npz", "--sigma", "out.npz"]) != 0
