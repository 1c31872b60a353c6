"""Each kernel against the reference, on a GPU if there is one and otherwise in the interpreter."""

import math
import os

import pytest
import torch
from shmfast.kernels.time_dft import factors

from shmfast import kernels
from shmfast.engines.backends.triton import plans
from shmfast.jobs.bench import random_network
from shmfast.networks.architecture import PARTS, HATArchitecture
from shmfast.networks.reference import reference

from conformance import TOLERANCES, HATCase, TFGFormerCase, relative_error
from helpers import DEVICE, exactly

PRECISIONS = ["float32", "float16"]


def assert_close(actual, expected, precision, what=None):
    assert relative_error(actual.cpu().double(), expected) < TOLERANCES[precision], what


def noise(*shape, precision="float32", seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(
        getattr(torch, precision)
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    "shape", [(2, 5, 7, 3, 32), (1, 1, 1, 1, 8), (1, 2, 37, 4, 16), (3, 11, 1, 2, 64)]
)
def test_dilated_attention(shape, precision):
    qkv = noise(*shape[:4], 3 * shape[4], precision=precision)
    expected = kernels.dilated_attention_reference(*qkv.double().chunk(3, -1))
    assert_close(kernels.dilated_attention(*qkv.to(DEVICE).chunk(3, -1)), expected, precision)


@pytest.mark.parametrize(
    ("shape", "window", "precision"),
    [
        ((2, 32, 3, 64), None, "float32"),
        ((1, 16, 2, 512), None, "float32"),
        ((1, 16, 35, 16), None, "float32"),
        ((1, 16, 6, 64), (2, 32), "float32"),
        ((1, 32, 1, 256), None, "float16"),
        ((2, 32, 6, 32), (3, 16), "float16"),
        ((1, 32, 17, 16), None, "float16"),
        ((1, 16, 4, 128), (4, 64), "float16"),
        ((1, 16, 1, 300), None, "float16"),
        ((2, 16, 5, 22), (3, 8), "float16"),
        ((2, 16, 3, 30), (2, 18), "float32"),
        pytest.param((1, 16, 1, 4000), None, "float32", marks=pytest.mark.slow),
        *(
            pytest.param((1, 16, 1, samples), None, precision, marks=pytest.mark.soak)
            for samples in (400, 1000, 4050, 4096)
            for precision in PRECISIONS
        ),
    ],
)
def test_spectral_gate(shape, window, precision):
    tones = torch.tensor([3.0, -1.0]).repeat(shape[3] // 2)  # at zero and Nyquist
    x = (noise(*shape) + tones).to(getattr(torch, precision))
    w1, w2 = torch.view_as_complex(noise(2, shape[1], shape[1], 2, seed=1)) * 0.1
    expected = kernels.spectral_gate_reference(x.double(), w1.cdouble(), w2.cdouble(), window)
    result = kernels.spectral_gate(x.to(DEVICE), w1.to(DEVICE), w2.to(DEVICE), window)
    assert result.dtype == x.dtype
    assert_close(result, expected, precision)


def test_every_length_has_factors_that_its_tiles_hold():
    for length in (n for n in range(8, 4097, 2) if 30**12 % n == 0):
        sizes = factors(length)
        assert sizes["FINE"] % 2 == 0
        assert sizes["FINE"] * sizes["COARSE"] == length
        assert sizes["COARSE"] <= sizes["P"] <= 64
        assert sizes["FINE"] // 2 <= sizes["Q"] <= 4096 // sizes["P"]


def test_a_spectrum_beyond_float16s_range():
    x = (1000 + 100 * noise(1, 16, 2, 256)).half()
    w1, w2 = torch.view_as_complex(noise(2, 16, 16, 2)) * 0.1
    assert torch.fft.rfft2(x.float()).abs().max() > 65504
    expected = kernels.spectral_gate_reference(x.float(), w1, w2)
    assert_close(
        kernels.spectral_gate(x.to(DEVICE), w1.to(DEVICE), w2.to(DEVICE)), expected, "float16"
    )


def test_the_public_ops_refuse_what_they_cannot_do():
    x, w = noise(1, 32, 4, 64).to(DEVICE), torch.eye(32, dtype=torch.cfloat, device=DEVICE)
    for call, error, message in [
        (lambda: kernels.spectral_gate(x.double(), w, w), TypeError, "float16 or float32"),
        (lambda: kernels.spectral_gate(x, w.real, w), ValueError, "complex"),
        (lambda: kernels.spectral_gate(x, w, w, (5, 16)), ValueError, "larger than the map"),
        (lambda: kernels.spectral_gate(x[..., :56], w, w), ValueError, "prime factor"),
        (lambda: kernels.dilated_attention(x, x, x), ValueError, "heads, features"),
        (
            lambda: kernels.spectral_gate(x.clone().requires_grad_(), w, w),
            RuntimeError,
            "no backward",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


def traced(model, *inputs):
    """The first input and output of each module in the float64 reference, by name."""
    seen = {}
    for name, module in model.double().named_modules():
        module.register_forward_hook(
            lambda _, x, y, name=name: seen.setdefault(name, (x[0], y)) and None
        )
    with torch.no_grad():
        model(inputs[0].double(), *inputs[1:])
    return seen


def poisoned_plan(network, inputs, precision):
    """With NaN in every buffer, so that reading what was never written shows."""
    with pytest.MonkeyPatch.context() as patch:
        if os.getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") and inputs[0].ndim == 4:
            # Buffers with no room to spare, so that compute-sanitizer sees an overrun.
            positions = len(inputs[0]) * network.architecture.rows * network.architecture.samples
            patch.setattr(plans, "MOST_POSITIONS", positions)
        planner = plans.planner_for(network, precision, torch.device(DEVICE))
    plan = planner.plan(inputs[0].shape)
    for buffer in vars(planner).values():
        if isinstance(buffer, torch.Tensor) and buffer.is_floating_point():
            buffer.fill_(torch.nan)
    for buffer, given in zip(plan.inputs, inputs, strict=True):
        buffer.copy_(given)
    return planner, plan


def check_each_launch(network, inputs, precision, checks):
    """`checks` has, for each launch in turn, its name and what its arguments should then hold."""
    planner, plan = poisoned_plan(network, inputs, precision)
    for launch, (name, expected) in zip(plan.launches, checks, strict=True):
        assert launch.name == name
        launch.run()
        arguments = dict(zip(launch.kernel.arg_names, launch.arguments, strict=False))
        for argument, value in expected.items():
            written = arguments[argument][tuple(map(slice, value.shape))]
            assert_close(written, value, precision, (name, argument))
    assert planner.failed.item() == 0


def two_windows(case):
    return [torch.cat([torch.tensor(a), torch.tensor(a).flip(2, 3)]) for a in case.inputs()]


def base_two(qkv, heads):
    q, k, v = qkv.chunk(3, -1)
    return torch.cat([q * (q.shape[-1] / heads) ** -0.5 / math.log(2), k, v], -1)


@pytest.mark.parametrize(("gate", "precision"), [("time", "float32"), ("channel", "float16")])
def test_each_tfgformer_launch(gate, precision):
    case = TFGFormerCase("odd", 3, 64, 1, 0, gate)
    inputs, model = two_windows(case), case.model()
    seen = traced(model, *inputs)

    def into(name):
        return seen[f"blocks.0.{name}"][0]

    def out_of(name):
        return seen[f"blocks.0.{name}"][1]

    def last(x):
        return x.permute(0, 2, 3, 1)

    def position_qkv(layer):
        return "position_qkv", {
            "after": into(f"{layer}.attention_norm"),
            "qkv": base_two(out_of(f"{layer}.qkv"), 3),
        }

    def spectral(result):
        return [("time_dft", {}), ("gate_bins", {}), ("inverse_time_dft", {"out": last(result)})]

    block, grown = seen["blocks.0"][1], last(into("gate.fuse"))[..., 32:].unflatten(3, (4, 8))
    checks = [
        ("stem", {"f": last(seen["stem"][1])}),
        *spectral(into("gate") - out_of("transformer")),
        ("patch_in", {"tokens": last(out_of("transformer.patch_in"))}),
        position_qkv("transformer.layers.0"),
        ("attention_mlp", {"tokens": out_of("transformer.layers.0")}),
        position_qkv("transformer.layers.1"),
        ("attention_mlp", {"g": last(into("gate"))}),
        *spectral(block - out_of("gate")),
        *(("dense_layer", {"grown": grown.movedim(3, 1)[:, : n + 1]}) for n in range(4)),
        ("gate", {"f": last(block)}),
        ("head", {"prediction": seen["head"][1][:, :, :3]}),
    ]
    check_each_launch(case.network(), inputs, precision, checks)


def variant(sensors, samples, precision, marks=pytest.mark.slow, **options):
    layout = options.pop("gate", "time"), options.pop("fft_window", None)
    case = TFGFormerCase("variant", sensors, samples, 1, 0, *layout, options=options)
    return pytest.param(case, precision, marks=marks, id=f"{sensors}x{samples}-{precision}")


@pytest.mark.parametrize(
    ("case", "precision"),
    [
        # Runs that cross channels, and windows that are ragged along time.
        variant(2, 72, "float16", (), layers=1, dilations=(8, 5, 1), fft_window=(2, 30)),
        variant(2, 100, "float32", (), without=PARTS),
        # Runs that cross sensors alone.
        variant(3, 72, "float32", without=("transformer", "spectral")),
        variant(2, 108, "float16", gate="channel", without=("transformer",), fft_norm="forward"),
        variant(2, 80, "float16", pytest.mark.soak, layers=3, without=("spectral", "gate")),
        variant(5, 72, "float32", pytest.mark.soak, layers=4, fft_window=(5, 50)),
    ],
)
def test_a_variant_whose_last_tiles_are_not_full(case, precision):
    inputs = two_windows(case)
    planner, plan = poisoned_plan(case.network(), inputs, precision)
    for launch in plan.launches:
        launch.run()
    x, mask = (tensor.numpy() for tensor in inputs)
    error = relative_error(plan.output.cpu(), exactly(case.model(), x, mask), mask)
    assert error < TOLERANCES[precision]
    assert planner.failed.item() == 0
    # Nothing was written past the batch.
    positions = 2 * case.network().architecture.rows * case.samples
    assert planner._output[x.size :][:4096].isnan().all()
    assert all(b[32 * positions :][:4096].isnan().all() for b in (planner._f, planner._g))


@pytest.mark.parametrize("classes", [2, 33, 64])
def test_the_classifier_takes_any_classes(classes):
    network, vectors = random_network(HATArchitecture(classes)), noise(2, 3, 64)
    _, plan = poisoned_plan(network, [torch.zeros(2, 1500)], "float32")
    classify = plan.launches[-1]
    classify.arguments[0].copy_(vectors)
    classify.run()
    with torch.no_grad():
        assert_close(plan.output, reference(network).classifier(vectors.mean(1)), "float32")


@pytest.mark.parametrize(("precision", "batch", "segments"), [("float32", 1, 1), ("float16", 2, 1)])
def test_each_hat_launch(precision, batch, segments):
    case = HATCase("ragged", batch, 500 * segments)
    inputs = [torch.tensor(case.inputs()[0])]
    seen = traced(case.model(), *inputs)

    def qkv(layer):
        return base_two(seen[f"{layer}.qkv"][1], 4)

    def encoder(name):
        return [
            ("flash_attention", {"heads": seen[f"{name}.0.attention"][1]}),
            ("encoder_layer", {"tokens": seen[f"{name}.0"][1], "qkv": qkv(f"{name}.1")}),
            ("flash_attention", {"heads": seen[f"{name}.1.attention"][1]}),
            ("encoder_layer", {"tokens": seen[name][1]}),
        ]

    checks = [
        ("embed", {"tokens": seen["local_encoder"][0], "qkv": qkv("local_encoder.0")}),
        *encoder("local_encoder"),
        ("pool_segments", {"vectors": seen["global_encoder"][0], "qkv": qkv("global_encoder.0")}),
        *encoder("global_encoder"),
        ("classify", {"logits": seen[""][1]}),
    ]
    check_each_launch(case.network(), inputs, precision, checks)
