from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from shmfast.networks.reference import reference
from shmfast.networks.weights import Network

from conformance import cases

EXPECTED = {
    name: array
    for file in ("expected.npz", "variants.npz")
    for name, array in np.load(Path(__file__).with_name(file)).items()
}
TOLERANCES = {"float32": 2e-5, "bfloat16": 1.5e-2, "float16": 3e-3, "int8": 3e-2}


def relative_error(y, expected, measured=None):
    y, expected = np.asarray(y, np.float64), np.asarray(expected, np.float64)
    assert y.shape == expected.shape
    computed = ... if measured is None else ~np.asarray(measured)
    return np.linalg.norm((y - expected)[computed]) / np.linalg.norm(expected[computed])


class Case:
    def model(self):
        return reference(self.network())

    def error(self, y):
        inputs = self.inputs()
        expected = EXPECTED[self.name][None, None] if len(inputs) > 1 else EXPECTED[self.name]
        return relative_error(y, expected, *inputs[1:])


@dataclass
class TFGFormerCase(Case):
    name: str
    sensors: int
    samples: int
    blocks: int
    seed: int
    gate: str = "time"
    fft_window: tuple | None = None
    gain: float = 1
    options: dict = field(default_factory=dict)

    def weights(self):
        shapes = cases.tfgformer_shapes(self.blocks, self.options.get("layers", 2))
        return cases.weights(shapes, self.seed)

    def network(self):
        return Network.tfgformer(
            self.weights(), self.sensors, self.samples, self.gate, self.fft_window, **self.options
        )

    def inputs(self):
        size = self.sensors, self.samples, self.seed
        return self.gain * cases.response(*size)[None, None], cases.measured(*size)[None, None]


@dataclass
class HATCase(Case):
    name: str
    batch: int
    samples: int
    seed: int = 5

    def weights(self):
        return cases.weights(cases.hat_shapes(), self.seed)

    def network(self):
        return Network.hat(self.weights())

    def inputs(self):
        return (cases.response(self.batch, self.samples, self.seed),)


SMALL_CASES = [
    TFGFormerCase("small", 6, 64, 1, 3),
    TFGFormerCase("windowed", 16, 128, 2, 4, fft_window=(16, 16)),
    TFGFormerCase("tiled", 12, 128, 2, 6, fft_window=(4, 32)),
    TFGFormerCase("channel_gate", 8, 128, 2, 7, gate="channel"),
    TFGFormerCase("odd", 7, 64, 2, 8),
    HATCase("hat_short", 3, 1500),
]
FULL_CASES = [
    TFGFormerCase("canton", 20, 1024, 6, 1),
    TFGFormerCase("hardanger", 16, 1024, 6, 2),
    TFGFormerCase("loud", 20, 1024, 6, 1, gain=10),
    HATCase("hat_hour", 2, 36000),
]
VARIANT_CASES = [
    TFGFormerCase("ragged", 10, 100, 1, 11, fft_window=(8, 8)),
    TFGFormerCase("any_length", 6, 300, 1, 12),
    TFGFormerCase("ortho", 6, 64, 1, 13, options={"fft_norm": "ortho"}),
    TFGFormerCase("dilations", 10, 64, 1, 14, options={"dilations": (4, 1, 2)}),
    TFGFormerCase("no_spectral", 6, 64, 1, 15, options={"without": ("spectral",)}),
    TFGFormerCase("no_gate", 6, 64, 1, 16, options={"without": ("gate",)}),
    TFGFormerCase("no_transformer", 6, 64, 1, 17, options={"without": ("transformer",)}),
]
CASES = {case.name: case for case in SMALL_CASES + FULL_CASES + VARIANT_CASES}
