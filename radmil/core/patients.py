"""Patient IDs and groups, which travel in the index of X."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.errors import InputError, did_you_mean


def patient_ids(X: Any) -> list[str]:
    """Each row's ID; its position when X has no index."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return list(map(str, X.index.get_level_values(0).tolist()))
    return [str(row) for row in range(len(X))]


def groups_of(X: Any) -> np.ndarray | None:
    """Each row's group (the second index level), if X has groups."""
    if isinstance(X, pd.DataFrame | pd.Series) and X.index.nlevels > 1:
        return X.index.get_level_values(1).to_numpy()
    return None


def require_columns(X: Any, columns: Iterable[str], step: str) -> None:
    """Refuse an X that is not a cohort table with these columns."""
    if not isinstance(X, pd.DataFrame):
        raise InputError(
            f"{step} takes a cohort table (a DataFrame), not {type(X).__name__}. "
            "Read one with radmil.read_cohort."
        )
    for column in columns:
        if column not in X.columns:
            raise InputError(
                f"{step} needs the column '{column}', which the cohort lacks. "
                + did_you_mean(column, X.columns)
            )


def name_some(names: Iterable[object], most: int = 10) -> str:
    """A short list for a message: 'a, b and 7 more'."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest
