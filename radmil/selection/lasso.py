"""The LASSO, with its penalty chosen by cross-validation."""

import warnings
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import lasso_path

from radmil.core.arguments import require_count
from radmil.core.outcomes import is_survival, outcome_kind
from radmil.core.splits import Split, patient_folds
from radmil.selection.base import Selector
from radmil.selection.penalties import penalty_grid
from radmil.selection.relevance import best_first, relevance
from radmil.selection.tables import ZScores


class LassoSelector(Selector):
    """Keeps the z-scored columns to which the best LASSO gives a coefficient.

    It is least squares on the label or number (on an indicator for each of three or more classes,
    which share their columns), and the Cox model for survival. Where the best penalty would keep
    nothing, the best that keeps something is used.

    Parameters
    ----------
    cv : int
        Folds, stratified and with groups kept whole; fewer where a class is small.
    n_alphas : int
        How many penalties are tried.
    random_state : int

    Attributes
    ----------
    alphas_ : array
        The penalties, falling. For survival they stop once the deviance has clearly turned.
    mse_path_ : array of shape (alphas, folds)
        The held-out squared error, or deviance for survival.
    coef_path_ : array of shape (columns, alphas)
        With three or more classes, each column's norm over the classes.
    alpha_, coef_
        The chosen penalty and its coefficients.
    """

    def __init__(self, cv: int = 10, n_alphas: int = 50, random_state: int | None = 0) -> None:
        self.cv = cv
        self.n_alphas = n_alphas
        self.random_state = random_state

    def choose(self, table: ZScores, y: Any, X: Any) -> np.ndarray:
        require_count("cv", self.cv, least=2)
        require_count("n_alphas", self.n_alphas, least=2)
        splits = patient_folds(X, y, self.cv, self.random_state)
        # Coordinate descent favours the earlier of two equal columns, so the data sets the order.
        order = best_first(relevance(table, y)[0])
        trace = _cox_trace if is_survival(y) else _least_squares_trace
        self.alphas_, self.mse_path_, path = trace(table.values[:, order], y, splits, self.n_alphas)
        path = np.where(np.abs(path) > 1e-9 * np.abs(path).max(), path, 0)[np.argsort(order)]
        best = np.where(path.any(axis=0), self.mse_path_.mean(axis=1), np.inf).argmin()
        self.coef_path_ = self.in_input_order(path)
        self.alpha_, self.coef_ = float(self.alphas_[best]), self.coef_path_[:, best]
        return best_first(np.abs(path[:, best]))[: np.count_nonzero(path[:, best])]


def _cox_trace(X: np.ndarray, y: Any, splits: list[Split], count: int) -> tuple[np.ndarray, ...]:
    from radmil.selection.cox_path import PenalisedCox, held_out_deviance  # it loads Numba

    model = PenalisedCox(X, y)
    alphas = penalty_grid(model.largest_penalty(), X.shape, count)
    deviance = held_out_deviance(X, y, splits, alphas, l1_ratio=1)
    return alphas[: len(deviance)], deviance, model.path(alphas[: len(deviance)], l1_ratio=1)


def _least_squares_trace(
    X: np.ndarray, y: Any, splits: list[Split], count: int
) -> tuple[np.ndarray, ...]:
    target = y[:, None]
    if outcome_kind(y) == "classes":
        classes = np.unique(y)
        target = target == (classes if len(classes) > 2 else classes[-1:])
    target = target.astype(float)
    pull = np.linalg.norm(X.T @ (target - target.mean(axis=0)), axis=1) / len(X)
    alphas = penalty_grid(pull.max(), X.shape, count)
    errors = []
    for train, test in splits:
        path = _least_squares_path(X[train], target[train], alphas)
        guesses = (X[test] - X[train].mean(axis=0)) @ path
        truth = (target[test] - target[train].mean(axis=0)).T[:, :, None]
        errors.append(((guesses - truth) ** 2).mean(axis=(0, 1)))
    path = _least_squares_path(X, target, alphas)
    return alphas, np.transpose(errors), path[0] if len(path) == 1 else np.linalg.norm(path, axis=0)


def _least_squares_path(X: np.ndarray, target: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """Coefficients of shape (targets, columns, alphas)."""
    X, target = np.asfortranarray(X - X.mean(axis=0)), target - target.mean(axis=0)
    options: dict[str, Any] = {"precompute": False}
    if target.shape[1] == 1:
        target = target.ravel()
        options["check_input"] = False
        if len(X) > X.shape[1]:
            options |= {"precompute": np.ascontiguousarray(X.T @ X), "Xy": X.T @ target}
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        # Descent is slow only at the smallest penalties, where the fit interpolates and loses.
        warnings.simplefilter("ignore", ConvergenceWarning)
        path = lasso_path(X, target, alphas=alphas, copy_X=False, **options)[1]
    return path.reshape(-1, X.shape[1], len(alphas))
