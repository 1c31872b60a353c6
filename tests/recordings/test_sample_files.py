"""A small made-up file of each kind that loggers write, with what it holds."""

import json

import numpy as np
import pytest

import shmfast

from helpers import DATA

FILES = DATA / "files"
EXPECTED = json.loads((FILES / "expected.json").read_text())
REFUSED = {
    "lvm_uneven.lvm": "line 2[3-9]: the samples are not evenly spaced",
    "tdms_unknown_scale.tdms": r"'deck' holds raw counts.*\(Reciprocal\)",
}


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in REFUSED])
def test_a_file_gives_what_it_holds(name):
    expected = EXPECTED[name]
    recording = shmfast.read(FILES / name, **expected.get("options", {}))
    assert len(recording.data) == expected["samples"]
    assert np.isnan(recording.data).sum() == expected["lost"]
    np.testing.assert_array_equal(recording.data[0], np.array(expected["first_row"], float))
    assert (recording.channels and list(recording.channels)) == expected["channels"]
    assert (recording.units and list(recording.units)) == expected["units"]
    assert recording.rate == expected["rate"]
    start = expected["start"]
    assert recording.utc == str(start).endswith("Z")
    assert recording.start == (
        np.datetime64(start.rstrip("Z")) if isinstance(start, str) else start
    )


@pytest.mark.parametrize(("name", "message"), REFUSED.items())
def test_a_file_that_cannot_be_read_truly_is_refused(name, message):
    assert EXPECTED[name]["may_refuse"]
    with pytest.raises(ValueError, match=message):
        shmfast.read(FILES / name)


@pytest.mark.soak
@pytest.mark.parametrize("name", [name for name in EXPECTED if "options" not in EXPECTED[name]])
def test_a_damaged_file_is_read_or_refused_with_its_name(tmp_path, name):
    whole, rng, path = (
        np.fromfile(FILES / name, np.uint8),
        np.random.default_rng(0),
        tmp_path / name,
    )
    messages = []
    for _ in range(100):
        damaged = whole[: rng.integers(len(whole)) + 1 if rng.random() < 0.3 else None].copy()
        damaged[rng.integers(len(damaged), size=3)] = rng.choice(whole, 3)
        damaged.tofile(path)
        try:
            shmfast.read(path)
        except ValueError as error:
            messages.append(str(error))
    assert all(message.startswith(str(path)) for message in messages)
