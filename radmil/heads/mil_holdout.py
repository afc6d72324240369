"""Setting aside some of the training patients, to choose the epoch on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.splits import Split, patient_folds

_MOST_FOLDS = 20
_LEAST_UNITS, _LEAST_GROUPED_ROWS = 100, 500


def default_fraction(index: pd.Index) -> float | None:
    """A fifth, unless so few would choose the epoch by chance. A group's rows are much alike."""
    enough = _count_units(index) >= _LEAST_UNITS or len(index) >= _LEAST_GROUPED_ROWS
    return 0.2 if enough else None


def holdout_splits(index: pd.Index, y: Any, fraction: float, seed: int) -> Iterator[Split]:
    """Candidate (training, validation) positions: stratified, with groups kept whole.

    There are none when the patients form a single group, or when groups are so uneven that
    the share set aside would be over twice the share that was asked for.
    """
    if _count_units(index) < 2:
        return
    # Folds are merged where no whole number of them gives the share, as for 0.3.
    counts = np.arange(2, max(_MOST_FOLDS, round(1 / fraction)) + 1)
    misses = np.abs(np.maximum(1, np.round(counts * fraction)) / counts - fraction)
    count = int(counts[np.argmax(misses <= misses.min() + 0.01)])
    folds = [test for _, test in patient_folds(pd.DataFrame(index=index), y, count, seed)]
    merged = int(np.clip(round(len(folds) * fraction), 1, max(1, len(folds) - 1)))
    for first in range(len(folds) - merged + 1):
        validation = np.sort(np.concatenate(folds[first : first + merged]))
        if len(validation) <= min(2 * fraction * len(index), len(index) - 1):
            yield np.setdiff1d(np.arange(len(index)), validation), validation


def _count_units(index: pd.Index) -> int:
    return index.get_level_values(1).nunique() if index.nlevels > 1 else len(index)
