"""The base of aggregators that a MIL head trains."""

from collections.abc import Sequence
from typing import ClassVar

from sklearn.base import BaseEstimator

from radmil.core.errors import needs_extra

with needs_extra("deep"):
    from torch import nn

    from radmil.nn.packed import Pooling


class NeuralAggregator(BaseEstimator):
    """The settings of a pooling network. A subclass implements `build`."""

    bag_columns: ClassVar[int] = 1
    """How many bag columns it pools."""

    def build(self, widths: Sequence[int]) -> Pooling:
        """An untrained module, for bag columns with these numbers of features."""
        raise NotImplementedError(f"{type(self).__name__} must implement build(widths).")

    def build_head(self, width: int, outputs: int) -> nn.Module:
        """The layers from a pooled vector to the outputs."""
        return output_layer(width, outputs)

    def default_lr(self) -> float:
        """The learning rate for a head that is given none."""
        return 1e-3


def output_layer(width: int, outputs: int) -> nn.Linear:
    """A linear layer that starts near zero.

    At the usual scale it may start with the wrong sign for the telling instances, and attention
    then learns to look away from them.
    """
    layer = nn.Linear(width, outputs)
    nn.init.normal_(layer.weight, std=1e-3)
    nn.init.zeros_(layer.bias)
    return layer
