"""Logistic and Cox regression on a table, and the tables of odds and hazard ratios."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, event_and_time, is_survival
from radmil.core.patients import name_some, patient_ids
from radmil.stats.categories import Encoding, learn_encoding, level_codes
from radmil.stats.estimate import Z95
from radmil.stats.inputs import positives
from radmil.stats.likelihood import CoxLikelihood, LogisticLikelihood, maximise

_MOST_TERMS = 200
_COLLINEAR = 1e-5  # the share of a column's spread that earlier columns leave unexplained


@dataclass(frozen=True)
class Regression:
    """A fitted logistic or Cox model.

    `table` has a row for each number and each level but the reference: `variable`, `level`,
    `reference`, `coef`, `se`, the odds or hazard `ratio` with `low` and `high`, `pvalue`, `n`,
    `events` and `note`. A term that is constant or collinear with earlier ones has NaN.
    `pvalues` tests each variable as a whole. `linear_predictor` is the patients' log odds, or
    their log hazard relative to the mean patient, whose cumulative hazard is `baseline`.
    """

    table: pd.DataFrame
    pvalues: dict[str, float]
    encoding: Encoding
    intercept: float
    linear_predictor: np.ndarray
    log_likelihood: float
    firth: bool
    baseline: pd.Series | None


@dataclass(frozen=True)
class _Fit:
    coef: np.ndarray
    covariance: np.ndarray
    intercept: float
    log_likelihood: float
    firth: bool
    baseline: pd.Series | None


def fit_regression(
    X: pd.DataFrame,
    y: Any,
    *,
    categorical: Collection[str] = (),
    reference: Mapping[str, Any] | None = None,
) -> Regression:
    """Fit all of X's columns at once: logistic for two classes, Cox (Efron's ties) for survival.

    Text columns and those in `categorical` get a term for each level but the reference, which
    `reference={column: level}` can set. Where predictors separate the outcomes perfectly, Firth's
    penalty keeps the estimates finite, and `pvalues` come from likelihood ratios. The table's
    tests and intervals are always Wald's.
    """
    X = pd.DataFrame(X)
    outcome = check_outcome(X, y)
    encoding = learn_encoding(X, categorical, reference)
    columns, terms = _design(X, encoding)
    fit = _fit(columns, outcome)
    variables = np.array([variable for variable, _, _ in terms], dtype=object)
    pvalues = {
        name: _variable_pvalue(fit, variables == name, columns, outcome) for name in encoding
    }

    se = np.sqrt(np.diag(fit.covariance))
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp([fit.coef, fit.coef - Z95 * se, fit.coef + Z95 * se])
    names = ("variable", "level", "reference")
    note = "Firth's penalty" if fit.firth else ""
    table = pd.DataFrame(
        {name: [term[at] for term in terms] for at, name in enumerate(names)}
        | {"coef": fit.coef, "se": se, "ratio": ratio, "low": low, "high": high}
        | {"pvalue": chdtrc(1, (fit.coef / se) ** 2)}
        | {"n": len(outcome), "events": int(events_of(outcome).sum())}
        | {"note": np.where(np.isnan(fit.coef), "constant or collinear", note)}
    )
    linear_predictor = columns @ np.nan_to_num(fit.coef) + fit.intercept
    return Regression(
        table,
        pvalues,
        encoding,
        fit.intercept,
        linear_predictor,
        fit.log_likelihood,
        fit.firth,
        fit.baseline,
    )


def multivariable_table(
    X: pd.DataFrame,
    y: Any,
    *,
    categorical: Collection[str] = (),
    reference: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Adjusted odds or hazard ratios (`Regression.table`), from one model of all the columns.

    Patients with a missing value are left out, and the column `missing` counts them.
    """
    X = pd.DataFrame(X)
    outcome = check_outcome(X, y)
    complete = X.notna().all(axis=1).to_numpy()
    fitted = fit_regression(
        X[complete], outcome[complete], categorical=categorical, reference=reference
    )
    return fitted.table.assign(missing=int((~complete).sum()))


