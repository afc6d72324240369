"""Numbers from bags."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, column_or_1d

from radmil.core.errors import InputError, needs_extra
from radmil.core.outcomes import is_survival
from radmil.heads.mil_base import MILHead

with needs_extra("deep"):
    import torch

    from radmil.nn.mil_network import Objective


@dataclass(eq=False, repr=False)
class MILRegressor(RegressorMixin, MILHead):
    """Predicts a number from each patient's bag, by squared error on the standardised outcome.

    It takes the parameters of `MILHead`.
    """

    def predict(self, X: Any) -> np.ndarray:
        """The outcome, in its own units."""
        return self._outputs(X)[:, 0] * self.outcome_sd_ + self.outcome_mean_

    def _learn_outcome(self, y: np.ndarray) -> np.ndarray:
        if is_survival(y):
            raise InputError("MILRegressor needs numbers. For a survival outcome, use MILSurvival.")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        self.outcome_mean_, self.outcome_sd_ = float(y.mean()), float(y.std())
        self.n_outputs_ = 1
        return (y - self.outcome_mean_) / (self.outcome_sd_ or 1)

    def _objective(self, y: np.ndarray, device: torch.device) -> Objective:
        targets = torch.tensor(y, dtype=torch.float32, device=device)
        return Objective(lambda outputs, rows: (outputs[:, 0] - targets[rows]).square().mean())
