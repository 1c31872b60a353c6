"""Modules that contain the networks, and engines where a module is expected."""

import copy
import pickle

import pytest
import torch
from torch import nn

import shmfast

from conformance import CASES, TOLERANCES, relative_error
from helpers import DATA


class Normalising(nn.Module):
    """It works at its own scale, fills twice with one network, and judges the result."""

    def __init__(self, network, hat=None):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(4.0))
        self.dropout = nn.Dropout()
        self.networks = nn.ModuleDict({"first": network, "again": nn.DataParallel(network)})
        self.hat = hat

    def forward(self, x, mask):
        x = x.to(next(self.networks.parameters()).device)
        self.filled = self.networks["first"](x / self.scale, mask=mask)
        y = self.dropout(self.networks["again"](self.filled, mask.roll(1, 3))) * self.scale
        return y if self.hat is None else self.hat(y.flatten(1).repeat(1, 2)[:, :500])


@pytest.fixture(scope="module")
def compiled():
    return shmfast.compile(Normalising(CASES["small"].model()))


@pytest.fixture
def tensors(window):
    return tuple(map(torch.tensor, window))


def test_a_copy_gets_an_engine_for_each_network_and_the_original_stays(model, tensors):
    original = Normalising(model, CASES["hat_short"].model()).eval()
    expected = original(*tensors).detach()
    fast = shmfast.compile(original.train())
    assert all(layer.training for layer in original.modules())
    assert original.networks["first"] is model
    assert type(fast) is Normalising
    assert fast.networks["first"] is fast.networks["again"]
    assert (fast.networks["first"].kind, fast.hat.kind) == ("tfgformer", "hat")
    original.scale.data.zero_()
    assert relative_error(fast(*tensors).detach(), expected) < TOLERANCES["float32"]


def test_it_serves_inference_code(compiled, tensors):
    expected = compiled(*tensors).detach()
    for context in torch.no_grad, torch.inference_mode:
        with context():
            assert torch.equal(compiled.eval().to("cpu").float()(*tensors), expected)
    for twin in copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled)):
        assert twin.networks["first"].is_wrapped
        assert torch.equal(twin(*tensors), expected)


def test_an_engine_is_itself_a_module(engine, tensors):
    x = tensors[0].masked_fill(~tensors[1], torch.nan)
    loaded = shmfast.load(DATA / "tfgformer_v1.safetensors").eval()
    for fast in engine, shmfast.compile(loaded):
        assert torch.equal(nn.Sequential(fast, nn.Flatten()).eval()(x), fast(x).flatten(1))
    assert shmfast.compile(loaded).metadata == loaded.metadata


def test_repair_runs_the_engine_that_it_is_given(window):
    fast = shmfast.compile(shmfast.load(DATA / "tfgformer_v1.safetensors"))
    calls = []
    fast.register_forward_hook(lambda *_: calls.append(1))
    samples = window[0][0, 0].T.copy()
    samples[20:30, 2] = torch.nan
    shmfast.repair(shmfast.Recording(samples, 10), fast)
    assert calls


def test_training_through_it_is_a_clear_error(compiled, engine, tensors):
    with pytest.raises(RuntimeError, match="cannot be trained"):
        copy.deepcopy(compiled).requires_grad_().train()
    x, mask = tensors
    inner, leaf = compiled.networks["first"], x.clone().requires_grad_()
    for y in compiled(x, mask), leaf + inner(leaf, mask), leaf + engine(2 * leaf, mask):
        with pytest.raises(RuntimeError, match="no gradient passes through an engine"):
            y.sum().backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda fast: fast.state_dict(), "no state dict"),
        (lambda fast: fast.load_state_dict({}, strict=False), "snapshot"),
        (lambda fast: fast.to("meta"), "cannot move"),
        (lambda fast: torch.jit.trace(fast.forward, torch.zeros(1, 1, 6, 64)), "state dict|traced"),
    ],
)
def test_nothing_seems_to_work_that_does_not(engine, misuse, message):
    with pytest.raises(RuntimeError, match=message):
        misuse(engine)


def test_a_refusal_names_the_network_inside(model, tmp_path):
    with pytest.raises(TypeError, match=r"holds one network, such as its \.networks\.first"):
        shmfast.save(Normalising(model), tmp_path / "model")
    hook = model.stem.register_forward_hook(lambda *_: None)
    with pytest.raises(shmfast.SelfCheckError, match=r"in networks\.first: stem has a hook"):
        shmfast.compile(Normalising(model))
    hook.remove()
    model.stem.activation.negative_slope = 0.2
    with pytest.raises(shmfast.SelfCheckError, match=r"in networks\.first: .*negative_slope=0\.2"):
        shmfast.compile(Normalising(model))
