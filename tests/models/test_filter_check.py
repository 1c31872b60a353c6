"""A model remembers the filters that its training data was read with."""

import numpy as np
import pytest

import shmfast
from shmfast.cli import main

from signals import PALISADEN

RAW = np.repeat(PALISADEN[:3000] / PALISADEN.std(), 2, axis=0) + 979


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    np.save(folder / "raw.npy", RAW)
    np.save(folder / "dead.npy", np.where(np.arange(6) == 0, np.nan, RAW))
    options = ["--rate", "40", "--highpass", "0.5", "--resample", "20"]
    assert main(["train", str(folder / "raw.npy"), "-o", str(folder / "model"), *options]) == 0
    return folder


@pytest.mark.parametrize(
    "filters", [{}, {"resample": 20}, {"highpass": 0.5}, {"highpass": 2, "resample": 20}]
)
def test_a_recording_that_does_not_match_is_refused_with_the_options(folder, filters):
    recording = shmfast.read(folder / "dead.npy", 40, **filters)
    with pytest.raises(ValueError, match=r"give --highpass 0\.5 --resample 20 "):
        shmfast.repair(recording, folder / "model")
    with pytest.raises(ValueError, match=r"highpass=0\.5, resample=20"):
        shmfast.evaluate(recording, folder / "model")


@pytest.mark.parametrize("lost", [0, 0.6])
def test_a_recording_that_was_filtered_elsewhere_is_taken(folder, lost):
    filtered = shmfast.read(folder / "dead.npy", 40, highpass=0.5, resample=20)
    filtered.data[np.random.default_rng(0).random(filtered.data.shape) < lost] = np.nan
    fixed = shmfast.repair(filtered, folder / "model", estimate_error=False)
    plain = shmfast.Recording(filtered.data, 20)
    again = shmfast.repair(plain, folder / "model", estimate_error=False)
    np.testing.assert_array_equal(again.data, fixed.data)
