"""Attention pooling of one bag column, and the fusion of two."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from radmil.nn.dropout import Dropout
from radmil.nn.packed import Packed, Pooling, softmax_within_bags


class AttentionPooling(Pooling):
    """z = Σ aᵢ hᵢ, with a = softmax(w · tanh(V h)), or softmax(w · (tanh(V h) ⊙ σ(U h))) if gated.

    h is an instance after Linear, ReLU and dropout, or the instance itself if `embedding` is None.
    """

    def __init__(
        self, features: int, embedding: int | None, hidden: int, gated: bool, dropout: float
    ) -> None:
        super().__init__()
        self.width = embedding or features
        self.project = nn.Sequential()
        if embedding:
            self.project.extend(
                [nn.Linear(features, embedding), nn.ReLU(inplace=True), Dropout(dropout)]
            )
        self.content = nn.Linear(self.width, hidden)
        self.gate = nn.Linear(self.width, hidden) if gated else None
        self.score = nn.Linear(hidden, 1)

    def forward(self, columns: Sequence[Packed]) -> Tensor:
        weights, embedded = self._weigh(columns[0])
        return weights @ embedded

    def attention(self, columns: Sequence[Packed]) -> list[Tensor]:
        return [self._weigh(columns[0])[0].sum(0)]

    def _weigh(self, bags: Packed) -> tuple[Tensor, Tensor]:
        embedded = self.project(bags.instances)
        hidden = self.content(embedded).tanh()
        if self.gate is not None:
            hidden = hidden * self.gate(embedded).sigmoid()
        return softmax_within_bags(self.score(hidden)[:, 0], bags.sizes), embedded


class Fusion(nn.Module):
    """One attention head over (patients, 2, width), whose query comes from the first modality."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in range(3))

    def forward(self, pooled: Tensor) -> Tensor:
        # The weights sum to 1, so mixing before the projection equals mixing after it.
        return self.value((self.weights(pooled)[..., None] * pooled).sum(1))

    def weights(self, pooled: Tensor) -> Tensor:
        scores = (self.query(pooled[:, :1]) * self.key(pooled)).sum(-1)
        return (scores * pooled.shape[-1] ** -0.5).softmax(-1)


class CrossModalPooling(Pooling):
    """Attention pooling of each modality, then `Fusion`. Other widths are projected to `width`."""

    def __init__(self, features: Sequence[int], width: int, dropout: float) -> None:
        super().__init__()
        self.width = width
        self.pools = nn.ModuleList(
            AttentionPooling(count, None if count == width else width, width, False, dropout)
            for count in features
        )
        self.fusion = Fusion(width)

    def forward(self, columns: Sequence[Packed]) -> Tensor:
        return self.fusion(self.pool_each(columns))

    def pool_each(self, columns: Sequence[Packed]) -> Tensor:
        """The vectors before fusion, of shape (patients, 2, width)."""
        pairs = zip(self.pools, columns, strict=True)
        return torch.stack([pool([bags]) for pool, bags in pairs], dim=1)

    def attention(self, columns: Sequence[Packed]) -> list[Tensor]:
        pools = [pool for pool in self.pools if isinstance(pool, Pooling)]
        return [pool.attention([bags])[0] for pool, bags in zip(pools, columns, strict=True)]
