"""What compile promises about the module that it is given and the engine that it returns."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import shmfast

from conformance import CASES, TOLERANCES


def test_a_result_never_changes(engine, window):
    x, mask = window
    first = engine(x, mask)
    kept = first.copy()
    engine(-x, mask)
    assert np.array_equal(first, kept)
    assert not np.shares_memory(engine(x, np.ones_like(mask)), x)


def test_an_engine_is_a_snapshot_and_says_so(model, window):
    engine = shmfast.compile(model)
    before = engine(*window)
    for weight in model.parameters():
        weight.data.zero_()
    assert np.array_equal(engine(*window), before)
    assert "snapshot" in repr(engine)
    with pytest.raises(RuntimeError, match="snapshot"):
        engine.load_state_dict(model.state_dict(), strict=False)
    with pytest.raises(RuntimeError, match="cannot be trained"):
        engine.train()


def test_the_module_is_left_as_it_was(model, window):
    model.train().head.eval()
    state, random = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    precision = torch.backends.cudnn.conv.fp32_precision
    with torch.autocast("cpu"):
        engine = shmfast.compile(model)
    assert model.training
    assert not model.head.training
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert torch.equal(torch.get_rng_state(), random)
    assert torch.backends.cudnn.conv.fp32_precision == precision
    assert CASES["small"].error(engine(*window)) < TOLERANCES["float32"]


def test_the_self_check_ignores_and_keeps_a_lowered_matmul_precision(model):
    torch.set_float32_matmul_precision("medium")
    try:
        shmfast.compile(model)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


def test_a_float64_module_compiles_and_stays_float64(model, window):
    engine = shmfast.compile(model.double())
    assert {weight.dtype for weight in model.parameters()} == {torch.float64}
    assert CASES["small"].error(engine(*window)) < TOLERANCES["float32"]


VIEWS = {
    "transposed": lambda a: np.ascontiguousarray(a.swapaxes(2, 3)).swapaxes(2, 3),
    "sliced": lambda a: np.repeat(a, 2, axis=3)[..., ::2],
    "reversed": lambda a: a[:, :, ::-1, ::-1],
    "broadcast": lambda a: np.broadcast_to(a, (3, *a.shape[1:])),
    "misaligned": lambda a: np.frombuffer(b"\0" + a.tobytes(), a.dtype, offset=1).reshape(a.shape),
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "tensor": lambda a: torch.tensor(a).mT.contiguous().mT.expand(2, -1, -1, -1),
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_equal_their_copies(engine, window, view):
    x, mask = map(view, window)
    copies = np.array(x.tolist(), np.float32), np.array(mask.tolist())
    assert np.array_equal(engine(x, mask), engine(*copies))


@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e38])
def test_nothing_under_the_mask_leaks(engine, model, window, junk):
    x, mask = window
    damaged = np.where(mask, x, np.float32(junk))
    assert np.array_equal(engine(damaged, mask), engine(x, mask))
    assert model(torch.tensor(damaged), torch.tensor(mask)).isfinite().all()


def test_without_a_mask_nan_or_a_masked_entry_is_lost(engine, window):
    x, mask = window
    assert np.array_equal(engine(np.where(mask, x, np.nan)), engine(x, mask))
    assert np.array_equal(engine(np.ma.array(x, mask=~mask)), engine(x, mask))


@pytest.mark.parametrize("with_mask", [True, False])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_measured_samples_come_back_bit_for_bit(engine, window, dtype, with_mask):
    mask = window[1]
    x = np.where(mask, window[0].astype(dtype) / 3, dtype(np.nan))
    x.flat[np.flatnonzero(mask)[:2]] = -0.0, np.finfo(dtype).smallest_subnormal
    for y in engine(x, mask if with_mask else None), engine(torch.tensor(x), mask).numpy():
        assert y.dtype == dtype
        assert y[mask].tobytes() == x[mask].tobytes()
        assert np.isfinite(y).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_gives_a_tensor_with_no_gradient(engine, window, dtype):
    x, mask = torch.tensor(window[0], dtype=dtype, requires_grad=True), torch.tensor(window[1])
    y = engine(x, mask)
    assert (y.dtype, y.requires_grad) == (dtype, False)
    assert torch.equal(y[mask], x[mask])


def test_an_empty_batch(engine, hat_engine, model):
    assert engine(torch.zeros(0, 1, 6, 64)).shape == model(torch.zeros(0, 1, 6, 64)).shape
    assert (
        hat_engine(torch.zeros(0, 500)).shape == shmfast.HAT()(torch.zeros(0, 500)).shape == (0, 7)
    )


def with_sample(x, mask, value):
    x[0, 0, 2, 5], mask[0, 0, 2, 5] = value, True
    return x, mask


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda x, m: (x[0], m[0]), ValueError, r"\(batch, 1, 6, 64\), not \(1, 6, 64\)"),
        (lambda x, m: (x.swapaxes(2, 3),), ValueError, r"\(batch, 1, 6, 64\)"),
        (lambda x, m: (x.tolist(),), TypeError, "not list"),
        (lambda x, m: (x.astype(int),), TypeError, "floating-point"),
        (lambda x, m: (x.astype(complex),), TypeError, "floating-point"),
        (lambda x, m: (x, m.astype(float)), TypeError, "boolean"),
        (lambda x, m: (x, m[..., :32]), ValueError, "mask must have x's shape"),
        (lambda x, m: with_sample(x, m, np.nan), ValueError, r"x\[0, 0, 2, 5\].*nan"),
        (lambda x, m: with_sample(x, m, np.inf)[:1], ValueError, r"x\[0, 0, 2, 5\].*inf"),
        (lambda x, m: with_sample(x.astype(float), m, 1e300), ValueError, "inf in float32"),
    ],
)
def test_bad_input_gets_a_clear_error(engine, window, spoil, error, message):
    with pytest.raises(error, match=message):
        engine(*spoil(*window))


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((np.zeros((1, 700)),), ValueError, r"500 \* segments"),
        ((np.zeros((1, 500 * 1025)),), ValueError, "1 to 1024"),
        ((np.full((1, 500), np.nan),), ValueError, "prepare_for_hat"),
        ((np.zeros((1, 500)), np.ones((1, 500), bool)), TypeError, "no mask"),
    ],
)
def test_bad_hat_input_gets_a_clear_error(hat_engine, inputs, error, message):
    with pytest.raises(error, match=message):
        hat_engine(*inputs)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"backend": "tpu"}, ValueError, "backend must be"),
        ({"precision": "int4"}, ValueError, "precision must be"),
        ({"precision": "float16"}, shmfast.BackendUnavailableError, "float16"),
        ({"threads": 0}, ValueError, "threads must be"),
    ],
)
def test_nothing_falls_back_silently(model, options, error, message):
    with pytest.raises(error, match=message):
        shmfast.compile(model, **options)


def test_calls_from_several_threads(engine, window):
    x, mask = window
    inputs = [x * (1 + n / 64) for n in range(64)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda scaled: engine(scaled, mask), inputs))
    assert all(np.array_equal(y, engine(a, mask)) for a, y in zip(inputs, results, strict=True))


def test_an_engine_can_be_pickled(engine, window):
    assert np.array_equal(pickle.loads(pickle.dumps(engine))(*window), engine(*window))


def test_any_other_module_is_a_type_error(model):
    model.adapter = torch.nn.Linear(2, 2)
    for other in (torch.nn.Linear(2, 2), torch.nn.ReLU(), "model.pt", {}, model):
        with pytest.raises(TypeError, match=r"supports shmfast\.TFGFormer, shmfast\.HAT"):
            shmfast.compile(other)
