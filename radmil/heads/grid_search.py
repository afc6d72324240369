"""Scoring all of a grid's candidates on one fold, without repeating what they share.

Each search takes (estimator, candidates, training table, class codes, test table) and yields the
candidates' test scores in order: probabilities, or decision values where there are none.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import clone

from radmil.heads.forest import grow_trees

Candidate = dict[str, Any]

_CUTS = ("n_estimators", "max_depth", "min_samples_split")
_GROWTH = ("min_samples_leaf", "max_features")


def class_scores(fitted: Any, table: np.ndarray, **options: Any) -> np.ndarray:
    """A column for each class."""
    if hasattr(fitted, "predict_proba"):
        return np.asarray(fitted.predict_proba(table, **options), dtype=float)
    values = fitted.decision_function(table)
    return np.column_stack([-values, values]) / 2 if values.ndim == 1 else values


def search_each(
    estimator: Any, candidates: Sequence[Candidate], X: np.ndarray, y: np.ndarray, test: np.ndarray
) -> Iterator[np.ndarray]:
    for candidate in candidates:
        yield class_scores(clone(estimator).set_params(**candidate).fit(X, y), test)


def search_boosting(
    estimator: Any, candidates: Sequence[Candidate], X: np.ndarray, y: np.ndarray, test: np.ndarray
) -> Iterator[np.ndarray]:
    """A shorter run of boosting is the start of a longer one."""
    rounds = [candidate.get("n_estimators", estimator.n_estimators) for candidate in candidates]
    fitted = {}
    for candidate, count in zip(candidates, rounds, strict=True):
        longest = candidate | {"n_estimators": max(rounds)}
        if (key := repr(longest)) not in fitted:
            fitted[key] = clone(estimator).set_params(**longest).fit(X, y)
        is_xgboost = hasattr(estimator, "get_booster")
        first = {"iteration_range": (0, count)} if is_xgboost else {"num_iteration": count}
        yield class_scores(fitted[key], test, **first)


def search_forest(
    estimator: Any, candidates: Sequence[Candidate], X: np.ndarray, y: np.ndarray, test: np.ndarray
) -> Iterator[np.ndarray]:
    """Trees grow from the root, so a shallower or smaller forest is part of a full one."""
    settings = [estimator.get_params() | candidate for candidate in candidates]
    if any(set(c) - {*_CUTS, *_GROWTH} for c in candidates) or any(
        isinstance(setting["min_samples_split"], float) for setting in settings
    ):
        yield from search_each(estimator, candidates, X, y, test)
        return
    most_trees = max(setting["n_estimators"] for setting in settings)
    routes = {}
    for setting in settings:
        growth = {name: setting[name] for name in _GROWTH}
        if (key := repr(growth)) not in routes:
            kind = estimator.bootstrap, estimator.random_state
            routes[key] = Routes(grow_trees(X, y, most_trees, *kind, **growth), test)
        yield routes[key].probabilities(*(setting[name] for name in _CUTS))


class Routes:
    """The nodes that each test patient passes in each tree, from which any pruning can be read."""

    def __init__(self, trees: Sequence[Any], test: np.ndarray) -> None:
        def joined(field: str) -> np.ndarray:
            return np.concatenate([getattr(tree, field) for tree in trees])

        counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *counts[:-1]])
        children = np.stack([joined("children_left"), joined("children_right")])
        children = np.where(children < 0, np.arange(sum(counts)), children + roots.repeat(counts))
        feature, threshold = joined("feature").clip(0), joined("threshold")
        table, patients = test.astype(np.float32), np.arange(len(test))
        levels = [np.repeat(roots[:, None], len(test), axis=1)]
        for _ in range(max(tree.max_depth for tree in trees)):
            node = levels[-1]
            goes_right = table[patients, feature[node]] > threshold[node]
            levels.append(children[goes_right.astype(int), node])
        self.nodes = np.array(levels, dtype=np.int32)  # depth × tree × patient
        self.sizes = joined("n_node_samples").astype(np.int32)[self.nodes]
        self.shares = joined("value").reshape(sum(counts), -1)

    def probabilities(self, trees: int, max_depth: int | None, min_split: int) -> np.ndarray:
        splits = (self.sizes[:-1, :trees][:max_depth] >= min_split).sum(axis=0)
        ends = np.take_along_axis(self.nodes[:, :trees], splits[None], axis=0)[0]
        return self.shares[ends].mean(axis=0)
