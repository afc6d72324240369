"""The Cox model with an elastic-net penalty, along a path of penalties."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from radmil.core.errors import InputError
from radmil.core.outcomes import event_and_time
from radmil.core.splits import Split
from radmil.stats.likelihood import CoxLikelihood

_BLOCK = 512
_PATIENCE = 6
_MOST_NEW_COLUMNS = 100
_OPTIONS = {"maxiter": 1000, "ftol": 1e-11, "gtol": 1e-6}


class PenalisedCox(CoxLikelihood):
    """Minimises −log L / n + alpha (l1_ratio ‖β‖₁ + (1 − l1_ratio) ‖β‖² / 2).

    Only gradients are used, so the columns may far outnumber the patients.
    """

    def __init__(self, X: np.ndarray, y: Any) -> None:
        event, time = event_and_time(y)
        if not event.any():
            raise InputError(
                f"None of the {len(y)} patients had the event: there is nothing to fit."
            )
        super().__init__(X, event, time)

    def fit_of(self, risk: np.ndarray) -> tuple[float, np.ndarray]:
        """The log likelihood of risks given in the order of `self.X`, and its gradient."""
        log_weight = np.maximum(risk - risk.max(), -600)[:, None]
        weight = np.exp(log_weight)
        total = self._gather(weight)
        residuals = -(weight * self._spread(1 / total)).ravel()
        residuals[self.events] += 1
        return log_weight[self.events].sum() - np.log(total).sum(), residuals

    def pull(self, risk: np.ndarray | None = None) -> np.ndarray:
        """The gradient of log L / n for each column's coefficient."""
        return (
            self.fit_of(np.zeros(len(self.X)) if risk is None else risk)[1] @ self.X / len(self.X)
        )

    def score_tests(self) -> np.ndarray:
        """Each column's own χ² against no effect."""
        total = self._gather(np.ones((len(self.X), 1)))
        expected = self._spread(1 / total).ravel()
        information = np.concatenate(
            [
                expected @ block**2 - ((self._gather(block) / total) ** 2).sum(axis=0)
                for block in np.split(self.X, range(_BLOCK, self.X.shape[1], _BLOCK), axis=1)
            ]
        )
        return (self.pull() * len(self.X)) ** 2 / np.where(information > 1e-10, information, np.inf)

    def path(self, alphas: Iterable[float], l1_ratio: float) -> np.ndarray:
        """Coefficients (columns × alphas), each solution starting from the one before."""
        beta, solutions = np.zeros(self.X.shape[1]), []
        for alpha in alphas:
            beta = self.solve(beta, alpha, l1_ratio)
            solutions.append(beta)
        return np.column_stack(solutions)

    def solve(self, start: np.ndarray, alpha: float, l1_ratio: float) -> np.ndarray:
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        return self._sparse(start, l1, l2) if l1 else self._smooth(start, l2)

    def _loss(self, beta: np.ndarray, X: np.ndarray, l2: float) -> tuple[float, np.ndarray]:
        log_likelihood, residuals = self.fit_of(X @ beta)
        return l2 * beta @ beta / 2 - log_likelihood / len(X), l2 * beta - residuals @ X / len(X)

    def _smooth(self, start: np.ndarray, l2: float) -> np.ndarray:
        return minimize(self._loss, start, (self.X, l2), "L-BFGS-B", True, options=_OPTIONS).x

    def _sparse(self, start: np.ndarray, l1: float, l2: float) -> np.ndarray:
        """Solve over a few columns, and add others for as long as any would move from zero."""

        def loss(halves: np.ndarray, X: np.ndarray) -> tuple[float, np.ndarray]:
            # As a positive part less a negative part, |β| is smooth.
            value, slope = self._loss(np.subtract(*halves.reshape(2, -1)), X, l2)
            return value + l1 * halves.sum(), np.concatenate([l1 + slope, l1 - slope])

        beta, active, solved = start.copy(), start != 0, False
        while True:
            pull = np.abs(self.pull(self.X[:, active] @ beta[active]))
            eager = np.flatnonzero(~active & (pull > l1 * (1 + 1e-6)))
            if not eager.size and (solved or not active.any()):
                return beta
            active[eager[np.argsort(-pull[eager], kind="stable")[:_MOST_NEW_COLUMNS]]] = True
            halves = np.concatenate([beta[active], -beta[active]]).clip(0)
            bounds = Bounds(0, np.inf)
            found = minimize(
                loss,
                halves,
                (self.X[:, active],),
                "L-BFGS-B",
                True,
                bounds=bounds,
                options=_OPTIONS,
            )
            beta[active], solved = np.subtract(*found.x.reshape(2, -1)), True


def penalty_grid(largest: float, shape: tuple[int, ...], count: int) -> np.ndarray:
    """From the L1 penalty that zeroes all coefficients, down as far as the patients can bear."""
    rows, columns = shape
    return max(largest, 1e-12) * np.geomspace(1, 1e-3 if rows > 2 * columns else 1e-2, count)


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
    betas = [np.zeros(X.shape[1]) for _ in folds]
    rows: list[list[float]] = []
    for alpha in alphas:
        betas = [
            fold.solve(beta, alpha, l1_ratio) for (fold, _), beta in zip(folds, betas, strict=True)
        ]
        rows.append(
            [
                2 * (fold.fit_of(fold.X @ beta)[0] - everyone.fit_of(everyone.X @ beta)[0]) / size
                for (fold, size), beta in zip(folds, betas, strict=True)
            ]
        )
        if len(rows) - 1 - np.sum(rows, axis=1).argmin() >= _PATIENCE:
            break
    return np.array(rows)
