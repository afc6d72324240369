"""Forests of scikit-learn's trees, without the set-up for each tree that takes most of the time."""

from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils.validation import check_array, check_random_state


def grow_trees(
    X: np.ndarray, y: np.ndarray, count: int, bootstrap: bool, random_state: Any, **growth: Any
) -> list[Any]:
    """A random forest's trees if `bootstrap`, or else extra trees, for classes numbered from 0.

    Squared error on the class indicators is the Gini impurity, and needs no label checks.
    """
    random = check_random_state(random_state)
    kind = DecisionTreeRegressor if bootstrap else ExtraTreeRegressor
    grower = kind(random_state=random, **growth)
    table, indicators = np.asarray(X, dtype=np.float32), np.eye(y.max() + 1)[y]
    trees, weights = [], None
    with config_context(skip_parameter_validation=True):
        for _ in range(count):
            if bootstrap:
                drawn = random.randint(len(y), size=len(y))
                weights = np.bincount(drawn, minlength=len(y)).astype(float)
            trees.append(grower.fit(table, indicators, weights, check_input=False).tree_)
    return trees


class ExtraTrees(ClassifierMixin, BaseEstimator):
    """As `ExtraTreesClassifier` at its defaults, for classes numbered from 0."""

    def __init__(self, n_estimators: int = 100, random_state: Any = 0) -> None:
        self.n_estimators = n_estimators
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, self.n_features_in_ = np.arange(y.max() + 1), X.shape[1]
        self.trees_ = grow_trees(
            X, y, self.n_estimators, False, self.random_state, max_features="sqrt"
        )
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        table = check_array(X, dtype=np.float32)
        # A tree reads its columns without checking that they are there.
        if any(tree.n_features != table.shape[1] for tree in self.trees_):
            raise ValueError(f"The trees take {self.n_features_in_} columns, not {table.shape[1]}.")
        votes = sum(tree.predict(table) for tree in self.trees_)
        return np.reshape(votes, (len(table), -1)) / len(self.trees_)

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_proba(X).argmax(axis=1)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's mean share of the fall in impurity."""
        return np.mean([tree.compute_feature_importances() for tree in self.trees_], axis=0)
