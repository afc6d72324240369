"""Checking the arrays that the statistics take."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome
from radmil.core.patients import name_some, patient_ids
from radmil.stats.categories import positive_class


def outcome_and_scores(y: Any, score: Any) -> tuple[np.ndarray, np.ndarray]:
    """Both as arrays, once they are known to be complete and of the same patients."""
    outcome = check_outcome(score, y)
    values = np.asarray(score, dtype=float)
    if not (finite := np.isfinite(values)).all():
        rows = np.array(patient_ids(score))[~finite.reshape(len(values), -1).all(axis=1)]
        raise InputError(
            f"Patients {name_some(rows)}: the score is missing or infinite. "
            "Give each a number, or leave these patients out."
        )
    return outcome, values


def positives(y: np.ndarray) -> np.ndarray:
    """Who is in the positive class: the label that sorts last, unless it reads like "control"."""
    classes = np.unique(y)
    if len(classes) == 2:
        return y == positive_class(classes.tolist())
    if len(classes) < 2 and np.isin(classes, (0, 1)).all():
        return y == 1
    raise InputError(
        f"This needs an outcome with two classes, but it has {len(classes)}: "
        f"{name_some(classes)}. Pass y == label to set one class against the rest."
    )


def binary_and_scores(y: Any, score: Any) -> tuple[np.ndarray, np.ndarray]:
    """Who is positive, and the score for the positive class."""
    outcome, values = outcome_and_scores(y, score)
    positive = positives(outcome)
    if positive.any() and (label := outcome[positive][0]) != (last := np.unique(outcome)[-1]):
        if values.shape[1:] != (2,):
            raise InputError(
                f"The score may be for '{label}', which reads like the positive class, or for "
                f"'{last}', which scikit-learn puts last. Say which: pass y == '{label}'."
            )
        return positive, values[:, 0]
    if values.ndim == 2 and values.shape[1] <= 2:
        values = values[:, -1]
    return positive, values


def binary_and_probabilities(y: Any, p: Any) -> tuple[np.ndarray, np.ndarray]:
    positive, values = binary_and_scores(y, p)
    return positive, require_probabilities(values)


def require_probabilities(values: np.ndarray) -> np.ndarray:
    if values.min(initial=0) < 0 or values.max(initial=0) > 1:
        raise InputError(
            f"This needs probabilities, but the values run from {values.min():g} to "
            f"{values.max():g}. Pass predict_proba's column, not a decision score."
        )
    return values


def fold_rows(rows: int, fold: ArrayLike | None, repeat: ArrayLike | None) -> list[np.ndarray]:
    """The positions of each fold of each repeat."""
    codes = np.zeros(rows, dtype=int)
    for key in (repeat, fold):
        if key is not None:
            values = np.broadcast_to(np.asarray(key), rows)
            places, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
            codes = codes * len(distinct) + places
    order = np.argsort(codes, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(codes[order])) + 1) if rows else []
