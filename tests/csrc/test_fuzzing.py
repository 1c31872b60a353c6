"""The loader of native exports under libFuzzer, and the calls on whatever it accepts."""

import re
import subprocess
from dataclasses import fields, replace
from itertools import product

import numpy as np
import pytest

from shmfast.engines.backends.cpu import CpuRunner
from shmfast.export import native
from shmfast.models.cross_spectra import CrossSpectra
from shmfast.models.linear.model import LinearModel
from shmfast.models.linear.parameters import Level, Parameters
from shmfast.models.metadata import Metadata
from shmfast.models.model import Model
from shmfast.models.self_test import SelfTest
from shmfast.networks.weights import Network

from conformance import CASES, TFGFormerCase
from native_builds import build
from solver_helpers import random_whitening

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("native")]


def seed_export(network, shape, metadata):
    """An export with a tiny self-test and no weights."""
    pattern = np.array([0.5, np.nan if metadata.scaling else 2, -1], "f4")
    y = CpuRunner(network, 1)(np.resize(pattern, shape), None).ravel()
    model = Model(network, SelfTest(pattern, [1, 4], y[[1, 4]]), metadata)
    records = native.packed(native.description_records(model))
    return native.sealed(records, native.format_version(network.architecture))


def linear_records():
    """Of one level and of two. Their self-tests ask nothing, so that any numbers reach a repair."""
    rng = np.random.default_rng(0)
    signal = np.sin(0.7 * np.arange(4000))[:, None] + rng.random((4000, 3)) / 9
    level = Parameters(random_whitening(2, 1, rng), np.zeros(3), np.array([1.0, 2, 0]), 32, 50)
    known = replace(
        Metadata().updated(3, list("abc"), "g", 10), spectra=CrossSpectra.learn([signal])
    )
    numbers = {field.name: getattr(level, field.name) for field in fields(level)}
    no_test = {"self_test.pattern": bytes(4), "self_test.indices": b"", "self_test.expected": b""}
    for model in (
        LinearModel(**numbers, metadata=known),
        LinearModel(**numbers, factor=8, coarser=(Level(level),)),
    ):
        yield {**native.linear_records(model), **no_test}


def linear_seeds():
    return [native.sealed(native.packed(one), native.LINEAR_VERSION) for one in linear_records()]


def extreme_exports():
    """Each has one number or array at an extreme, which mutations seldom hit."""
    doubles = [0, -1, 5e-324, 1e-200, 1e100, 1e200, 1.7e308, np.nan]
    for records in linear_records():
        changes = []
        for name, data in records.items():
            if name.startswith("level.") or name in ("spectra.scales", "spectra.wander", "rate"):
                changes += [(name, np.r_[x, np.frombuffer(data)[1:]]) for x in doubles]
            elif name == "spectra.matrices":
                changes += [(name, np.full(len(data) // 4, x, "f4")) for x in (0, -1, 1, 3e38)]
            elif name == "spectra.step":
                changes += [(name, np.int32([step])) for step in (3, 64, 2**31 - 1)]
        sizes = np.frombuffer(records["levels"], np.int32)
        for place, value in product(range(len(sizes)), (0, 2, 31, 33, 1024, 4095)):
            changes.append(("levels", np.int32([*sizes[:place], value, *sizes[place + 1 :]])))
        for name, array in changes:
            changed = native.packed(records | {name: array.tobytes()})
            yield native.sealed(changed, native.LINEAR_VERSION)


def network_seeds(folder):
    """Their weights go in the folder."""
    # The seeds of a kind share their weights, so that each passes its self-test. The weights depend
    # on the size of the FFT's window, which is 384 in all of them.
    variant = {"dilations": (8, 1, 4), "layers": 4}
    fillers = [
        TFGFormerCase("variant", 8, 100, 1, 3, fft_window=(8, 48), options=variant),
        TFGFormerCase("published", 6, 64, 1, 3),
        TFGFormerCase("partial", 6, 64, 1, 3, options={"without": ["gate", "spectral"]}),
    ]
    hats = [Network.hat(CASES["hat_short"].weights(), classes) for classes in (7, list("abcdefg"))]
    seeds = [seed_export(hat, (1, 1500), Metadata()) for hat in hats]
    for case in fillers:
        names = list("abcdefgh"[: case.sensors])
        metadata = Metadata().updated(case.sensors, names, "g", 10, "window")
        seeds.append(seed_export(case.network(), case.inputs()[0].shape, metadata))
    for network in (fillers[0].network(), hats[0]):
        weights = native.packed(native.weight_records(network))
        (folder / f"{network.architecture.kind}.weights").write_bytes(weights)
    return seeds


def fuzz(folder, kind, limit):
    """Runs tests/csrc/fuzz_loader.cpp from small seeds, and returns its number of inputs."""
    seeds = {
        "networks": network_seeds(folder),
        "linear": linear_seeds(),
        "extreme": extreme_exports(),
    }[kind]
    (folder / "corpus").mkdir()
    for n, seed in enumerate(seeds):
        (folder / "corpus" / str(n)).write_bytes(seed)
    options = ["-seed=1", "-max_len=2048", "-entropic_scale_per_exec_time=1", limit]
    options += ["-timeout=30", "-malloc_limit_mb=256"]
    command = [build("address", "fuzz_loader"), *options, "corpus"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-5000:]
    print(done.stderr[-300:])
    return int(re.search(r"Done (\d+) runs", done.stderr)[1])


@pytest.mark.parametrize("kind", ["networks", "linear"])
def test_the_loader_under_the_fuzzer_for_a_moment(tmp_path, kind):
    assert fuzz(tmp_path, kind, "-runs=300") == 300


@pytest.mark.soak
@pytest.mark.parametrize("kind", ["networks", "linear"])
def test_the_loader_under_the_fuzzer_for_five_minutes(tmp_path, kind):
    assert fuzz(tmp_path, kind, "-max_total_time=300") > 5000


@pytest.mark.soak
def test_linear_exports_with_extreme_numbers(tmp_path):
    assert fuzz(tmp_path, "extreme", "-runs=0") > 200
