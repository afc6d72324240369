"""The classifiers that `TunedClassifier` knows by name, and their grids."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from radmil.core.errors import needs_extra
from radmil.heads.grid_search import search_boosting, search_each, search_forest
from radmil.heads.linear_search import search_linear


@dataclass(frozen=True)
class Family:
    """A grid's values run from the simplest model to the most flexible."""

    estimator: Any
    grid: dict[str, list[Any]]
    search: Callable[..., Any] = search_each
    scoring: str = "roc_auc"


def _svm() -> Family:
    from sklearn.svm import LinearSVC

    # Unlike SVC, it keeps no support vectors, which are training patients.
    estimator = LinearSVC(dual=False, intercept_scaling=10)
    return Family(estimator, {"C": [0.001, 0.01, 0.1, 1, 10]}, search_linear)


def _logistic() -> Family:
    from sklearn.linear_model import LogisticRegression

    # The AUC hardly depends on C, and would leave the probabilities' scale to chance.
    grid = {"C": [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 10]}
    return Family(LogisticRegression(max_iter=1000), grid, search_linear, "neg_log_loss")


def _forest(kind: str) -> Family:
    from sklearn import ensemble

    grid: dict[str, list[Any]] = {"max_depth": [3, 5, 8, None], "min_samples_split": [10, 5, 2]}
    return Family(getattr(ensemble, kind)(n_estimators=200), grid, search_forest)


def _lightgbm() -> Family:
    from lightgbm import LGBMClassifier

    # The default of 20 patients a leaf would allow a small cohort no split at all.
    estimator = LGBMClassifier(
        learning_rate=0.05, min_child_samples=5, colsample_bytree=0.7, n_jobs=1, verbose=-1
    )
    return Family(
        estimator, {"n_estimators": [25, 50, 100, 200], "num_leaves": [3, 8]}, search_boosting
    )


def _xgboost() -> Family:
    with needs_extra("xgboost"):
        from xgboost import XGBClassifier

    estimator = XGBClassifier(n_estimators=100, learning_rate=0.05, n_jobs=1)
    return Family(estimator, {"n_estimators": [50, 200], "max_depth": [2, 4]}, search_boosting)


FAMILIES: dict[str, Callable[[], Family]] = {
    "svm": _svm,
    "logistic": _logistic,
    "random_forest": lambda: _forest("RandomForestClassifier"),
    "extra_trees": lambda: _forest("ExtraTreesClassifier"),
    "lightgbm": _lightgbm,
    "xgboost": _xgboost,
}
