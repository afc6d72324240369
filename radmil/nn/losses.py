"""Losses for classes and survival, and weight penalties."""

from collections.abc import Sequence

import torch
from torch import Tensor


def focal_loss(logits: Tensor, labels: Tensor, alpha: Tensor, gamma: float) -> Tensor:
    """The mean of −α (1 − p)^γ log p, where p is the true class's probability (Lin et al. 2017).

    `alpha` has one weight a class. With γ = 0 this is cross-entropy.
    """
    log_p = logits.log_softmax(1).gather(1, labels[:, None])[:, 0]
    if gamma:
        # At p = 1 the power's gradient is infinite for γ < 1.
        log_p = log_p * (-log_p.expm1()).clamp_min(1e-12) ** gamma
    return -(alpha[labels] * log_p).mean()


def cox_loss(risk: Tensor, event: Tensor, time: Tensor) -> Tensor:
    """The negative log partial likelihood per event, with Breslow's ties; 0 without events."""
    negated, order = (-time).sort()
    last_at_risk = torch.searchsorted(negated, -time, right=True) - 1
    log_risk_sets = risk[order].logcumsumexp(0)[last_at_risk]
    return ((log_risk_sets - risk) * event).sum() / event.sum().clamp_min(1)


def penalty(parameters: Sequence[Tensor], l1: float, l2: float) -> Tensor:
    """l1 × Σ|w|, plus l2 × the sum of each tensor's L2 norm, which is not squared."""
    norms = [
        strength * torch.linalg.vector_norm(tensor, order)
        for order, strength in ((1, l1), (2, l2))
        if strength
        for tensor in parameters
    ]
    return torch.stack(norms).sum()
