"""Integrated Gradients, through `HAT.explain`."""

import numpy as np
import pytest
import torch

import shmfast
from shmfast.diagnosis import SHIPPED_HAT
from shmfast.networks.reference import hat as hat_module
from shmfast.networks.reference.integrated_gradients import integrated_gradients

from conformance import CASES


@torch.no_grad()
def change_in_logits(hat, x):
    return hat(x) - hat(torch.zeros_like(x))


def test_the_attributions_sum_to_the_change_in_the_logit(monkeypatch):
    monkeypatch.setattr(hat_module, "_SEGMENTS_AT_ONCE", 1)
    hat = shmfast.load(SHIPPED_HAT).module()
    x = torch.tensor(CASES["hat_short"].inputs()[0][:1, :1000])
    with torch.inference_mode():
        seen = hat.train().explain(x.clone(), saliency=True, target="missing")
    assert hat.training
    assert all(weight.grad is None for weight in hat.parameters())
    assert seen.saliency.shape == x.shape
    change = change_in_logits(hat.eval(), x)[0, shmfast.FAULTS.index("missing")]
    assert seen.saliency.sum().item() == pytest.approx(change.item(), rel=0.01)
    assert hat.explain(x).saliency is None
    with pytest.raises(ValueError, match="one of normal, missing"):
        hat.explain(x, saliency=True, target="loose")


@pytest.mark.slow
def test_the_shipped_hat_blames_the_spike_for_an_outlier():
    x = CASES["hat_short"].inputs()[0][:2, :500].copy()
    x[1, 300] = 40
    x = shmfast.prepare_for_hat(x, 10)
    engine = shmfast.load(SHIPPED_HAT)
    seen = engine.explain(x, saliency=True)
    verdicts = seen.logits.argmax(1)
    assert shmfast.FAULTS[verdicts[1]] == "outlier"
    assert seen.saliency[1].argmax() == 300
    change = change_in_logits(engine.module(), torch.tensor(x))[[0, 1], verdicts]
    np.testing.assert_allclose(seen.saliency.sum(1), change, rtol=0.01)


def test_a_sudden_change_along_the_path_is_found_and_given_to_its_cause():
    def two_terms(x):
        step = torch.tanh(200 * (x[0] - 0.3))
        return float(step + x[1] ** 2), torch.stack([200 * (1 - step**2), 2 * x[1]])

    shares = integrated_gradients(two_terms, torch.tensor([1.0, 3.0]))
    np.testing.assert_allclose(shares, [2, 9], atol=0.11)


def test_a_change_that_no_gradient_shows_gives_a_warning():
    with pytest.warns(UserWarning, match="misses 1 of a change of 1"):
        integrated_gradients(lambda x: (float(x[0] > 0.3), 0 * x), torch.ones(1))
