"""The one way that patients are split, for inner and outer validation alike."""

from typing import Any

import numpy as np
from sklearn.model_selection import KFold, StratifiedGroupKFold, StratifiedKFold

from radmil.core.errors import InputError
from radmil.core.outcomes import event_and_time, outcome_kind
from radmil.core.patients import groups_of

Split = tuple[np.ndarray, np.ndarray]


def strata_of(y: Any) -> np.ndarray:
    """What folds are balanced on: the class, the event, or nothing for numbers."""
    kind = outcome_kind(y)
    if kind == "numbers":
        return np.zeros(len(y), dtype=int)
    labels = event_and_time(y)[0] if kind == "survival" else np.asarray(y)
    return np.unique(labels, return_inverse=True)[1]


def patient_folds(X: Any, y: Any, folds: int, random_state: Any = 0) -> list[Split]:
    """Shuffled (train, test) positions, stratified, that keep each of X's groups whole.

    There are fewer than `folds` where there are fewer groups, or fewer patients in the smallest
    stratum, but never under two.
    """
    strata, groups = strata_of(y), groups_of(X)
    counts = np.bincount(strata)
    units = len(strata) if groups is None else len(set(groups))
    if units < 2:
        raise InputError(
            f"Validation needs at least two {'patients' if groups is None else 'groups'} to split, "
            f"but there is {units} (n_samples = {len(strata)})."
        )
    if counts.min() < 2:  # a lone patient cannot be spread over folds
        strata = np.zeros_like(strata)
        counts = np.bincount(strata)
    folds = int(min(folds, units, counts.min()))
    if groups is not None:
        splitter = StratifiedGroupKFold(folds, shuffle=True, random_state=random_state)
        codes = np.unique(groups.astype(str), return_inverse=True)[1]
        return [split for split in splitter.split(strata, strata, codes) if len(split[1])]
    plain = StratifiedKFold if len(counts) > 1 else KFold
    return list(plain(folds, shuffle=True, random_state=random_state).split(strata, strata))
