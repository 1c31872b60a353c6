"""The native engine's numbers, on each instruction set that this machine has."""

import os
from unittest import mock

import numpy as np
import pytest
import torch

import shmfast
from shmfast.engines.backends.cpu import CpuRunner, has_precision, native_sizes
from shmfast.extensions import _native
from shmfast.jobs.bench import random_network
from shmfast.networks.architecture import (
    GATES,
    PARTS,
    HATArchitecture,
    TFGFormerArchitecture,
    class_names,
)
from shmfast.networks.folding import fold
from shmfast.networks.reference import reference
from shmfast.networks.weights import Network

from conformance import CASES, TOLERANCES, HATCase, TFGFormerCase, relative_error
from helpers import compile_for, exactly
from strategies import example, given, settings, st, tfgformer_cases

ISAS = _native.supported_isas()


def run_on(isa, network, x, mask=None, precision="float32"):
    """Without `compile`, whose self-test would run PyTorch again for each instruction set."""
    with mock.patch.dict(os.environ, SHMFAST_ISA=isa):
        runner = CpuRunner(network, None, precision)
    assert runner.native.isa == isa
    return runner(x, mask)


def assert_matches_reference(model, *inputs):
    state, sizes = model.state_dict(), model.architecture
    network = Network(sizes, {name: state[name].numpy() for name in sizes.shapes()})
    expected = exactly(model, *inputs)
    for isa in ISAS:
        y = run_on(isa, network, *inputs)
        assert relative_error(y, expected, *inputs[1:]) < TOLERANCES["float32"], isa


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", CASES)
def test_conformance(name, isa):
    case = CASES[name]
    assert case.error(run_on(isa, case.network(), *case.inputs())) < TOLERANCES["float32"]


@pytest.mark.skipif(not has_precision("bfloat16"), reason="needs bfloat16 instructions")
@pytest.mark.parametrize("name", CASES)
def test_conformance_in_bfloat16(name):
    case = CASES[name]
    y = run_on(ISAS[0], case.network(), *case.inputs(), precision="bfloat16")
    assert TOLERANCES["float32"] < case.error(y) < TOLERANCES["bfloat16"]


@pytest.mark.skipif("baseline" not in ISAS, reason="needs x86-64")
def test_bfloat16_without_its_instructions_is_refused(model):
    with pytest.raises(shmfast.BackendUnavailableError, match="AVX512-BF16"):
        compile_for("baseline", model, precision="bfloat16")


@settings(max_examples=25)
@given(tfgformer_cases(most_positions=16384))
@example(TFGFormerCase("least", 2, 64, 1, 0, fft_window=(1, 16)))
@example(TFGFormerCase("longest", 2, 4096, 1, 0))
@example(TFGFormerCase("widest", 128, 64, 1, 0))
@example(TFGFormerCase("three_dense_bands", 128, 512, 1, 0))
@example(TFGFormerCase("prime_window", 122, 64, 1, 0, fft_window=(61, 32)))
@example(TFGFormerCase("ragged_bands", 128, 500, 1, 0, options={"without": ["transformer"]}))
@example(TFGFormerCase("largest_spectrum", 128, 72, 1, 0, fft_window=(127, 64)))
@example(TFGFormerCase("only_skips", 3, 100, 2, 0, options={"without": PARTS}))
@example(TFGFormerCase("far", 20, 72, 1, 0, options={"dilations": (8, 8, 7), "layers": 4}))
def test_any_tfgformer_of_the_family(case):
    assert_matches_reference(case.model(), *case.inputs())


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 15, 20, 24, 32, 38, 44])
def test_each_way_to_factor_the_sensor_fft(rows):
    case = TFGFormerCase("factored", 2 * rows, 64, 1, 0, fft_window=(rows, 64))
    assert_matches_reference(case.model(), *case.inputs())


@pytest.mark.parametrize("width", [8, 10, 12, 18, 24, 30, 40, 50, 54, 60, 90, 150, 162, 250, 300])
def test_each_way_to_factor_the_time_fft(width):
    alone = {"without": ["gate", "transformer"]}
    case = TFGFormerCase("factored", 4, 300, 1, 0, fft_window=(3, width), options=alone)
    assert_matches_reference(case.model(), *case.inputs())


