"""The penalised Cox model, for tables."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from radmil.core.arguments import require_count, require_share
from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, event_and_time
from radmil.core.splits import patient_folds
from radmil.selection.cox_path import PenalisedCox, held_out_deviance
from radmil.selection.penalties import penalty_grid
from radmil.selection.standardize import plain_standardize
from radmil.selection.tables import numeric_table, principal_axes
from radmil.stats.concordance import concordance_index
from radmil.stats.likelihood import CoxLikelihood

_PENALTIES = 25


class Cox(BaseEstimator):
    """Proportional hazards with an elastic-net penalty and Efron's ties. It imputes and z-scores.

    It minimises −log L / n + alpha (l1_ratio ‖β‖₁ + (1 − l1_ratio) ‖β‖² / 2).

    Parameters
    ----------
    alpha : float, optional
        The penalty; 0 gives the plain Cox model. By default, cross-validation chooses it.
    l1_ratio : float
        0 is ridge and 1 is the LASSO.
    cv : int
        The folds that choose `alpha`.
    random_state : int

    Attributes
    ----------
    alpha_ : float
    coef_ : array
        Log hazard ratios for one unit of each column.
    threshold_ : float
        The training patients' median risk.
    """

    def __init__(
        self,
        alpha: float | None = None,
        l1_ratio: float = 0.0,
        cv: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        require_share("l1_ratio", self.l1_ratio)
        require_count("cv", self.cv, least=2)
        if not (self.alpha is None or (isinstance(self.alpha, numbers.Real) and self.alpha >= 0)):
            raise InputError(f"alpha must be zero or more, or None, not {self.alpha!r}.")
        values, y = numeric_table(self, X, reset=True), check_outcome(X, y)
        self.standardize_ = plain_standardize()
        table = self.standardize_.fit_transform(values)
        # A ridge penalty is the same along any axes, and descent is quickest along these.
        basis = None if self.l1_ratio else principal_axes(table)
        columns = table if basis is None else table @ basis
        likelihood, model = CoxLikelihood(columns, *event_and_time(y)), PenalisedCox(columns, y)
        alphas = self._penalties(model, columns, y, X) if self.alpha is None else [self.alpha]
        beta = model.path(alphas, self.l1_ratio)[:, -1]
        self.alpha_ = float(alphas[-1])
        self.baseline_times_ = likelihood.times
        self.baseline_hazard_ = likelihood.cumulative_hazard(beta)
        self.coef_ = (beta if basis is None else basis @ beta) / self.standardize_.scale_
        self.threshold_ = float(np.median(columns @ beta))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The risk: the log hazard relative to the mean training patient."""
        check_is_fitted(self)
        table = self.standardize_.transform(numeric_table(self, X, reset=False))
        return table @ (self.coef_ * self.standardize_.scale_)

    def predict_survival_function(self, X: Any, times: ArrayLike | None = None) -> pd.DataFrame:
        """The chance of being event-free: a row for each patient, a column for each time.

        The times are by default those of the training patients' events.
        """
        relative = np.exp(self.predict(X).clip(max=600))
        grid = self.baseline_times_ if times is None else np.atleast_1d(np.asarray(times, float))
        hazard = np.append(0, self.baseline_hazard_)[
            self.baseline_times_.searchsorted(grid, "right")
        ]
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(np.exp(-np.outer(relative, hazard)), index=index, columns=grid)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's C-index."""
        return concordance_index(check_outcome(X, y), self.predict(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _penalties(self, model: PenalisedCox, columns: np.ndarray, y: Any, X: Any) -> np.ndarray:
        """The path down to the best penalty that leaves some coefficient."""
        if self.l1_ratio:
            largest = model.largest_penalty() / self.l1_ratio
            alphas = penalty_grid(largest, columns.shape, _PENALTIES + 1)[1:]
        else:
            alphas = np.geomspace(10 * self.n_features_in_, 1e-3, _PENALTIES)
        splits = patient_folds(X, y, self.cv, self.random_state)
        deviance = held_out_deviance(columns, y, splits, alphas, self.l1_ratio)
        return alphas[: deviance.sum(axis=1).argmin() + 1]
