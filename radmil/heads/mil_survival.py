"""Survival from bags."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from radmil.core.arguments import require_choice, require_count
from radmil.core.errors import InputError, needs_extra
from radmil.core.outcomes import check_outcome, event_and_time, survival
from radmil.heads.mil_base import MILHead
from radmil.stats.concordance import concordance_index

with needs_extra("deep"):
    import torch

    from radmil.nn.losses import cox_loss
    from radmil.nn.mil_network import Objective


@dataclass(eq=False, repr=False)
class MILSurvival(MILHead):
    """Predicts each patient's risk from their bag, by Cox's partial likelihood (Breslow's ties).

    It takes the parameters of `MILHead`, and these:

    batch_size : int
        Patients a step, who form the risk sets. A batch without an event is skipped.
    monitor : "loss" or "concordance"
        What chooses the epoch on the validation patients.

    Attributes
    ----------
    cutoff_ : float
        The training patients' median risk.
    """

    _: KW_ONLY
    batch_size: int = 32
    monitor: str = "loss"

    @property
    def threshold_(self) -> float:
        """`cutoff_`, by the name under which every head gives its decision threshold."""
        return self.cutoff_

    def predict(self, X: Any) -> np.ndarray:
        """The risk: a log hazard, whose offset is arbitrary."""
        return self._outputs(X)[:, 0]

    def predict_risk_group(self, X: Any) -> np.ndarray:
        """Each patient's group: "high" above `cutoff_`, and else "low"."""
        return np.where(self.predict(X) > self.cutoff_, "high", "low")

    def predict_survival_function(self, X: Any, times: ArrayLike | None = None) -> pd.DataFrame:
        """The chance of being event-free: a row for each patient, a column for each time.

        The times are by default those of the training patients' events.
        """
        risk = self.predict(X)
        grid = self.baseline_times_ if times is None else np.asarray(times, float).reshape(-1)
        passed = np.searchsorted(self.baseline_times_, grid, side="right")
        log_hazard = risk[:, None] + np.append(-np.inf, self.baseline_log_hazard_)[passed]
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(np.exp(-np.exp(log_hazard.clip(max=600))), index=index, columns=grid)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's C-index."""
        return concordance_index(check_outcome(X, y), self.predict(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _learn_outcome(self, y: np.ndarray) -> np.ndarray:
        y = survival(*event_and_time(y))
        if not _has_order(y):
            raise InputError(
                f"None of the {len(y)} training patients (n_samples = {len(y)}) has an event that "
                "another outlives, so there is no risk to learn. Check that events are coded as 1."
            )
        self.n_outputs_ = 1
        return y

    def _objective(self, y: np.ndarray, device: torch.device) -> Objective:
        require_count("batch_size, which bounds the risk sets,", self.batch_size, least=2)
        require_choice("monitor", self.monitor, ("loss", "concordance"))
        event = torch.tensor(y["event"].copy(), device=device)
        # Ranks, since only the order counts and float32 could tie two close times.
        time = torch.tensor(np.unique(y["time"], return_inverse=True)[1], device=device)
        return Objective(
            loss=lambda risk, rows: cox_loss(risk[:, 0], event[rows], time[rows]),
            can_teach=lambda rows: y["event"][rows].any(),
            score=lambda risk, rows: concordance_index(y[rows], risk[:, 0]),
            stop_on_score=self.monitor == "concordance",
        )

    def _can_validate(self, y: np.ndarray, training: np.ndarray, validation: np.ndarray) -> bool:
        return _has_order(y[training]) and _has_order(y[validation])

    def _learn_from_training_scores(self, X: Any, y: np.ndarray) -> None:
        """The cut-off, and Breslow's cumulative baseline hazard."""
        risk = self.predict(X)
        self.cutoff_ = float(np.median(risk))
        order = np.argsort(y["time"])
        log_risk_sets = np.logaddexp.accumulate(risk[order][::-1])[::-1]
        self.baseline_times_, events = np.unique(y["time"][y["event"]], return_counts=True)
        first_at_risk = np.searchsorted(y["time"][order], self.baseline_times_)
        steps = np.log(events) - log_risk_sets[first_at_risk]
        self.baseline_log_hazard_ = np.logaddexp.accumulate(steps)


def _has_order(y: np.ndarray) -> bool:
    return not np.isnan(concordance_index(y, np.zeros(len(y))))
