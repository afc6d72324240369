"""What the steps that give out-of-fold scores share."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from radmil.core.arguments import require_count
from radmil.core.errors import InputError
from radmil.core.patients import groups_of
from radmil.core.splits import Split, patient_folds, strata_of


def cross_fitting_folds(X: Any, y: np.ndarray, cv: Any, random_state: Any) -> list[Split]:
    """Folds that hold out each patient once. `cv` is their number, a splitter, or the folds."""
    if isinstance(cv, Integral):
        require_count("cv", cv, least=2)
        return patient_folds(X, y, int(cv), random_state)
    groups = groups_of(X)
    folds = list(check_cv(cv).split(np.zeros(len(y)), strata_of(y), groups))
    if sorted(np.concatenate([test for _, test in folds])) != list(range(len(y))):
        raise InputError("cv must hold out each patient exactly once. Give a number of folds.")
    units = np.arange(len(y)) if groups is None else groups
    if any(set(units[train]) & set(units[test]) for train, test in folds):
        raise InputError("cv puts a patient or group on both sides of a split. Give a number.")
    return folds


def require_all_classes(y: np.ndarray, folds: list[Split]) -> None:
    """Refuse folds that would have to score a class without having seen it."""
    for train, _ in folds:
        for label in np.setdiff1d(y, y[train]):
            raise InputError(
                f"The class {label} lies within one patient, group or fold, so no model that "
                "has not seen it can score it. Merge it with another class, or add patients."
            )


def positive_columns(scores: np.ndarray) -> np.ndarray:
    """Class scores as columns. Of two classes only the second is kept, since it tells both."""
    columns = np.asarray(scores, dtype=float).reshape(len(scores), -1)
    return columns[:, 1:] if columns.shape[1] == 2 else columns
