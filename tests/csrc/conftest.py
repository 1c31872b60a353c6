import pytest

import shmfast
from shmfast.export.native import export_native
from shmfast.models.model_file import read_any_model

from c_helpers import SOURCES, TRUTH, Library
from native_builds import install


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    return tmp_path_factory.mktemp("prefix")


@pytest.fixture(scope="session")
def installed(prefix):
    return install("release", prefix)


@pytest.fixture(scope="session")
def library(installed):
    return Library(installed)


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """Model files by name."""
    path, names = tmp_path_factory.mktemp("sources") / "linear", [f"ch{n}" for n in range(1, 7)]
    shmfast.save(shmfast.fit_linear(shmfast.Recording(TRUTH[6000:], 20, names)), path)
    return SOURCES | {"linear": path}


@pytest.fixture(scope="session")
def exports(tmp_path_factory, sources):
    folder = tmp_path_factory.mktemp("exports")
    for name, source in sources.items():
        export_native(read_any_model(source), folder / name)
    return folder


@pytest.fixture(scope="session")
def models(library, exports, sources):
    loaded = {name: library.load((exports / name).read_bytes(), 2) for name in sources}
    yield loaded
    for model in loaded.values():
        library.c.shmfast_model_free(model)
