"""HIBRID's transformer."""

from collections.abc import Sequence
from dataclasses import dataclass

from radmil.aggregators.neural import NeuralAggregator
from radmil.core.arguments import require_count, require_number
from radmil.core.errors import InputError
from radmil.nn.transformer_pooling import TransformerPooling


@dataclass(eq=False, repr=False)
class TransformerCLS(NeuralAggregator):
    """A transformer whose class token stands for the bag: (instances, features) → (hidden,).

    Linear and ReLU, pre-norm blocks without positions or QKV bias, then LayerNorm. The defaults
    are HIBRID's: with 1,024 features and one output, 3,679,745 parameters.

    Parameters
    ----------
    hidden : int
        The width of a token; a multiple of `heads`.
    depth, heads : int
        The number of blocks, and of attention heads in each.
    feedforward : int or None
        The inner width of the GELU layers. None means `hidden`.
    dropout : float
        The share of each residual branch that is dropped in training.
    """

    hidden: int = 512
    depth: int = 2
    heads: int = 8
    feedforward: int | None = None
    dropout: float = 0.0

    def build(self, widths: Sequence[int]) -> TransformerPooling:
        for name in ("hidden", "depth", "heads", "feedforward"):
            require_count(name, getattr(self, name), optional=name == "feedforward")
        require_number("dropout", self.dropout, below=1)
        if self.hidden % self.heads:
            raise InputError(f"hidden ({self.hidden}) must be a multiple of heads ({self.heads}).")
        inner = self.feedforward or self.hidden
        return TransformerPooling(
            widths[0], self.hidden, self.depth, self.heads, inner, self.dropout
        )

    def default_lr(self) -> float:
        return min(2e-3, 0.1 / self.hidden)  # Adam moves a wider layer's output further in a step
