"""Whether predicted probabilities can be taken at their word."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc, logit
from statsmodels.stats.proportion import proportion_confint

from radmil.core.errors import InputError
from radmil.core.outcomes import is_survival
from radmil.stats.estimate import PROPORTION, Z95, ChiSquare, Estimate, mean_of
from radmil.stats.inputs import binary_and_probabilities, outcome_and_scores, require_probabilities
from radmil.stats.likelihood import LogisticLikelihood, maximise
from radmil.stats.regression import fit_regression
from radmil.stats.survival import kaplan_meier

_SUREST = 1e-6  # forests predict 0 and 1, whose log odds are infinite


class CalibrationLine(NamedTuple):
    slope: Estimate
    intercept: Estimate


def brier_score(y: Any, p: ArrayLike, patient: ArrayLike | None = None) -> Estimate:
    """The mean squared error of the probabilities. Rows that share a `patient` count once."""
    positive, probability = binary_and_probabilities(y, p)
    return mean_of(np.square(positive - probability), patient, PROPORTION)


def calibration_curve(
    y: Any, p: ArrayLike, groups: int = 10, *, horizon: float | None = None
) -> pd.DataFrame:
    """The mean `predicted` and the `observed` risk (`low`, `high`) in quantile groups of size `n`.

    For survival, `p` is the probability of the event by `horizon`, and the observed risk is
    Kaplan–Meier's. For classes, the interval is Wilson's.
    """
    outcome, probability = outcome_and_probabilities(y, p, horizon)
    members = _quantile_groups(probability, groups)
    size = members.sum(axis=1)
    if horizon is None:
        count = (members & outcome).sum(axis=1)
        observed, (low, high) = count / size, proportion_confint(count, size, method="wilson")
    else:
        free = pd.concat([kaplan_meier(outcome[inside]).at(horizon) for inside in members])
        observed, low, high = 1 - free[["survival", "high", "low"]].to_numpy().T
    predicted = members @ probability / size
    return pd.DataFrame(
        {"predicted": predicted, "observed": observed, "low": low, "high": high, "n": size}
    )


def calibration_line(y: Any, p: ArrayLike) -> CalibrationLine:
    """The calibration `slope` (ideally 1) and the `intercept` with the slope held at 1 (ideally 0).

    A slope under 1 means predictions are too extreme; an intercept over 0, too low.
    """
    positive, probability = binary_and_probabilities(y, p)
    log_odds = logit(probability.clip(_SUREST, 1 - _SUREST))
    slope = fit_regression(pd.DataFrame({"log odds": log_odds}), positive).table.iloc[0]
    level = maximise(LogisticLikelihood(np.ones((len(positive), 1)), positive, log_odds))
    pairs = [(slope["coef"], slope["se"]), (level.beta[0], np.sqrt(level.covariance[0, 0]))]
    return CalibrationLine(*(Estimate(v, v - Z95 * se, v + Z95 * se, se) for v, se in pairs))


def hosmer_lemeshow(y: Any, p: ArrayLike, groups: int = 10, *, held_out: bool = False) -> ChiSquare:
    """The Hosmer–Lemeshow test over quantile groups; a small `pvalue` means poor calibration.

    It has `groups - 2` degrees of freedom, or `groups` for patients `held_out` from the fit.
    Tied probabilities stay together, so there can be fewer groups.
    """
    positive, probability = binary_and_probabilities(y, p)
    members = _quantile_groups(probability, groups).astype(float)
    expected, size = members @ probability, members.sum(axis=1)
    gap = members @ positive - expected
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(gap == 0, 0, gap**2 / (expected * (1 - expected / size))).sum()
    df = len(size) - (0 if held_out else 2)
    return ChiSquare(float(statistic), df, float(chdtrc(df, statistic)) if df > 0 else np.nan)


def outcome_and_probabilities(
    y: Any, p: ArrayLike, horizon: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """A survival outcome with its horizon, or who is positive; and the probabilities."""
    if is_survival(y) == (horizon is None):
        raise InputError("Give a horizon (a time) for a survival outcome, and none for classes.")
    if horizon is None:
        return binary_and_probabilities(y, p)
    outcome, probability = outcome_and_scores(y, p)
    return outcome, require_probabilities(probability.reshape(len(outcome)))


def _quantile_groups(values: np.ndarray, groups: int) -> np.ndarray:
    """Who is in each group. They are closed on the right, the lowest on both sides, as in R."""
    edges = np.unique(np.quantile(values, np.linspace(0, 1, groups + 1)))
    codes = edges[1:-1].searchsorted(values)
    return np.unique(codes)[:, None] == codes
