"""Dropping features that repeat others."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from radmil.core.arguments import require_share
from radmil.selection.base import Selector
from radmil.selection.relevance import best_first, relevance
from radmil.selection.tables import ZScores

# Blocks keep the work in matrix products, without ever holding all the correlations.
_BLOCK = 256


class CorrelationFilter(Selector):
    """Drops constant columns, and one of each pair whose |Pearson's r| is above `threshold`.

    Columns are visited from the most to the least tied to the outcome (by name, if there is none),
    and each is kept unless it repeats one that was kept before.

    Parameters
    ----------
    threshold : float
        From 0 to 1.
    """

    def __init__(self, threshold: float = 0.9) -> None:
        self.threshold = threshold

    def choose(self, table: ZScores, y: Any, X: Any) -> np.ndarray:
        require_share("threshold", self.threshold)
        waiting = np.arange(len(table.scale)) if y is None else best_first(relevance(table, y)[0])
        waiting = waiting[table.varies[waiting]]
        limit = self.threshold + 1e-12
        kept = np.empty(0, dtype=int)
        for start in range(0, len(waiting), _BLOCK):
            block = waiting[start : start + _BLOCK]
            for first in range(0, len(kept), 8 * _BLOCK):
                earlier = kept[first : first + 8 * _BLOCK]
                block = block[~(table.correlations(block, earlier) > limit).any(axis=1)]
            repeats = np.triu(table.correlations(block, block) > limit, k=1)
            keep = np.ones(len(block), dtype=bool)
            for row in np.flatnonzero(repeats.any(axis=1)):
                if keep[row]:
                    keep &= ~repeats[row]
            kept = np.concatenate([kept, block[keep]])
        return kept

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags
