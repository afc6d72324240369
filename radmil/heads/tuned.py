"""A classifier whose settings are chosen by grid search."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from joblib import Parallel
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from radmil.core.arguments import require_count
from radmil.core.errors import InputError, did_you_mean
from radmil.core.splits import Split, patient_folds
from radmil.core.workers import delayed
from radmil.heads.grid_search import Candidate, class_scores
from radmil.heads.table_classifier import TableClassifier
from radmil.heads.tuned_families import FAMILIES, Family
from radmil.selection.tables import rescaled, z_scores

_SMOTE_NEIGHBOURS = 5


class TunedClassifier(TableClassifier):
    """Imputes and z-scores, grid-searches a classifier, and refits the best on all patients.

    Parameters
    ----------
    estimator : str or classifier
        "svm" (linear), "logistic", "random_forest", "extra_trees", "lightgbm" or "xgboost"; or any
        scikit-learn classifier.
    grid : dict of lists, optional
        The settings to try, by the classifier's own names. Each named classifier has a default.
    cv : int
        Folds, stratified and with groups kept whole; fewer where a class is small.
    smote : bool
        Whether to oversample the smaller classes, in each training fold and in the final fit.
    scoring : "roc_auc", "neg_log_loss", "neg_brier_score" or "balanced_accuracy", optional
        By default the AUC, but the log loss for "logistic". The Brier score settles ties.
    n_jobs : int, optional
        How many folds are searched at once.
    random_state : int

    Attributes
    ----------
    best_estimator_ : classifier
        It takes z-scores, and numbers the classes from 0.
    best_params_ : dict
    best_score_ : float
        No estimate of performance, since earlier steps have seen the inner folds' patients.
    cv_results_ : dict
        `params` and `mean_test_score`, for each candidate.
    calibration_ : array or None
        Platt's slope and intercepts, for a classifier without probabilities of its own.
    """

    def __init__(
        self,
        estimator: Any = "svm",
        grid: Mapping[str, Sequence[Any]] | None = None,
        cv: int = 5,
        smote: bool = False,
        scoring: str | None = None,
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.estimator = estimator
        self.grid = grid
        self.cv = cv
        self.smote = smote
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _learn(self, table: np.ndarray, codes: np.ndarray, X: Any) -> None:
        require_count("cv", self.cv, least=2)
        family = self._family()
        candidates = self._candidates(family)
        scoring = self.scoring or family.scoring
        if scoring not in _MEASURES:
            raise InputError(f"There is no scoring '{scoring}'. {did_you_mean(scoring, _MEASURES)}")
        gives_probabilities = hasattr(family.estimator, "predict_proba")
        splits = []
        if len(candidates) > 1 or not gives_probabilities:
            splits = patient_folds(X, codes.astype(str), self.cv, self.random_state)
            splits = [s for s in splits if len(np.unique(codes[s[0]])) == len(self.classes_)]
        by_fold = Parallel(self.n_jobs or 1)(
            delayed(self._search_fold)(family, candidates, table, codes, split) for split in splits
        )
        truths = [np.eye(len(self.classes_), dtype=bool)[codes[test]] for _, test in splits]
        chances = by_fold if gives_probabilities else [softmax(s, axis=-1) for s in by_fold]
        marks, briers = (
            _mean_over_folds(_MEASURES[name], chances, truths, len(candidates))
            for name in (scoring, "neg_brier_score")
        )
        best = (
            np.lexsort(-np.nan_to_num([briers, marks.round(10)]))[0] if splits else len(marks) // 2
        )
        self.best_params_, self.best_score_ = candidates[best], float(marks[best])
        self.cv_results_ = {"params": candidates, "mean_test_score": marks}
        self.calibration_ = None
        if not gives_probabilities:
            held_out = [scores[best] for scores in by_fold]
            self.calibration_ = _platt(held_out, truths, len(self.classes_))
        self.best_estimator_ = clone(family.estimator).set_params(**self.best_params_)
        self.best_estimator_.fit(*self._oversampled(table, codes))

    def _probabilities(self, table: np.ndarray) -> np.ndarray:
        scores = class_scores(self.best_estimator_, table)
        if self.calibration_ is None:
            return scores
        return softmax(self.calibration_[0] * scores + self.calibration_[1:], axis=1)

    def _family(self) -> Family:
        if not isinstance(self.estimator, str):
            family = Family(clone(self.estimator), {})
        elif self.estimator in FAMILIES:
            family = FAMILIES[self.estimator]()
        else:
            hint = did_you_mean(self.estimator, FAMILIES)
            raise InputError(f"TunedClassifier knows no classifier '{self.estimator}'. {hint}")
        if family.estimator.get_params().get("random_state", 0) is None:
            family.estimator.set_params(random_state=self.random_state)
        return family

    def _candidates(self, family: Family) -> list[Candidate]:
        grid = family.grid if self.grid is None else self.grid
        if not isinstance(grid, Mapping):
            raise InputError(
                f"grid gives the values of each setting, like {{'C': [1, 10]}}: {grid!r}"
            )
        known = family.estimator.get_params()
        for name in grid:
            if name not in known:
                raise InputError(f"The grid names no setting '{name}'. {did_you_mean(name, known)}")
        many = (list, tuple, range, np.ndarray)
        return list(
            ParameterGrid({k: list(v) if isinstance(v, many) else [v] for k, v in grid.items()})
        )

    def _search_fold(
        self,
        family: Family,
        candidates: list[Candidate],
        table: np.ndarray,
        codes: np.ndarray,
        split: Split,
    ) -> np.ndarray:
        """Test scores of shape (candidates, patients, classes)."""
        train, test = split
        scores = z_scores(table[train])
        training = self._oversampled(scores.values, codes[train])
        tested = rescaled(table[test], scores.mean, scores.scale)
        return np.array(list(family.search(family.estimator, candidates, *training, tested)))

    def _oversampled(self, table: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        neighbours = min(_SMOTE_NEIGHBOURS, int(np.bincount(codes).min()) - 1)
        if not self.smote or neighbours < 1:
            return table, codes
        from imblearn.over_sampling import SMOTE

        return SMOTE(k_neighbors=neighbours, random_state=self.random_state).fit_resample(
            table, codes
        )


def _auc(chances: np.ndarray, truth: np.ndarray) -> np.ndarray:
    cases, others = truth.sum(axis=0), (~truth).sum(axis=0)
    wins = (rankdata(chances, axis=1) * truth).sum(axis=1) - cases * (cases + 1) / 2
    compared = cases * others > 0
    if not compared.any():
        return np.full(len(chances), np.nan)
    return (wins[:, compared] / (cases * others)[compared]).mean(axis=1)


def _balanced_accuracy(chances: np.ndarray, truth: np.ndarray) -> np.ndarray:
    present = truth[:, truth.any(axis=0)]
    right = chances.argmax(axis=2) == truth.argmax(axis=1)
    return (right @ (present / present.sum(axis=0))).mean(axis=1)


# Each takes all candidates' probabilities for one fold, and the class indicators.
_MEASURES: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "roc_auc": _auc,
    "neg_log_loss": lambda chances, truth: np.log(chances[:, truth].clip(1e-15)).mean(axis=1),
    "neg_brier_score": lambda chances, truth: -((chances - truth) ** 2).mean(axis=(1, 2)),
    "balanced_accuracy": _balanced_accuracy,
}


def _mean_over_folds(
    measure: Callable[..., np.ndarray], chances: list[Any], truths: list[Any], candidates: int
) -> np.ndarray:
    marks = [mark for mark in map(measure, chances, truths) if not np.isnan(mark).all()]
    return np.mean(marks, axis=0) if marks else np.full(candidates, np.nan)


def _platt(scores: list[np.ndarray], truths: list[np.ndarray], classes: int) -> np.ndarray:
    """A slope and an intercept for each class, from held-out decision values."""
    start = np.append(1.0, np.zeros(classes))
    if not scores:
        return start
    values, truth = np.concatenate(scores), np.concatenate(truths)
    # Platt's softened targets keep the slope finite when the classes are apart.
    counts = truth @ truth.sum(axis=0)
    target = (truth * counts[:, None] + 1) / (counts[:, None] + classes)

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(line[0] * values + line[1:], axis=1)
        miss = np.exp(logs) - target
        return -(target * logs).sum(), np.append((miss * values).sum(), miss.sum(axis=0))

    # On weak signal the best slope can be negative, which would turn the ranking over.
    return minimize(loss, start, jac=True, bounds=[(0.01, None), *[(None, None)] * classes]).x


svm = functools.partial(TunedClassifier, "svm")
logistic = functools.partial(TunedClassifier, "logistic")
random_forest = functools.partial(TunedClassifier, "random_forest")
extra_trees = functools.partial(TunedClassifier, "extra_trees")
lightgbm = functools.partial(TunedClassifier, "lightgbm")
xgboost = functools.partial(TunedClassifier, "xgboost")