@pytest.mark.parametrize(("sensors", "samples"), [(2, 100), (4, 100), (6, 100), (8, 100), (2, 540)])
@pytest.mark.parametrize("gate", GATES)
def test_the_gate_with_runs_that_cross_sensors_and_channels(sensors, samples, gate):
    alone = {"without": ["spectral", "transformer"]}
    case = TFGFormerCase("crossing", sensors, samples, 1, 0, gate, options=alone)
    assert_matches_reference(case.model(), *case.inputs())


def test_an_overflow_leaves_nothing_in_the_padding_that_reaches_the_next_call():
    case = TFGFormerCase("padded", 5, 100, 2, 0, fft_window=(4, 30))
    engine, (x, mask) = shmfast.compile(case.model(), threads=1), case.inputs()
    before = engine(x, mask)
    with pytest.raises(ValueError, match="not finite"):
        engine(1e30 * x, mask)
    assert np.array_equal(engine(x, mask), before)


@pytest.mark.parametrize(
    "changed",
    [{1: 112}, {1: 66}, {4: 0}, {4: 7}, {5: 6}, {5: 14}, {5: 15}, {5: 72}, {6: 0}, {8: 9}, {9: 5}],
)
def test_the_engine_itself_refuses_sizes_outside_the_family(changed):
    network = CASES["small"].network()
    sizes = dict(enumerate(native_sizes(network.architecture))) | changed
    with pytest.raises(ValueError, match="accepted limits"):
        _native.TFGFormer(list(sizes.values()), fold(network), 1, _native.Precision.float32)


def test_the_deepest_tfgformer():
    torch.manual_seed(0)
    model = shmfast.TFGFormer(3, 64, blocks=24).eval()
    assert_matches_reference(model, *TFGFormerCase("deep", 3, 64, 24, 0).inputs())


@settings(max_examples=6)
@given(batch=st.integers(1, 3), segments=st.integers(1, 9), seed=st.integers(0, 1000))
@example(batch=1, segments=130, seed=0)  # more than one chunk of keys
def test_hat_at_any_length(batch, segments, seed):
    case = HATCase("random", batch, 500 * segments, seed)
    assert_matches_reference(case.model(), *case.inputs())


@pytest.mark.parametrize("classes", [2, 9, 64])
def test_hat_with_any_number_of_classes(classes):
    model = reference(random_network(HATArchitecture(class_names(classes))))
    assert_matches_reference(model, *HATCase("three", 3, 500).inputs())


@torch.no_grad()
def test_the_longest_hat_input(hat_engine):
    model, (x,) = CASES["hat_short"].model(), HATCase("four", 1, 2000).inputs()
    vectors = model.local_encoder(
        model.embedding(torch.tensor(x).reshape(4, 500, 1)) + model.positions[:500]
    )
    sequence = vectors.mean(1).repeat(256, 1)[None] + model.positions
    expected = model.classifier(model.global_encoder(sequence).mean(1))
    assert relative_error(hat_engine(np.tile(x, 256)), expected) < TOLERANCES["float32"]


@pytest.mark.parametrize("sharpness", [1, 2, 6])
def test_hat_with_logits_beyond_the_range_of_exp(sharpness):
    model, (x,) = CASES["hat_short"].model(), CASES["hat_short"].inputs()
    x[:, 700] = 35
    for layer in [*model.local_encoder, *model.global_encoder]:
        layer.qkv.weight.data[:128] *= sharpness
    assert_matches_reference(model, x)


def test_layer_norms_use_their_own_eps(model, window):
    # With tokens this small, eps is most of the variance.
    for name, weight in model.blocks[0].transformer.named_parameters():
        if any(part in name for part in ("patch_in", "position.bias", "projection", "mlp_out")):
            weight.data *= 1e-3
    assert {m.eps for m in model.modules() if isinstance(m, torch.nn.LayerNorm)} == {1e-6}
    assert_matches_reference(model, *window)

    hat = CASES["hat_short"].model()
    for name, weight in hat.named_parameters():
        if "attention_norm" in name or "mlp_out" in name:
            weight.data *= 1e-3
    assert {m.eps for m in hat.modules() if isinstance(m, torch.nn.LayerNorm)} == {1e-5}
    assert_matches_reference(hat, *CASES["hat_short"].inputs())


@torch.no_grad()
def spread_scales(first, second, seed):
    """Scales each hidden feature by up to 1,000 either way, and the next layer undoes that."""
    gains = 1000 ** torch.tensor(np.random.default_rng(seed).uniform(-1, 1, len(first.bias)))
    first.weight *= gains[:, None]
    first.bias *= gains
    second.weight /= gains


@pytest.mark.parametrize("seed", range(3))
def test_features_of_very_different_sizes(model, window, seed):
    # Paired products add activations to weights, where the smaller would lose its digits.
    for layer in model.blocks[0].transformer.layers:
        spread_scales(layer.mlp_in, layer.mlp_out, seed)
    assert_matches_reference(model, *window)

    hat = CASES["hat_short"].model()
    for layer in [*hat.local_encoder, *hat.global_encoder]:
        spread_scales(layer.mlp_in, layer.mlp_out, seed)
    assert_matches_reference(hat, *CASES["hat_short"].inputs())


@pytest.mark.parametrize("pruned", [np.s_[::3], np.s_[:, ::3], np.s_[:]])
def test_layers_with_rows_or_columns_of_zeros(model, window, pruned):
    hat = CASES["hat_short"].model()
    for name, weight in [*model.named_parameters(), *hat.named_parameters()]:
        if name.endswith(("qkv.weight", "mlp_in.weight", "mlp_out.weight")):
            weight.data[pruned] = 0
    assert_matches_reference(model, *window)
    assert_matches_reference(hat, *CASES["hat_short"].inputs())


def test_tones_at_zero_and_nyquist(model, window):
    x, mask = window
    assert_matches_reference(model, x + np.resize(np.float32([5, -1]), x.shape), mask)


@pytest.mark.parametrize(("gain", "offset"), [(1e-40, 0), (1e-6, 0), (1, 100), (1000, 0)])
def test_extreme_inputs_stay_within_tolerance(model, window, gain, offset):
    x, mask = window
    assert_matches_reference(model, np.float32(gain) * x + offset, mask)


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", ["odd", "hat_short"])
def test_an_overflow_is_an_error_that_names_the_scale(name, isa):
    x, *mask = CASES[name].inputs()
    engine = compile_for(isa, CASES[name].model())
    assert isa in repr(engine)
    before = engine(x, *mask)
    with pytest.raises(ValueError, match=r"scale \(it reaches \d.*e\+25\)"):
        engine(1e25 * x, *mask)
    assert np.array_equal(engine(x, *mask), before)


@pytest.mark.parametrize("name", ["tiled", "ragged", "any_length", "hat_short"])
def test_results_do_not_depend_on_threads_or_batch(name):
    model, inputs = CASES[name].model(), CASES[name].inputs()
    batch = [np.concatenate([np.roll(a[:1], n, -1) for n in range(5)]) for a in inputs]
    alone = shmfast.compile(model, threads=1)
    expected = np.concatenate([alone(*(a[n : n + 1] for a in batch)) for n in range(5)])
    for threads in (1, 2, 3, 7):
        assert np.array_equal(shmfast.compile(model, threads=threads)(*batch), expected)


@pytest.mark.parametrize("threads", [1, 2, 3, 64])
def test_working_memory_at_the_articles_size(threads):
    engine = CpuRunner(random_network(TFGFormerArchitecture(blocks=1)), threads).native
    assert 20 * 1024 * 32 * 4 < engine.working_bytes <= 32e6


def test_forcing_a_set_that_the_cpu_lacks_is_an_error(model):
    with pytest.raises(ValueError, match=f"SHMFAST_ISA is 'mmx'.*{ISAS[0]}"):
        compile_for("mmx", model)
