"""The CPU engine in int8, on each instruction set that this machine has it for."""

import os
from unittest import mock

import numpy as np
import pytest
import torch

import shmfast
from shmfast.diagnosis.simulation.faults import inject
from shmfast.diagnosis.simulation.structures import healthy
from shmfast.diagnosis.verdicts import SHIPPED_HAT
from shmfast.engines.backends.cpu import CpuRunner, has_precision
from shmfast.extensions import _native
from shmfast.networks.weights import Network

from conformance import CASES, TOLERANCES, HATCase, TFGFormerCase, relative_error
from helpers import EXAMPLES, compile_for
from strategies import example, given, settings, tfgformer_cases


def using(isa):
    return mock.patch.dict(os.environ, SHMFAST_ISA=isa)


def has_int8(isa):
    with using(isa):
        return has_precision("int8")


ISAS = [isa for isa in _native.supported_isas() if has_int8(isa)]
needs_int8 = pytest.mark.skipif(not has_precision("int8"), reason="needs 8-bit dot products")


def assert_near_float32(network, x, mask=None):
    """float32 is tested against the reference, and is far quicker than it."""
    expected = CpuRunner(network, None)(x, mask)
    for isa in ISAS:
        with using(isa):
            y = CpuRunner(network, None, "int8")(x, mask)
        assert relative_error(y, expected, mask) < TOLERANCES["int8"], isa
        assert mask is None or np.array_equal(y[mask], x[mask])


def network_of(model):
    state, sizes = model.state_dict(), model.architecture
    return Network(sizes, {name: state[name].numpy() for name in sizes.shapes()})


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", CASES)
def test_conformance(name, isa):
    case = CASES[name]
    x, mask, *_ = *case.inputs(), None
    with using(isa):
        y = CpuRunner(case.network(), None, "int8")(x, mask)
    assert TOLERANCES["float32"] < case.error(y) < TOLERANCES["int8"]


@pytest.mark.parametrize("isa", sorted(set(_native.supported_isas()) - set(ISAS)))
def test_a_set_with_no_faster_integers_refuses(model, isa):
    with pytest.raises(shmfast.BackendUnavailableError, match=f"SDOT.*{isa}; use float32"):
        compile_for(isa, model, precision="int8")


@settings(max_examples=15)
@given(tfgformer_cases(most_positions=8192))
@example(TFGFormerCase("least", 2, 64, 1, 0, fft_window=(1, 16)))
@example(TFGFormerCase("ragged_bands", 128, 500, 1, 0, options={"without": ["transformer"]}))
def test_any_tfgformer_of_the_family(case):
    assert_near_float32(case.network(), *case.inputs())


@pytest.mark.parametrize("segments", [1, 5, 26])
def test_hat_at_any_length(segments):
    case = HATCase("random", 1, 500 * segments, segments)
    assert_near_float32(case.network(), *case.inputs())


@pytest.mark.parametrize(("spike", "bias"), [(35, 0), (1e4, 0), (1e7, 0), (0, 8)])
def test_hat_with_logits_beyond_the_range_of_exp(spike, bias):
    model, (x,) = CASES["hat_short"].model(), CASES["hat_short"].inputs()
    x[:, 700] = spike
    for layer in [*model.local_encoder, *model.global_encoder]:  # the bias sinks every logit
        layer.qkv.bias.data[:128] += bias * torch.tensor([1, -1]).repeat_interleave(64)
    assert_near_float32(network_of(model), x)


@pytest.mark.parametrize(("gain", "offset"), [(0, 0), (1e-40, 0), (1e-6, 0), (1, 100), (100, 0)])
def test_extreme_inputs(window, gain, offset):
    x, mask = window
    assert_near_float32(CASES["small"].network(), np.float32(gain) * x + offset, mask)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("alive", [1, 2, 4, 6, 32, 384])
