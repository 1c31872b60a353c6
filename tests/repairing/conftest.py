import pytest

import shmfast
from shmfast import Recording, fit_linear

from signals import PALISADEN

NAMES = list("abcdef")


@pytest.fixture(scope="module")
def models(palisaden, tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "network"
    shmfast.save(palisaden, path, NAMES, "g")
    linear = fit_linear(Recording(PALISADEN[12000:], 20, NAMES, "g"))
    return {"network": shmfast.load(path), "linear": linear, "none": None}


@pytest.fixture(scope="module", params=["network", "linear"])
def stored(request, models):
    return models[request.param]


@pytest.fixture(scope="module", params=["network", "linear", "none"])
def any_model(request, models):
    return models[request.param]
