"""Maximum likelihood for the logistic and Cox models, with Firth's penalty under separation.

statsmodels has no Firth penalty, and its Cox model loops in Python over the event times, which is
too slow for the dozens of fits in a report. The tests hold these fits to statsmodels and to R.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import expit, log_expit

from radmil.core.errors import InputError

# Newton's method settles in about ten steps, or, when an estimate is infinite, never.
_PLAIN_STEPS = 25
_FIRTH_STEPS = 500
_LONGEST_STEP = 5.0
_HALVINGS = 30
_COLUMNS_AT_ONCE = 512


class Slopes(NamedTuple):
    log_likelihood: float
    score: np.ndarray
    information: np.ndarray


class Likelihood(Protocol):
    X: np.ndarray

    def slopes(self, beta: np.ndarray) -> Slopes: ...

    def firth_score(self, beta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        """The gradient of half the log determinant of the information."""


class Maximum(NamedTuple):
    beta: np.ndarray
    covariance: np.ndarray
    log_likelihood: float  # its upper bound, without any penalty
    firth: bool


class LogisticLikelihood:
    def __init__(self, X: np.ndarray, positive: np.ndarray, offset: np.ndarray | float = 0) -> None:
        self.X, self.sign, self.offset = X, np.where(positive, 1.0, -1.0), offset

    def slopes(self, beta: np.ndarray) -> Slopes:
        margin = self.sign * (self.X @ beta + self.offset)
        miss = expit(-margin)
        information = (self.X.T * (miss * expit(margin))) @ self.X
        return Slopes(log_expit(margin).sum(), (self.sign * miss) @ self.X, information)

    def firth_score(self, beta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        p = expit(self.X @ beta + self.offset)
        leverage = p * (1 - p) * ((self.X @ covariance) * self.X).sum(axis=1)
        return (leverage * (0.5 - p)) @ self.X


class CoxLikelihood:
    """The partial likelihood with Efron's handling of ties, as R's `coxph` has by default."""

    def __init__(self, X: np.ndarray, event: np.ndarray, time: np.ndarray) -> None:
        if not event.any():
            raise InputError(
                f"None of the {len(event)} patients had the event: there is nothing to fit."
            )
        order = np.argsort(time, kind="stable")
        self.X, time = X[order], time[order]
        self.events = np.flatnonzero(event[order])
        self.times, self.starts, self.tie, sizes = np.unique(
            time[self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.first_at_risk = time.searchsorted(time[self.events])
        self.times_passed = self.times.searchsorted(time, "right")
        self.gone = ((np.arange(len(self.tie)) - self.starts[self.tie]) / sizes[self.tie])[:, None]

    def slopes(self, beta: np.ndarray) -> Slopes:
        log_weight, weight, total, mean = self._risk_sets(beta)
        expected = weight * self._spread(1 / total)
        return Slopes(
            log_weight[self.events].sum() - np.log(total).sum(),
            self.X[self.events].sum(axis=0) - mean.sum(axis=0),
            (expected * self.X).T @ self.X - mean.T @ mean,
        )

    def firth_score(self, beta: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        # The information's derivative is the third central moment of each risk set.
        _, weight, total, mean = self._risk_sets(beta)
        length = ((self.X @ covariance) * self.X).sum(axis=1, keepdims=True)
        pulled = mean @ covariance
        cross = (self.X * self._spread(pulled / total)).sum(axis=1, keepdims=True)
        by_patient = weight * (length * self._spread(1 / total) - 2 * cross)
        mean_length = self._gather(weight * length) / total
        by_event = 2 * (pulled * mean).sum(axis=1, keepdims=True) - mean_length
        return ((by_patient * self.X).sum(axis=0) + (by_event * mean).sum(axis=0)) / 2

    def score_tests(self) -> np.ndarray:
        """Each column's own χ² against no effect."""
        total = self._gather(np.ones((len(self.X), 1)))
        expected = self._spread(1 / total).ravel()
        blocks = np.split(
            self.X, range(_COLUMNS_AT_ONCE, self.X.shape[1], _COLUMNS_AT_ONCE), axis=1
        )
        information = np.concatenate(
            [expected @ X**2 - ((self._gather(X) / total) ** 2).sum(axis=0) for X in blocks]
        )
        residuals = np.bincount(self.events, minlength=len(self.X)) - expected
        return (residuals @ self.X) ** 2 / np.where(information > 1e-10, information, np.inf)

    def cumulative_hazard(self, beta: np.ndarray) -> np.ndarray:
        """The cumulative hazard at each of `times`, for a row of zeros."""
        risk = self.X @ beta
        total = self._gather(np.exp(risk - risk.max())[:, None]).ravel()
        return np.add.reduceat(1 / total, self.starts).cumsum() * np.exp(-risk.max())

    def _risk_sets(self, beta: np.ndarray) -> tuple[np.ndarray, ...]:
        risk = (self.X @ beta)[:, None]
        log_weight = risk - risk.max()
        weight = np.exp(log_weight)
        total = self._gather(weight)
        return log_weight, weight, total, self._gather(weight * self.X) / total

    def _gather(self, by_patient: np.ndarray) -> np.ndarray:
        """Each event's sum over its risk set, which tied events leave by equal shares."""
        at_risk = by_patient[::-1].cumsum(axis=0)[::-1][self.first_at_risk]
        return at_risk - self.gone * np.add.reduceat(by_patient[self.events], self.starts)[self.tie]

    def _spread(self, by_event: np.ndarray) -> np.ndarray:
        """Each patient's sum over the risk sets that they are in: the transpose of `_gather`."""
        running = np.add.reduceat(by_event, self.starts).cumsum(axis=0)
        sums = np.vstack([np.zeros_like(running[:1]), running])[self.times_passed]
        sums[self.events] -= np.add.reduceat(self.gone * by_event, self.starts)[self.tie]
        return sums


