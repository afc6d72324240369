"""Scoring a linear SVM or a logistic regression at each penalty, on one fold."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit

from radmil.heads.grid_search import Candidate, search_each
from radmil.selection.tables import principal_axes
from radmil.stats.likelihood import LogisticLikelihood, Slopes, climb

# On wider tables, scikit-learn's solvers beat Newton's method.
_MOST_LOGISTIC_COLUMNS, _MOST_SVM_COLUMNS = 120, 600
_TOLERANCE = 1e-4


def search_linear(
    estimator: Any, candidates: Sequence[Candidate], X: np.ndarray, y: np.ndarray, test: np.ndarray
) -> Iterator[np.ndarray]:
    """As `search_each`. On a narrow table, scikit-learn's set-up would take most of its time."""
    if not all(map(_sets_only_the_penalty, candidates)):
        return search_each(estimator, candidates, X, y, test)
    # An L2 solution lies in the span of the rows, so a wide table is first made square.
    if X.shape[1] > len(X) and (axes := principal_axes(X)).size:
        X, test = X @ axes, test @ axes
    most = _MOST_LOGISTIC_COLUMNS if hasattr(estimator, "predict_proba") else _MOST_SVM_COLUMNS
    is_narrow = y.max() == 1 and X.shape[1] <= most
    return (_follow_path if is_narrow else search_each)(estimator, candidates, X, y, test)


def _sets_only_the_penalty(candidate: Candidate) -> bool:
    C = candidate.get("C")
    return len(candidate) == 1 and isinstance(C, Real) and 0 < float(C) < np.inf


def _follow_path(
    estimator: Any, candidates: Sequence[Candidate], X: np.ndarray, y: np.ndarray, test: np.ndarray
) -> Iterator[np.ndarray]:
    """Each candidate starts from the one before, and is a few Newton steps away."""
    is_logistic = hasattr(estimator, "predict_proba")
    design = np.column_stack([X, np.ones(len(X))])
    penalised = np.ones(design.shape[1])
    # liblinear penalises the intercept too, as the weight of a column of `intercept_scaling`.
    penalised[-1] = 0 if is_logistic else estimator.intercept_scaling**-2.0
    fit: Callable[[np.ndarray], Slopes] = partial(_squared_hinge, design * (2 * y - 1)[:, None])
    if is_logistic:
        fit = LogisticLikelihood(design, y).slopes
    beta = np.zeros(design.shape[1])
    for candidate in candidates:
        objective = partial(_with_ridge, fit, penalised / candidate["C"])
        found, _, settled = climb(objective, beta, _TOLERANCE)
        if not settled:
            yield from search_each(estimator, [candidate], X, y, test)
            continue
        beta = found
        margins = np.outer(test @ beta[:-1] + beta[-1], [-1, 1])
        yield expit(margins) if is_logistic else margins / 2


def _squared_hinge(signed_rows: np.ndarray, beta: np.ndarray) -> Slopes:
    shortfall = 1 - signed_rows @ beta
    rows, shortfall = signed_rows[shortfall > 0], shortfall[shortfall > 0]
    return Slopes(-shortfall @ shortfall, 2 * shortfall @ rows, 2 * (rows.T @ rows))


def _with_ridge(
    fit: Callable[[np.ndarray], Slopes], penalties: np.ndarray, beta: np.ndarray
) -> Slopes:
    value, score, information = fit(beta)
    pull = penalties * beta
    return Slopes(value - pull @ beta / 2, score - pull, information + np.diag(penalties))
