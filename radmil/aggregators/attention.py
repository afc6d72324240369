"""Attention MIL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from radmil.aggregators.neural import NeuralAggregator
from radmil.core.arguments import require_count, require_number
from radmil.nn.attention_pooling import AttentionPooling


@dataclass(eq=False, repr=False)
class Attention(NeuralAggregator):
    """A learnt weighted mean of the instances (Ilse, Tomczak and Welling, ICML 2018).

    z = Σ aᵢ hᵢ, with a = softmax(w · tanh(V h)): (instances, features) → (embedding,).

    Parameters
    ----------
    hidden : int
        The width of the attention layer V.
    gated : bool
        Multiply tanh(V h) by a gate σ(U h).
    embedding : int or None
        The width of h, which is the instance after Linear and ReLU. None pools the instances
        as they are.
    dropout : float
        The share of h that is dropped in training.
    """

    hidden: int = 64
    gated: bool = False
    embedding: int | None = 128
    dropout: float = 0.25

    def build(self, widths: Sequence[int]) -> AttentionPooling:
        require_count("hidden", self.hidden)
        require_count("embedding", self.embedding, optional=True)
        require_number("dropout", self.dropout, below=1)
        return AttentionPooling(widths[0], self.embedding, self.hidden, self.gated, self.dropout)

    def default_lr(self) -> float:
        return 2e-3


def gated_attention(**params: Any) -> Attention:
    """`Attention` with its gate."""
    return Attention(gated=True).set_params(**params)
