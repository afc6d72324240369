"""A model's performance within subgroups or sites."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radmil.core.outcomes import OutcomeKind, check_outcome, outcome_kind
from radmil.stats.categories import as_groups
from radmil.stats.concordance import cross_validated_auc, cross_validated_concordance
from radmil.stats.estimate import UNDEFINED, Estimate
from radmil.stats.inputs import outcome_and_scores, positives
from radmil.stats.numbers import cross_validated_errors


def performance(kind: OutcomeKind, y: Any, score: ArrayLike, *keys: ArrayLike | None) -> Estimate:
    """The AUC, the C-index or R², given the `patient`, `fold` and `repeat` of each row."""
    if kind == "numbers":
        return cross_validated_errors(y, score, *keys)["r2"]
    measure = cross_validated_concordance if kind == "survival" else cross_validated_auc
    return measure(y, score, *keys)


def subgroup_table(
    y: Any,
    score: ArrayLike,
    subgroups: pd.DataFrame | pd.Series,
    patient: ArrayLike | None = None,
    fold: ArrayLike | None = None,
    repeat: ArrayLike | None = None,
    *,
    kind: OutcomeKind | None = None,
) -> pd.DataFrame:
    """The AUC, C-index or R² (`value`, `low`, `high`) of the `n` patients of each subgroup.

    `subgroups` has a column for each variable and a row for each prediction. A measurement is cut
    at its median, and missing values form a subgroup. One that lacks a class or an event has NaN.
    """
    outcome, scores = outcome_and_scores(y, score)
    subgroups = pd.DataFrame(subgroups)
    check_outcome(subgroups, y)
    kind = kind or outcome_kind(outcome)
    classes = len(np.unique(outcome)) if kind == "classes" else 0
    if classes == 2:
        outcome = positives(outcome)
    rounds = np.zeros(len(scores)) if repeat is None else np.asarray(repeat)
    known = (patient, fold, repeat)
    rows = []
    for name, values in subgroups.items():
        groups = as_groups(values)
        for level in groups.cat.categories:
            inside = (groups == level).to_numpy()
            keys = [None if key is None else np.asarray(key)[inside] for key in known]
            found = UNDEFINED
            if not classes or len(np.unique(outcome[inside])) == classes > 1:
                found = performance(kind, outcome[inside], scores[inside], *keys)
            patients = np.unique(rounds[inside], return_counts=True)[1].max()
            rows.append((name, level, patients, found.value, found.low, found.high))
    return pd.DataFrame(rows, columns=["variable", "subgroup", "n", "value", "low", "high"])
