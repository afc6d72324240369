"""A value with its 95% interval, and the paired comparison of two such values."""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radmil.core.errors import InputError

Z95 = 1.959963984540054
ANY = (-math.inf, math.inf)
PROPORTION = (0.0, 1.0)
_FEWEST_GROUPS = 10


@dataclass(frozen=True)
class Estimate:
    """A `value` and its 95% interval, from `low` to `high`.

    `influence` is each patient's share of the value's error, from which `compare` pairs two
    estimates. Where the data cannot give a value, all three are NaN.
    """

    value: float
    low: float
    high: float
    standard_error: float = math.nan
    influence: pd.Series | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class Comparison:
    """A difference (`value`) with its 95% interval, z `statistic` and two-sided `pvalue`."""

    value: float
    low: float
    high: float
    statistic: float
    pvalue: float


@dataclass(frozen=True)
class ChiSquare:
    """A chi-square `statistic`, its degrees of freedom and its `pvalue`."""

    statistic: float
    df: int
    pvalue: float


UNDEFINED = Estimate(math.nan, math.nan, math.nan)


def independent_units(patient: ArrayLike, group: ArrayLike | None) -> np.ndarray:
    """What an interval should count: the groups if there are ten or more, or else the patients.

    Many groups are patients with several lesions each. A few are sites, too few to give a variance.
    """
    if group is not None and pd.Series(group).nunique() >= _FEWEST_GROUPS:
        return np.asarray(group).astype(str)
    return np.asarray(patient)


def from_influence(
    value: float,
    influence: np.ndarray,
    patient: ArrayLike | None,
    bounds: tuple[float, float] = ANY,
) -> Estimate:
    """The Wald interval of a value whose error is about the sum of its rows' influences.

    A patient's rows are summed before they are squared, so predicting a patient again adds no
    certainty.
    """
    by_patient = pd.Series(influence)
    if patient is not None:
        by_patient = by_patient.groupby(np.asarray(patient)).sum(min_count=1)
    error = float(np.sqrt(np.square(by_patient.to_numpy()).sum()))
    low, high = np.clip([value - Z95 * error, value + Z95 * error], *bounds)
    return Estimate(float(value), float(low), float(high), error, by_patient)


def mean_of(
    values: np.ndarray, patient: ArrayLike | None, bounds: tuple[float, float] = ANY
) -> Estimate:
    return from_influence(values.mean(), (values - values.mean()) / len(values), patient, bounds)


def compare(first: Estimate, second: Estimate) -> Comparison:
    """Test `first` minus `second`, two models' estimates on the same patients.

    For AUCs on one test set, this is DeLong's paired test.
    """
    if first.influence is None or second.influence is None:
        return Comparison(first.value - second.value, *[math.nan] * 4)
    if not first.influence.index.equals(second.influence.index):
        raise InputError("A paired comparison needs both estimates to be of the same patients.")
    shares = (first.influence - second.influence).to_numpy()
    gap = from_influence(first.value - second.value, shares, None)
    with np.errstate(divide="ignore"):
        z = float(np.divide(gap.value, gap.standard_error)) if gap.value else 0.0
    return Comparison(gap.value, gap.low, gap.high, z, math.erfc(abs(z) / math.sqrt(2)))
