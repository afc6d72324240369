"""Plugins that need radmil's `deep` extra."""

from radmil.aggregators import NeuralAggregator, Pooling
from radmil.core.errors import needs_extra
from radmil.nn.encoder import Encoder

with needs_extra("deep"):
    import torch
    from torch import nn


def colour_grid(cells=4, weights=None):
    """The mean colour in each cell of a grid. Put your own network in its place."""
    module = nn.Sequential(nn.AdaptiveAvgPool2d(cells), nn.Flatten())
    return Encoder(module, weights, input_px=64)


class SoftMaximum(NeuralAggregator):
    """A smooth maximum, over a bag's instances, of `hidden` learnt features."""

    def __init__(self, hidden=32):
        self.hidden = hidden

    def build(self, widths):
        return SoftMaximumPooling(widths[0], self.hidden)


class SoftMaximumPooling(Pooling):
    def __init__(self, features, width):
        super().__init__()
        self.width = width
        self.project = nn.Linear(features, width)

    def forward(self, columns):
        bags = self.project(columns[0].instances).split(list(columns[0].sizes))
        return torch.stack([(bag.softmax(0) * bag).sum(0) for bag in bags])

    def attention(self, columns):
        """Each instance's weight, for `radmil.heads.explain` and heatmaps."""
        bags = self.project(columns[0].instances).split(list(columns[0].sizes))
        return [torch.cat([bag.softmax(0).mean(1) for bag in bags])]
