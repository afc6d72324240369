"""Minimum redundancy, maximum relevance."""

from typing import Any

import numpy as np

from radmil.core.arguments import require_count
from radmil.selection.base import Selector
from radmil.selection.relevance import relevance
from radmil.selection.tables import ZScores

_LEAST_REDUNDANCY = 0.001
_ROUNDING = 1e-10


class MRMR(Selector):
    """Picks columns one at a time, each with the best ratio of relevance to redundancy.

    Relevance is the F statistic (for survival, the Cox score test), and redundancy the mean
    |Pearson's r| with the earlier picks: the rule of the mrmr-selection package.

    Parameters
    ----------
    k : int
        How many to pick; fewer where fewer have any relevance.

    Attributes
    ----------
    selected_ : array
        The picks' positions in X, in the order of picking.
    """

    def __init__(self, k: int = 32) -> None:
        self.k = k

    def choose(self, table: ZScores, y: Any, X: Any) -> np.ndarray:
        require_count("k", self.k)
        strength = relevance(table, y)[0]
        is_open = strength > 0
        total = np.zeros(len(strength))
        scores = strength
        picks: list[int] = []
        for _ in range(min(self.k, is_open.sum())):
            if picks:
                latest = table.correlations(slice(None), picks[-1:]).ravel()
                total += np.maximum(latest, _LEAST_REDUNDANCY)
                redundancy = total / len(picks)
                scores = np.where(redundancy < 1 - _ROUNDING, strength / redundancy, 0)
            scores = np.where(is_open, scores, -1)
            picks.append(int((scores >= scores.max() * (1 - _ROUNDING)).argmax()))
            is_open[picks[-1]] = False
        return np.array(picks, dtype=int)
