"""The errors of a model that predicts a number."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from radmil.stats.estimate import UNDEFINED, Estimate, from_influence, mean_of
from radmil.stats.inputs import outcome_and_scores


def cross_validated_errors(
    y: Any,
    predicted: ArrayLike,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
    repeat: ArrayLike | None = None,
) -> dict[str, Estimate]:
    """The mean absolute error (`mae`), its root-mean-square fellow (`rmse`), and R² (`r2`).

    The arguments are those of `cross_validated_auc`. An error compares no patients with each
    other, so all folds are pooled, and `fold` and `repeat` do not change the result.
    """
    outcome, values = outcome_and_scores(y, predicted)
    observed = outcome.astype(float)
    errors, rows = values.reshape(len(observed)) - observed, len(observed)
    squares, spread = errors**2, (observed - observed.mean()) ** 2
    rmse = np.sqrt(squares.mean())
    rmse_influence = (squares - squares.mean()) / (2 * rows * (rmse or 1))
    r2 = UNDEFINED
    if np.ptp(observed):
        unexplained = squares.sum() / spread.sum()
        influence = (unexplained * spread - squares) / spread.sum()
        r2 = from_influence(1 - unexplained, influence, patient, (-np.inf, 1))
    return {
        "mae": mean_of(np.abs(errors), patient, (0, np.inf)),
        "rmse": from_influence(rmse, rmse_influence, patient, (0, np.inf)),
        "r2": r2,
    }
