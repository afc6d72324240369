"""The prediction likelihood histogram (PLH)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from radmil.aggregators.bag_input import BagTable
from radmil.aggregators.plain import PlainAggregator
from radmil.aggregators.words import counts_of, probability_words


class LikelihoodHistogram(PlainAggregator):
    """The share of a bag's instances at each rounded probability, and with each predicted label.

    It takes bags of probabilities, as `InstanceScorer` gives. The bins are the values seen in
    training; an instance with another value counts towards the bag's size and its label alone.

    Parameters
    ----------
    decimals : int
        The places to which probabilities are rounded.
    """

    def __init__(self, decimals: int = 2) -> None:
        self.decimals = decimals

    def _learn(self, table: BagTable, column: str) -> dict[str, Any]:
        bags = (probability_words(table, column, row, self.decimals) for row in range(len(table)))
        return {"bins": sorted(set().union(*bags))}

    def _describe(self, table: BagTable, column: str) -> Iterator[np.ndarray]:
        for row, bag in enumerate(table.columns[column]):
            words = probability_words(table, column, row, self.decimals)
            yield counts_of(words, self.state_[column]["bins"]) / len(bag)

    def _names(self, column: str) -> list[str]:
        return [f"plh_{word}" for word in self.state_[column]["bins"]]