def maximise(likelihood: Likelihood) -> Maximum:
    """The best coefficients for standardised columns; Firth's where the plain ones are infinite."""
    start = np.zeros(likelihood.X.shape[1])
    beta, plain, settled = climb(likelihood.slopes, start, 1e-9)
    slopes = plain
    if not settled:
        beta, slopes, penalised = climb(likelihood.slopes, start, 1e-5, likelihood.firth_score)
        if not penalised:
            raise InputError(
                f"The regression on {len(beta)} terms does not converge, even with Firth's "
                "penalty. Use fewer predictors, or merge rare categories."
            )
    return Maximum(beta, np.linalg.inv(slopes.information), plain.log_likelihood, not settled)


@np.errstate(all="ignore")  # a step too far overflows, and is then halved
def climb(
    slopes_at: Callable[[np.ndarray], Slopes],
    beta: np.ndarray,
    tolerance: float,
    firth_score: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
) -> tuple[np.ndarray, Slopes, bool]:
    """Newton's method from `beta`: where it ends, the slopes there, and whether it has settled."""
    firth = firth_score is not None

    def height_of(slopes: Slopes) -> float:
        sign, log_determinant = np.linalg.slogdet(slopes.information)
        return slopes.log_likelihood + firth * log_determinant / 2 if sign > 0 else -np.inf

    slopes = slopes_at(beta)
    if (height := height_of(slopes)) == -np.inf:
        return beta, slopes, False
    for _ in range(_FIRTH_STEPS if firth else _PLAIN_STEPS):
        score = slopes.score
        if firth_score:
            score = score + firth_score(beta, np.linalg.inv(slopes.information))
        step = np.linalg.solve(slopes.information, score)
        length = np.abs(step).max(initial=0)
        if length < tolerance:
            return beta, slopes, True
        step *= min(1, _LONGEST_STEP / length)
        # Plain steps get slack for rounding; Firth's overshoot, and must not swing to and fro.
        for _ in range(_HALVINGS):
            tried = slopes_at(beta + step)
            gain = height_of(tried) - height
            if np.isfinite(gain) and gain > (0.1 * step @ score if firth else -1e-9):
                break
            step /= 2
        else:
            return beta, slopes, firth
        beta, slopes, height = beta + step, tried, height + gain
    return beta, slopes, False