@torch.no_grad()
def test_activations_parallel_to_their_weights_do_not_overflow_a_sum(model, window, alive, sign):
    # That gives the largest sum that their norms allow. One that wrapped would change its sign.
    hat, block = CASES["hat_short"].model(), model.blocks[0]
    for mlp in [*block.transformer.layers, block.gate, *hat.local_encoder, *hat.global_encoder]:
        first, second = mlp.mlp_in, mlp.mlp_out
        first.weight[:], first.bias[:] = 0.1 * first.weight[0], 1
        second.weight[:] = sign * second.weight[:, :1] * 4 / min(alive, len(first.bias))
        first.weight[alive:] = first.bias[alive:] = second.weight[:, alive:] = 0
    assert_near_float32(network_of(model), *window)
    assert_near_float32(network_of(hat), *HATCase("one", 1, 500).inputs())


@pytest.mark.parametrize("pruned", [np.s_[::3], np.s_[:, ::3], np.s_[:]])
@torch.no_grad()
def test_layers_with_rows_or_columns_of_zeros(model, window, pruned):
    for name, weight in model.named_parameters():
        if name.endswith(("qkv.weight", "mlp_in.weight", "mlp_out.weight", "1.conv.weight")):
            weight[pruned] = 0
    assert_near_float32(network_of(model), *window)


@needs_int8
@torch.no_grad()
def test_weights_that_bytes_cannot_hold_are_refused(model):
    gains = (
        1000
        ** torch.linspace(-1, 1, 32)[torch.randperm(32, generator=torch.Generator().manual_seed(0))]
    )
    for block in model.blocks:
        block.gate.expand.weight[:32] *= gains[:, None, None, None]
        block.gate.fuse.weight[:, :32] /= gains[:, None, None]
        for layer in block.gate.dense:
            layer.norm.running_var[:32] *= gains**2
    shmfast.compile(model)
    with pytest.raises(shmfast.SelfCheckError, match="use float32 for these weights"):
        shmfast.compile(model, precision="int8")


@pytest.mark.parametrize("isa", ISAS)
@pytest.mark.parametrize("name", ["ragged", "odd", "hat_short"])
def test_an_overflow_is_an_error_and_leaves_no_trace(name, isa):
    x, mask, *_ = *CASES[name].inputs(), None
    with using(isa):
        runner = CpuRunner(CASES[name].network(), 1, "int8")
    before = runner(x, mask)
    with pytest.raises(ValueError, match="not finite"):
        runner(1e25 * x, mask)
    assert np.array_equal(runner(x, mask), before)


@needs_int8
@pytest.mark.parametrize("name", ["tiled", "channel_gate", "ragged", "any_length", "hat_short"])
def test_results_do_not_depend_on_threads_or_batch(name):
    network, inputs = CASES[name].network(), CASES[name].inputs()
    batch = [np.concatenate([np.roll(a[:1], n, -1) for n in range(5)]) for a in inputs]
    alone = CpuRunner(network, 1, "int8").native
    expected = np.concatenate([alone.run(*(a[n : n + 1] for a in batch)) for n in range(5)])
    for threads in (1, 2, 3, 7):
        assert np.array_equal(CpuRunner(network, threads, "int8").native.run(*batch), expected)


@needs_int8
def test_the_examples_fill_error_hardly_moves():
    truth = np.load(EXAMPLES / "palisaden_truth.npy")
    damaged = shmfast.read(EXAMPLES / "palisaden_damaged.npy", rate=20)
    errors, sizes = [], truth.std(axis=0)
    for precision in ("float32", "int8"):
        engine = shmfast.load(EXAMPLES / "palisaden.safetensors", precision=precision)
        filled = shmfast.repair(damaged, engine, estimate_error=False).data
        errors.append(relative_error(filled / sizes, truth / sizes, ~np.isnan(damaged.data)))
    assert 0 < abs(errors[1] - errors[0]) < 0.002


@needs_int8
def test_the_shipped_hat_keeps_its_verdicts():
    rng = np.random.default_rng(0)
    signals = [inject(fault, healthy(rng, 12000, 20), 20, rng) for fault in shmfast.FAULTS * 2]
    x = shmfast.prepare_for_hat(np.stack(signals), 20)
    exact, rounded = (
        torch.tensor(shmfast.load(SHIPPED_HAT, precision=precision)(x)).softmax(-1)
        for precision in ("float32", "int8")
    )
    assert torch.equal(exact.argmax(-1), rounded.argmax(-1))
    # Between two classes, a probability is steep in the logits.
    assert 0 < (exact - rounded)[exact.amax(-1) > 0.95].abs().max() < 0.02
