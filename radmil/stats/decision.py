"""Decision curves: the net benefit of treating those whose predicted risk reaches a threshold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radmil.core.errors import InputError
from radmil.stats.calibration import outcome_and_probabilities
from radmil.stats.survival import kaplan_meier

TREAT_ALL, TREAT_NONE = "Treat all", "Treat none"


def net_benefit(
    y: Any, p: ArrayLike, thresholds: ArrayLike, *, horizon: float | None = None, harm: float = 0
) -> np.ndarray:
    """True positives minus false positives × t / (1 − t), per patient, at each threshold t.

    Patients with `p >= t` are treated, unless `p` is 0. For survival, `p` is the probability of
    the event by `horizon`, and the result is NaN where none of the treated is followed that long.
    `harm` is the cost of the test itself, in true positives per patient.
    """
    outcome, probability = outcome_and_probabilities(y, p, horizon)
    cuts = np.asarray(thresholds, dtype=float)
    if not ((cuts >= 0) & (cuts <= 1)).all():
        raise InputError("Thresholds are probabilities, from 0 to 1: write 0.2 for 20%.")
    order = np.argsort(-probability)
    ranked = outcome[order]
    treated = (-probability[order]).searchsorted(-np.maximum(cuts, np.finfo(float).tiny), "right")
    if horizon is None:
        true = np.append(0, ranked.cumsum())[treated]
    else:
        risk = {n: _risk_by(ranked[:n], horizon) if n else 0 for n in np.unique(treated)}
        true = treated * np.reshape([risk[count] for count in treated.flat], cuts.shape)
    with np.errstate(divide="ignore", invalid="ignore"):
        cost = np.where(treated == true, 0, (treated - true) * cuts / (1 - cuts))
    return (true - cost) / len(outcome) - harm


def decision_curve(
    y: Any,
    models: Mapping[str, ArrayLike],
    thresholds: ArrayLike | None = None,
    *,
    horizon: float | None = None,
) -> pd.DataFrame:
    """Net benefit by threshold: for each model's probabilities, treat all and treat none."""
    cuts = np.arange(1, 100) / 100 if thresholds is None else np.asarray(thresholds, dtype=float)
    columns = {name: net_benefit(y, p, cuts, horizon=horizon) for name, p in models.items()}
    columns[TREAT_ALL] = net_benefit(np.asarray(y), np.ones(len(y)), cuts, horizon=horizon)
    columns[TREAT_NONE] = np.zeros(len(cuts))
    return pd.DataFrame(columns, index=pd.Index(cuts, name="threshold"))


def _risk_by(y: np.ndarray, horizon: float) -> float:
    found = kaplan_meier(y).at(horizon).iloc[0]
    return 1 - found["survival"] if found["at_risk"] else np.nan
