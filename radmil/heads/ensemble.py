"""The default head for classes."""

from typing import Any

import numpy as np
import pandas as pd

from radmil.core.arguments import require_count, require_share
from radmil.heads.forest import ExtraTrees
from radmil.heads.table_classifier import TableClassifier
from radmil.heads.tuned import TunedClassifier


class Ensemble(TableClassifier):
    """The mean probability of extra trees and an L2 logistic regression. It imputes and z-scores.

    It needs no selection before it.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    linear_weight : float
        The logistic regression's share of the mean. Cross-validation chooses its penalty.
    random_state : int

    Attributes
    ----------
    trees_, linear_ : classifiers
        They take z-scores, and number the classes from 0.
    """

    def __init__(
        self, n_estimators: int = 500, linear_weight: float = 0.3, random_state: int | None = 0
    ) -> None:
        self.n_estimators = n_estimators
        self.linear_weight = linear_weight
        self.random_state = random_state

    def _learn(self, table: np.ndarray, codes: np.ndarray, X: Any) -> None:
        require_count("n_estimators", self.n_estimators)
        require_share("linear_weight", self.linear_weight)
        self.trees_ = ExtraTrees(self.n_estimators, self.random_state).fit(table, codes)
        with_groups = pd.DataFrame(table, index=X.index if isinstance(X, pd.DataFrame) else None)
        self.linear_ = TunedClassifier("logistic", random_state=self.random_state)
        self.linear_.fit(with_groups, codes)

    def _probabilities(self, table: np.ndarray) -> np.ndarray:
        trees, linear = self.trees_.predict_proba(table), self.linear_.predict_proba(table)
        return trees + self.linear_weight * (linear - trees)
