"""Keeping the features that differ with the outcome."""

from typing import Any

import numpy as np

from radmil.core.arguments import require_count, require_share
from radmil.selection.base import Selector
from radmil.selection.relevance import best_first, relevance
from radmil.selection.tables import ZScores


class UnivariateFilter(Selector):
    """Keeps the columns whose own test has p < `alpha`.

    The test is Student's t for two classes, ANOVA for more, Pearson's for numbers, and the Cox
    score test for survival.

    Parameters
    ----------
    alpha : float
        The p-value to beat, without correction for the number of tests.
    min_features : int
        When fewer pass, this many with the lowest p-values are kept.

    Attributes
    ----------
    scores_, pvalues_ : arrays, in X's order
    """

    def __init__(self, alpha: float = 0.05, min_features: int = 1) -> None:
        self.alpha = alpha
        self.min_features = min_features

    def choose(self, table: ZScores, y: Any, X: Any) -> np.ndarray:
        require_share("alpha", self.alpha)
        require_count("min_features", self.min_features)
        scores, pvalues = relevance(table, y)
        self.scores_, self.pvalues_ = self.in_input_order(scores), self.in_input_order(pvalues)
        ranked = best_first(-np.log(np.maximum(pvalues, np.finfo(float).tiny)))
        ranked = ranked[table.varies[ranked]]
        passed = ranked[pvalues[ranked] < self.alpha]
        return passed if len(passed) >= self.min_features else ranked[: self.min_features]
