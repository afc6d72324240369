"""The figures of the summary, from one model's predictions for one cohort."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from radmil import stats
from radmil.core.outcomes import OutcomeKind, survival
from radmil.stats.estimate import UNDEFINED


def held_out_metrics(
    rows: pd.DataFrame, kind: OutcomeKind, classes: Sequence[Any], positive: Any
) -> dict[str, float]:
    """The main figures with their 95% intervals, some others, and the number of patients."""
    units = stats.independent_units(rows["patient"], rows["group"])
    where = (units, rows["fold"].to_numpy(), rows["repeat"].to_numpy())
    scores, others = rows["score"].to_numpy(), {}
    if kind == "survival":
        outcome = survival(rows["event"].to_numpy(), rows["time"].to_numpy())
        estimates = {"c_index": stats.cross_validated_concordance(outcome, scores, *where)}
    elif kind == "numbers":
        errors = stats.cross_validated_errors(rows["outcome"].to_numpy(), scores, *where)
        estimates = {name: errors[name] for name in ("r2", "mae", "rmse")}
    else:
        labels = np.asarray(rows["outcome"].tolist())
        right = rows["predicted"] == rows["outcome"]
        recall = right.groupby(labels).mean()
        others = {"accuracy": right.mean()}
        if positive is None:
            scores = rows[[f"score_{label}" for label in classes if label in labels]].to_numpy()
            others["balanced_accuracy"] = recall.mean()
        else:
            labels = labels == positive
            others |= {"sensitivity": right[labels].mean(), "specificity": right[~labels].mean()}
        auc = stats.cross_validated_auc(labels, scores, *where) if len(recall) > 1 else UNDEFINED
        estimates = {"auc": auc}
    figures: dict[str, float] = {}
    for name, found in estimates.items():
        figures |= {name: found.value, f"{name}_low": found.low, f"{name}_high": found.high}
    return {**figures, **others, "patients": rows["patient"].nunique()}
