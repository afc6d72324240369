"""Agreement between readers: Shrout and Fleiss's intraclass correlations."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import fdtrc, fdtri

from radmil.core.errors import InputError, did_you_mean

KINDS = ("ICC1", "ICC2", "ICC3", "ICC1k", "ICC2k", "ICC3k")


class _MeanSquares(NamedTuple):
    patients: np.ndarray
    readers: np.ndarray
    within: np.ndarray
    error: np.ndarray


def icc(ratings: ArrayLike, kind: str = "ICC2") -> np.ndarray:
    """The intraclass correlation of each feature, from `ratings` (patients, readers, features).

    A table of (patients, readers) gives one number. `kind` is ICC1 (one-way), ICC2 (absolute
    agreement) or ICC3 (consistency), with a final k for the readers' mean. A feature that is
    constant, or has a missing rating, gives NaN.
    """
    if kind not in KINDS:
        raise InputError(f"There is no ICC of kind '{kind}'. {did_you_mean(kind, KINDS)}")
    values = _checked(ratings)
    n, k = values.shape[:2]
    squares = _mean_squares(values)
    noise = squares.within if kind.startswith("ICC1") else squares.error
    bias = (squares.readers - noise) / n if kind.startswith("ICC2") else 0
    rest = bias if kind.endswith("k") else (k - 1) * noise + k * bias
    with np.errstate(divide="ignore", invalid="ignore"):
        return (squares.patients - noise) / (squares.patients + rest)


def icc_table(ratings: ArrayLike) -> pd.DataFrame:
    """All six ICCs of a table of (patients, readers), with F tests and 95% intervals."""
    values = _checked(ratings)
    if values.ndim != 2:
        raise InputError("icc_table takes one feature: a table of patients by readers.")
    n, k = values.shape
    squares = _mean_squares(values)
    rows = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for kind in KINDS:
            one_way = kind.startswith("ICC1")
            ratio = squares.patients / (squares.within if one_way else squares.error)
            df1, df2 = n - 1, n * (k - 1) if one_way else (n - 1) * (k - 1)
            if kind.startswith("ICC2"):
                ends = _agreement_interval(squares, float(icc(values)), n, k)
            else:
                ratios = ratio * np.array([1 / fdtri(df1, df2, 0.975), fdtri(df2, df1, 0.975)])
                ends = 1 - k / (ratios + k - 1)
            if kind.endswith("k"):
                ends = k * ends / (1 + (k - 1) * ends)
            rows[kind] = (float(icc(values, kind)), *ends, ratio, df1, df2, fdtrc(df1, df2, ratio))
    columns = ["icc", "low", "high", "F", "df1", "df2", "pvalue"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def _checked(ratings: ArrayLike) -> np.ndarray:
    values = np.asarray(ratings, dtype=float)
    if values.ndim < 2 or min(values.shape[:2]) < 2:
        raise InputError(
            "An ICC needs at least two patients (rows) and two readers (columns), "
            f"but the ratings have shape {values.shape}."
        )
    return values


def _mean_squares(values: np.ndarray) -> _MeanSquares:
    n, k = values.shape[:2]
    shifted = values - values[0, 0]  # makes a constant feature exactly zero
    centred = shifted - shifted.mean(axis=(0, 1))
    patients, readers = centred.mean(axis=1, keepdims=True), centred.mean(axis=0, keepdims=True)
    return _MeanSquares(
        patients=k * np.square(patients).sum(axis=(0, 1)) / (n - 1),
        readers=n * np.square(readers).sum(axis=(0, 1)) / (k - 1),
        within=np.square(centred - patients).sum(axis=(0, 1)) / (n * (k - 1)),
        error=np.square(centred - patients - readers).sum(axis=(0, 1)) / ((n - 1) * (k - 1)),
    )


def _agreement_interval(squares: _MeanSquares, value: float, n: int, k: int) -> np.ndarray:
    """ICC2's interval, with Satterthwaite's degrees of freedom."""
    of_readers = k * value * squares.readers
    of_error = (n * (1 + (k - 1) * value) - k * value) * squares.error
    df = (k - 1) * (n - 1) * (of_readers + of_error) ** 2 / ((n - 1) * of_readers**2 + of_error**2)
    between = squares.patients * np.array([1 / fdtri(n - 1, df, 0.975), fdtri(df, n - 1, 0.975)])
    rest = k * squares.readers + (k * n - k - n) * squares.error
    return n * (between - squares.error) / (rest + n * between)
