import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg

torch = pytest.importorskip("torch")

from radmil.nn.losses import cox_loss, focal_loss, penalty  # noqa: E402


@given(st.integers(0, 1000))
def test_cox_loss_equals_statsmodels_with_ties(seed):
    rng = np.random.default_rng(seed)
    risk, time, event = rng.normal(size=20), rng.integers(1, 6, 20), np.arange(20) % 3 > 0
    expected = -PHReg(time, risk[:, None], event, ties="breslow").loglike(np.ones(1)) / event.sum()
    assert cox_loss(*map(torch.tensor, (risk, event, time))).item() == pytest.approx(expected)


def test_cox_loss_without_events_is_zero_and_flat():
    risk = torch.tensor([300.0, -2, 1], requires_grad=True)
    loss = cox_loss(risk, torch.zeros(3, dtype=bool), torch.arange(3))
    loss.backward()
    assert loss == 0
    assert risk.grad.tolist() == [0, 0, 0]


def test_focal_loss_follows_its_equation():
    logits, labels = torch.tensor([[0.2, 0.8], [0.6, 0.4]]).log(), torch.tensor([1, 1])
    expected = np.mean([-3 * (1 - p) ** 2 * np.log(p) for p in (0.8, 0.4)])
    assert focal_loss(logits, labels, torch.tensor([1.0, 3]), 2).item() == pytest.approx(expected)
    plain = torch.nn.functional.cross_entropy(logits, labels)
    torch.testing.assert_close(focal_loss(logits, labels, torch.ones(2), 0), plain)


def test_focal_loss_of_a_certain_answer_has_a_finite_gradient():
    logits = torch.tensor([[0.0, 200]], requires_grad=True)
    focal_loss(logits, torch.tensor([1]), torch.ones(2), 0.5).backward()
    assert logits.grad.isfinite().all()


def test_penalty_sums_unsquared_norms():
    tensors = [torch.tensor([3.0, -4]), torch.zeros(2, requires_grad=True)]
    total = penalty(tensors, l1=1, l2=10)
    total.backward()
    assert total == 7 + 50
    assert tensors[1].grad.isfinite().all()
