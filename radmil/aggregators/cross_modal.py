"""MPMRecNet's pooling and fusion of two modalities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from radmil.aggregators.neural import NeuralAggregator, output_layer
from radmil.core.arguments import require_count, require_number
from radmil.core.errors import needs_extra
from radmil.nn.attention_pooling import CrossModalPooling

with needs_extra("deep"):
    from torch import nn


@dataclass(eq=False, repr=False)
class CrossModalAttention(NeuralAggregator):
    """Attention pooling of two bag columns, A and B, then one attention head over the two vectors.

    z = Σₘ softmax(Q z_A · K zₘ / √hidden) V zₘ. The head above it is Linear to half the width,
    ReLU, dropout and Linear. The defaults are MPMRecNet's.

    Parameters
    ----------
    hidden : int
        The width of the pooled vectors. A column with another number of features is first
        brought to it by Linear and ReLU.
    dropout : float
        The share that is dropped in training, in the head and after any such projection.
    """

    bag_columns: ClassVar[int] = 2

    hidden: int = 512
    dropout: float = 0.2

    def build(self, widths: Sequence[int]) -> CrossModalPooling:
        require_count("hidden", self.hidden, least=2)
        require_number("dropout", self.dropout, below=1)
        return CrossModalPooling(widths, self.hidden, self.dropout)

    def default_lr(self) -> float:
        return min(2e-3, 0.25 / self.hidden)

    def build_head(self, width: int, outputs: int) -> nn.Module:
        inner = width // 2
        return nn.Sequential(
            nn.Linear(width, inner),
            nn.ReLU(),
            nn.Dropout(self.dropout),
            output_layer(inner, outputs),
        )
