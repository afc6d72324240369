"""Tables of numbers as the selectors and heads take them: checked, and z-scored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array, validate_data

from radmil.core.bag import Bag
from radmil.core.errors import InputError

# Columns that differ by rounding alone are constant.
_LEAST_RELATIVE_SPREAD = 1e-13


def numeric_table(step: Any, X: Any, reset: bool) -> np.ndarray:
    """X as floats, maybe in X's own memory. `reset` records its columns; else they must match."""
    if type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size:
        values = X
    elif not isinstance(X, pd.DataFrame) or X.empty:
        values = check_array(X, dtype=float, ensure_all_finite=False, estimator=step)
    else:
        try:  # check_array would look at thousands of columns one by one
            values = X.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError):
            raise _not_numbers(step, X) from None
    validate_data(step, X, reset=reset, skip_check_array=True)
    return values


@dataclass(frozen=True)
class ZScores:
    """Columns with mean 0 and variance 1. A missing or infinite cell is 0, as is a constant column.

    `observed` marks the other cells, and is None when nothing is missing. `scale` is infinite for
    a constant column.
    """

    values: np.ndarray
    observed: np.ndarray | None
    mean: np.ndarray
    scale: np.ndarray

    @property
    def varies(self) -> np.ndarray:
        return np.isfinite(self.scale)

    def correlations(self, rows: Any, columns: Any) -> np.ndarray:
        """|Pearson's r| between two sets of columns, over the patients who have both."""
        a, b = self.values[:, rows], self.values[:, columns]
        if self.observed is None:
            return np.abs(a.T @ b) / len(a)
        return np.abs(pairwise_r(a, self.observed[:, rows], b, self.observed[:, columns]))


def z_scores(values: np.ndarray) -> ZScores:
    """Standardise `values` in place, since a table can be most of the memory."""
    observed = np.isfinite(values)
    complete = observed.all()
    if not complete:
        values[~observed] = 0
    counts = np.maximum(observed.sum(axis=0), 1)
    # Some radiomics features are too large to square.
    size = np.maximum(np.maximum(values.max(axis=0), -values.min(axis=0)), np.finfo(float).tiny)
    values /= size
    mean = values.sum(axis=0) / counts
    np.subtract(values, mean, out=values, where=True if complete else observed)
    spread = np.sqrt(np.einsum("ij,ij->j", values, values) / counts)
    spread[spread < _LEAST_RELATIVE_SPREAD] = np.inf
    values /= spread
    return ZScores(values, None if complete else observed, mean * size, spread * size)


def rescaled(values: np.ndarray, mean: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """New patients' z-scores, by the `mean` and `scale` of a `ZScores`."""
    with np.errstate(invalid="ignore"):
        scores = values - mean
        scores /= scale
    if not (finite := np.isfinite(scores)).all():
        scores[~finite] = 0
    # Trees work in single precision, which a wild value must not overflow.
    return scores.clip(-1e30, 1e30, out=scores)


def principal_axes(table: np.ndarray) -> np.ndarray:
    """Orthonormal axes (columns × axes) that span the rows, with `table @ axes` orthogonal."""
    is_wide = table.shape[1] > len(table)
    sizes, axes = np.linalg.eigh(table @ table.T if is_wide else table.T @ table)
    real = sizes > max(sizes[-1], 1) * 1e-12
    return table.T @ (axes[:, real] / np.sqrt(sizes[real])) if is_wide else axes[:, real]


def pairwise_r(a: np.ndarray, in_a: np.ndarray, b: np.ndarray, in_b: np.ndarray) -> np.ndarray:
    """Pearson's r of each column of a with each of b, whose unobserved cells hold 0."""
    in_a, in_b = in_a.astype(float), in_b.astype(float)
    count = np.maximum(in_a.T @ in_b, 1)
    sum_a, sum_b = a.T @ in_b, in_a.T @ b
    spread_a = (a * a).T @ in_b - sum_a**2 / count
    spread_b = in_a.T @ (b * b) - sum_b**2 / count
    defined = (spread_a > 1e-10) & (spread_b > 1e-10)
    return (a.T @ b - sum_a * sum_b / count) / np.sqrt(
        np.where(defined, spread_a * spread_b, np.inf)
    )


def _not_numbers(step: Any, X: pd.DataFrame) -> InputError:
    for name, column in X.items():
        if any(isinstance(cell, Bag) for cell in column):
            remedy = "bags. Put an aggregator, such as 'summary_stats', before it"
        elif (odd := pd.to_numeric(column, errors="coerce").isna() & column.notna()).any():
            remedy = (
                f"{column[odd].iloc[0]!r}. Start the model with an extractor: Radiomics for "
                "scans, or Clinical for clinical columns"
            )
        else:
            continue
        return InputError(f"{type(step).__name__} takes numbers, but '{name}' holds {remedy}.")
    return InputError(f"{type(step).__name__} takes a table of numbers.")
