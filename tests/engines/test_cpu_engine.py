"""The native engine's numbers, on each instruction set that this machine has."""

import numpy as np
import pytest
import torch

import shmfast
from shmfast.engines.backends.cpu import CpuRunner
from shmfast.extensions import _native
from shmfast.jobs.bench import random_network
from shmfast.networks.architecture import TFGFormerArchitecture

from conformance import CASES, TOLERANCES, HATCase, TFGFormerCase, relative_error
from helpers import compile_for, exactly
from strategies import example, given, settings, st, tfgformer_cases

ISAS = _native.supported_isas()


def assert_matches_reference(model, *inputs):
    expected = exactly(model, *inputs)
    for isa in ISAS:
        y = compile_for(isa, model)(*inputs)
        assert relative_error(y, expected, *inputs[1:]) < TOLERANCES["float32"], isa


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", CASES)
def test_conformance(name, isa):
    case = CASES[name]
    engine = compile_for(isa, case.model())
    assert isa in repr(engine)
    assert case.error(engine(*case.inputs())) < TOLERANCES["float32"]


@pytest.mark.skipif(not _native.has_bfloat16(), reason="needs bfloat16 instructions")
@pytest.mark.parametrize("name", CASES)
def test_conformance_in_bfloat16(name):
    case = CASES[name]
    engine = shmfast.compile(case.model(), precision="bfloat16")
    assert TOLERANCES["float32"] < case.error(engine(*case.inputs())) < TOLERANCES["bfloat16"]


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
def test_tfgformer_at_any_size(case):
    assert_matches_reference(case.model(), *case.inputs())


@pytest.mark.parametrize("rows", [2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 15, 20, 24, 32, 38, 44])
def test_each_way_to_factor_the_sensor_fft(rows):
    case = TFGFormerCase("factored", 2 * rows, 64, 1, 0, fft_window=(rows, 64))
    assert_matches_reference(case.model(), *case.inputs())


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
    before = engine(x, *mask)
    with pytest.raises(ValueError, match=r"scale \(it reaches \d.*e\+25\)"):
        engine(1e25 * x, *mask)
    assert np.array_equal(engine(x, *mask), before)


@pytest.mark.parametrize("name", ["tiled", "hat_short"])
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
