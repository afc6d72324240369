"""Bags of uneven size, laid end to end. Nothing is padded, so nothing needs a mask."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn


class Packed(NamedTuple):
    """A batch of bags: all their instances, of shape (sum(sizes), width), and each bag's size."""

    instances: Tensor
    sizes: Sequence[int]


class Pooling(nn.Module):
    """What a neural aggregator builds. It takes one `Packed` for each bag column."""

    width: int
    """The length of a pooled vector."""

    def forward(self, columns: Sequence[Packed]) -> Tensor:
        """The pooled vectors, of shape (bags, width)."""
        raise NotImplementedError

    def attention(self, columns: Sequence[Packed]) -> list[Tensor]:
        """For each column, one weight an instance. A bag's weights sum to 1."""
        raise NotImplementedError


def softmax_within_bags(scores: Tensor, sizes: Sequence[int]) -> Tensor:
    """One score an instance → weights of shape (bags, instances), zero outside each bag.

    One product with this matrix pools the batch, which beats a loop over bags or a scatter.
    """
    if len(sizes) == 1:
        return scores.softmax(0)[None]
    bags = torch.arange(len(sizes), device=scores.device)
    counts = torch.tensor(sizes, device=scores.device)
    owners = bags.repeat_interleave(counts, output_size=len(scores))
    return torch.where(owners == bags[:, None], scores, -torch.inf).softmax(1)