def univariable_table(
    X: pd.DataFrame,
    y: Any,
    *,
    categorical: Collection[str] = (),
    reference: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Unadjusted odds or hazard ratios: `multivariable_table` for each column on its own."""
    X = pd.DataFrame(X)
    tables = [
        multivariable_table(X[[name]], y, categorical=categorical, reference=reference)
        for name in X.columns
    ]
    return pd.concat(tables, ignore_index=True)


def univariable_pvalues(X: pd.DataFrame, y: np.ndarray, encoding: Encoding) -> dict[str, float]:
    """Each encoded variable's p-value in a model of its own, as in `Regression.pvalues`."""
    pvalues = {}
    for name, levels in encoding.items():
        columns = _design(X, {name: levels})[0]
        pvalues[name] = _variable_pvalue(
            _fit(columns, y), np.ones(columns.shape[1], bool), columns, y
        )
    return pvalues


def events_of(outcome: np.ndarray) -> np.ndarray:
    """Who had the event, or is in the positive class."""
    return event_and_time(outcome)[0] if is_survival(outcome) else positives(outcome)


def interaction_pvalue(y: np.ndarray, first: pd.Series, second: pd.Series) -> float:
    """The likelihood-ratio test of whether two categorical variables' effects fail to add up."""
    one, other = (pd.get_dummies(part, drop_first=True).to_numpy(float) for part in (first, second))
    products = (one[:, :, None] * other[:, None, :]).reshape(len(y), -1)
    columns = np.hstack([one, other, products])
    tested = np.arange(columns.shape[1]) >= one.shape[1] + other.shape[1]
    return _likelihood_ratio_pvalue(_fit(columns, y), tested, columns, y)


def _design(X: pd.DataFrame, encoding: Encoding) -> tuple[np.ndarray, list[tuple[str, str, str]]]:
    columns, terms = [], []
    for name, levels in encoding.items():
        if levels is None:
            values = X[name].to_numpy(float, na_value=np.nan)
            missing = ~np.isfinite(values)
            columns.append(values)
            terms.append((name, "", ""))
        else:
            codes = level_codes(X[name], levels)
            missing = codes < 0
            for code in range(len(levels))[len(levels) > 1 :]:
                columns.append(codes == code)
                terms.append((name, levels[code], levels[0]))
        if missing.any():
            raise InputError(
                f"Patients {name_some(np.array(patient_ids(X))[missing])}: '{name}' is missing "
                "(NaN) or infinite. Fill it in, or impute it with a Clinical step."
            )
    if len(columns) > _MOST_TERMS:
        raise InputError(
            f"A regression on {len(columns)} terms is too large (at most {_MOST_TERMS}). "
            "Select features first, or condense them into a Signature."
        )
    return np.array(columns, dtype=float).reshape(len(columns), len(X)).T, terms


def _fit(columns: np.ndarray, outcome: np.ndarray) -> _Fit:
    event, cox = events_of(outcome), is_survival(outcome)
    if not event.any() or (event.all() and not cox):
        raise InputError(
            f"A regression needs {'an event' if cox else 'more than one class'}, but "
            f"{event.sum()} of the {len(event)} patients {'have one' if cox else 'are positive'}."
        )
    time = event_and_time(outcome)[1] if cox else np.zeros(len(event))
    kept = _independent(columns[time >= time[event].min()])  # the rest are in no risk set
    mean, spread = columns[:, kept].mean(axis=0), columns[:, kept].std(axis=0)
    standard = (columns[:, kept] - mean) / spread
    if cox:
        partial = CoxLikelihood(standard, event, time)
        best = maximise(partial)
        baseline = pd.Series(partial.cumulative_hazard(best.beta), index=partial.times)
    else:
        best = maximise(LogisticLikelihood(np.column_stack([standard, np.ones(len(event))]), event))
        baseline = None
    size, count = columns.shape[1], len(kept)
    coef, covariance = np.full(size, np.nan), np.full((size, size), np.nan)
    coef[kept] = best.beta[:count] / spread
    covariance[np.ix_(kept, kept)] = best.covariance[:count, :count] / np.outer(spread, spread)
    intercept = float(best.beta[count:].sum() - mean @ coef[kept])
    return _Fit(coef, covariance, intercept, float(best.log_likelihood), best.firth, baseline)


def _independent(columns: np.ndarray) -> list[int]:
    """The columns that neither a constant nor the columns before them explain."""
    shifted = columns - columns[0]
    kept: list[int] = []
    basis = np.empty((len(columns), 0))
    for index, column in enumerate((shifted - shifted.mean(axis=0)).T):
        rest = column - basis @ (column @ basis)
        if (length := np.linalg.norm(rest)) > _COLLINEAR * np.linalg.norm(column):
            kept.append(index)
            basis = np.column_stack([basis, rest / length])
    return kept


def _variable_pvalue(fit: _Fit, tested: np.ndarray, columns: np.ndarray, y: np.ndarray) -> float:
    if fit.firth:  # Wald's test loses its power under separation
        return _likelihood_ratio_pvalue(fit, tested, columns, y)
    tested = tested & ~np.isnan(fit.coef)
    wald = fit.coef[tested] @ np.linalg.solve(fit.covariance[tested][:, tested], fit.coef[tested])
    return float(chdtrc(tested.sum(), wald)) if tested.any() else np.nan


def _likelihood_ratio_pvalue(
    fit: _Fit, tested: np.ndarray, columns: np.ndarray, y: np.ndarray
) -> float:
    fitted = ~np.isnan(fit.coef)
    if not (df := (tested & fitted).sum()):
        return np.nan
    without = _fit(columns[:, fitted & ~tested], y)
    return float(chdtrc(df, max(0, 2 * (fit.log_likelihood - without.log_likelihood))))
