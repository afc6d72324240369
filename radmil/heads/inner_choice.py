"""Choosing between classifiers on the training patients alone."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import roc_auc_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from radmil.core.arguments import require_count
from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, is_survival
from radmil.core.plugin_params import CarriesPlugins
from radmil.core.progress import show_progress
from radmil.core.splits import Split, patient_folds
from radmil.core.workers import delayed
from radmil.pipeline import make_pipeline


class InnerChoice(CarriesPlugins, ClassifierMixin, BaseEstimator):
    """Cross-validates candidates on the training patients, and refits the one with the best AUC.

    Unlike a grid search, it keeps the groups in X's index whole.

    Parameters
    ----------
    candidates : dict by name, or list of plugin names
        Classifiers or pipelines that give probabilities. Of equals, the first wins.
    cv : int
    n_jobs : int, optional
        How many fits run at once.
    random_state : int
        Seeds the folds and the candidates.

    Attributes
    ----------
    best_name_ : str
    best_estimator_ : Pipeline
    scores_ : dict
        Each candidate's mean AUC over the inner folds. The winner's flatters it.
    """

    def __init__(
        self,
        candidates: Mapping[str, Any] | Sequence[str] = ("logistic", "extra_trees"),
        cv: int = 5,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        require_count("cv", self.cv, least=2)
        labels = check_outcome(X, y)
        if is_survival(labels):
            raise InputError("InnerChoice compares classifiers, but the outcome is survival.")
        models = self._models()
        splits = [
            split
            for split in patient_folds(X, labels, self.cv, self.random_state)
            if all(len(np.unique(labels[rows])) == len(np.unique(labels)) for rows in split)
        ]
        if not splits:
            raise InputError(
                "No inner fold has every class on both sides, so nothing can be compared. "
                "Choose one candidate yourself, or lower cv."
            )
        work = Parallel(self.n_jobs or 1, return_as="generator")(
            delayed(_auc)(model, X, labels, split) for model in models.values() for split in splits
        )
        marks = list(show_progress(work, "Choosing a model", len(models) * len(splits)))
        means = np.reshape(marks, (len(models), -1)).mean(axis=1)
        self.scores_ = dict(zip(models, means.tolist(), strict=True))
        self.best_name_ = list(models)[means.argmax()]
        self.best_estimator_ = models[self.best_name_].fit(X, labels)
        self.classes_ = self.best_estimator_.classes_
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.best_estimator_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.best_estimator_.predict(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _models(self) -> dict[str, Any]:
        given = self.candidates
        if isinstance(given, str) or not given:
            raise InputError(f"candidates takes several classifiers, not {given!r}.")
        named = given if isinstance(given, Mapping) else {str(name): name for name in given}
        return {
            name: make_pipeline(clone(make_pipeline(step)), random_state=self.random_state)
            for name, step in named.items()
        }


def _auc(model: Any, X: Any, labels: np.ndarray, split: Split) -> float:
    train, test = split
    rows = X.iloc if isinstance(X, pd.DataFrame) else np.asarray(X)
    chances = clone(model).fit(rows[train], labels[train]).predict_proba(rows[test])
    scores = chances[:, 1] if chances.shape[1] == 2 else chances
    return float(roc_auc_score(labels[test], scores, multi_class="ovr"))
