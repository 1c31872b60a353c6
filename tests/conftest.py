import os

import pytest

import shmfast

from conformance import CASES
from helpers import DEVICE, EXAMPLES

if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def model():
    """A small TFGFormer of 6 x 64."""
    return CASES["small"].model()


@pytest.fixture(scope="session")
def engine():
    return shmfast.compile(CASES["small"].model(), threads=2)


@pytest.fixture(scope="session")
def hat_engine():
    return shmfast.compile(CASES["hat_short"].model(), threads=2)


@pytest.fixture
def window():
    """x and its mask, for `model` and `engine`."""
    return CASES["small"].inputs()


@pytest.fixture(scope="session")
def palisaden():
    return shmfast.load(EXAMPLES / "palisaden.safetensors")
