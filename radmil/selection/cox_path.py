"""The Cox model with an elastic-net penalty, along a path of penalties."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from radmil.core.outcomes import event_and_time
from radmil.core.splits import Split
from radmil.selection.cox_descent import descend, risks, weigh

_PATIENCE = 6
# The steepest slope that is left, for each patient. Folds only rank the penalties, and need less.
_TOLERANCE, _FOLD_TOLERANCE = 1e-6, 1e-4


class PenalisedCox:
    """Minimises −log L / n + alpha (l1_ratio ‖β‖₁ + (1 − l1_ratio) ‖β‖² / 2), with Efron's ties.

    No matrix of columns by columns is formed, so they may far outnumber the patients.
    """

    def __init__(self, X: np.ndarray, y: Any) -> None:
        event, time = event_and_time(y)
        order = np.argsort(time, kind="stable")
        self._columns = np.ascontiguousarray(X[order].T, dtype=float)
        bounds = np.flatnonzero(np.diff(time[order], prepend=-np.inf, append=np.inf))
        self._outcome = event[order].astype(np.int64), bounds
        self._patients = len(X)

    def log_likelihood(self, beta: np.ndarray) -> float:
        return weigh(risks(self._columns, beta), *self._outcome)[0]

    def largest_penalty(self) -> float:
        """The least L1 penalty at which all coefficients are zero."""
        residuals = weigh(np.zeros(self._patients), *self._outcome)[1]
        return float(np.abs(self._columns @ residuals).max() / self._patients)

    def path(self, alphas: Iterable[float], l1_ratio: float) -> np.ndarray:
        """Coefficients (columns × alphas), each solution starting from the one before."""
        beta, solutions = np.zeros(len(self._columns)), []
        for alpha in alphas:
            self.improve(beta, alpha, l1_ratio, _TOLERANCE)
            solutions.append(beta.copy())
        return np.column_stack(solutions)

    def improve(self, beta: np.ndarray, alpha: float, l1_ratio: float, tolerance: float) -> float:
        """Move `beta` to the minimum, and give its log likelihood."""
        per_patient = alpha * l1_ratio, alpha * (1 - l1_ratio), tolerance
        totals = (float(value) * self._patients for value in per_patient)
        return descend(self._columns, *self._outcome, beta, *totals)


def held_out_deviance(
    X: np.ndarray, y: Any, splits: list[Split], alphas: np.ndarray, l1_ratio: float
) -> np.ndarray:
    """The deviance that each fold's test patients add (alphas × folds), for each of them.

    A small fold has too few risk sets of its own, so its share is the likelihood of all patients
    less that of its training patients (Verweij and van Houwelingen). The path is followed for as
    long as the deviance may still fall, so there can be fewer rows than alphas.
    """
    everyone = PenalisedCox(X, y)
    usable = [(train, test) for train, test in splits if event_and_time(y[train])[0].any()]
    folds = [(PenalisedCox(X[train], y[train]), len(test)) for train, test in usable]
    betas = np.zeros((len(folds), X.shape[1]))
    deviance = np.empty((len(alphas), len(folds)))
    for step, alpha in enumerate(alphas):
        for k, (fold, size) in enumerate(folds):
            trained = fold.improve(betas[k], alpha, l1_ratio, _FOLD_TOLERANCE)
            deviance[step, k] = 2 * (trained - everyone.log_likelihood(betas[k])) / size
        if step - deviance[: step + 1].sum(axis=1).argmin() >= _PATIENCE:
            return deviance[: step + 1]
    return deviance
