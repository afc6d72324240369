"""The figures of the summary, from one model's predictions for one cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from radmil import stats
from radmil.core.outcomes import OutcomeKind, survival

_RESAMPLES = 1000


def held_out_metrics(
    rows: pd.DataFrame, kind: OutcomeKind, classes: Sequence[Any], positive: Any
) -> dict[str, float]:
    """The main figure with its 95% interval, some others, and the number of patients."""
    if kind == "survival":
        outcome = survival(rows["event"].to_numpy(), rows["time"].to_numpy())
        figures = _ranking("c_index", stats.cross_validated_concordance, outcome, "score", rows)
    elif kind == "numbers":
        figures = _errors(rows)
    elif len(classes) == 2:
        figures = _two_classes(rows, positive)
    else:
        figures = _many_classes(rows, classes)
    return {**figures, "patients": rows["patient"].nunique()}


def _ranking(
    name: str, measure: Any, outcome: np.ndarray, column: str, rows: pd.DataFrame
) -> dict[str, float]:
    found = measure(
        outcome, *(rows[key].to_numpy() for key in (column, "patient", "fold", "repeat"))
    )
    return {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}


def _two_classes(rows: pd.DataFrame, positive: Any) -> dict[str, float]:
    is_positive = (rows["outcome"] == positive).to_numpy()
    right = rows["predicted"] == rows["outcome"]
    return {
        **_ranking("auc", stats.cross_validated_auc, is_positive, "score", rows),
        "accuracy": right.mean(),
        "sensitivity": right[is_positive].mean(),
        "specificity": right[~is_positive].mean(),
    }


def _many_classes(rows: pd.DataFrame, classes: Sequence[Any]) -> dict[str, float]:
    """The mean AUC of each class against the rest. Averaging the bounds errs on the wide side."""
    each = [
        _ranking("auc", stats.cross_validated_auc, member, f"score_{label}", rows)
        for label in classes
        if (member := (rows["outcome"] == label).to_numpy()).any()
    ]
    right = rows["predicted"] == rows["outcome"]
    return {
        **pd.DataFrame(each).mean().to_dict(),
        "accuracy": right.mean(),
        "balanced_accuracy": right.groupby(rows["outcome"]).mean().mean(),
    }


def _errors(rows: pd.DataFrame) -> dict[str, float]:
    """R², MAE and RMSE. The intervals resample patients, each with all their repeats."""
    error = rows["score"] - rows["outcome"]
    parts = pd.DataFrame({"size": error.abs(), "square": error**2, "outcome": rows["outcome"]})
    size, square, outcome = parts.groupby(rows["patient"]).mean().to_numpy(float).T
    drawn = np.random.default_rng(0).integers(len(size), size=(_RESAMPLES + 1, len(size)))
    drawn[0] = np.arange(len(size))
    mean_square, spread = square[drawn].mean(axis=1), outcome[drawn].var(axis=1)
    samples = {
        "r2": 1 - mean_square / np.where(spread > 0, spread, np.nan),
        "mae": size[drawn].mean(axis=1),
        "rmse": np.sqrt(mean_square),
    }
    figures = {}
    for name, values in samples.items():
        low, high = pd.Series(values[1:]).quantile([0.025, 0.975])
        figures |= {name: values[0], f"{name}_low": low, f"{name}_high": high}
    return figures
