"""The table of patient characteristics, with a fitting test for each variable."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from radmil.core.outcomes import check_outcome
from radmil.stats.categories import MISSING, as_categories, as_groups, is_number

_MOST_CODED_LEVELS = 5
_MOST_FOR_SHAPIRO = 5000
_DRAWN_TABLES = 20_000
_NO_TEST = ("", np.nan)


def cohort_table(
    X: pd.DataFrame, by: Any = None, *, categorical: Collection[str] = ()
) -> pd.DataFrame:
    """Describe each of X's columns in all patients, and in and across the groups of `by`.

    `by` is a column's name or a value for each patient. A measurement that looks normal in every
    group gets mean ± SD and Welch's t-test (or ANOVA); any other gets median [quartiles] and the
    Mann–Whitney (or Kruskal–Wallis) test. Text, whole numbers with up to five values, and columns
    in `categorical` get n (%) and the chi-square test, or Fisher's where a cell expects under 5.
    """
    if isinstance(by, str):
        X, by = X.drop(columns=by), X[by]
    members = {}
    if by is not None:
        groups = as_groups(by if isinstance(by, pd.Series) else pd.Series(by, index=X.index))
        check_outcome(X, groups)
        members = {level: (groups == level).to_numpy() for level in groups.cat.categories}
    shown = [np.ones(len(X), dtype=bool), *members.values()]
    rows = []
    for name, values in X.items():
        coded = name in categorical or not is_number(values) or _is_code(values)
        values = as_categories(values) if coded else values.astype(float)
        parts = [values[inside].dropna() for inside in shown]
        lines, test = _categories(parts) if coded else _measurement(parts)
        if values.isna().any():
            lines[MISSING] = [str(values[inside].isna().sum()) for inside in shown]
        for place, (level, cells) in enumerate(lines.items()):
            rows.append([name, level, *cells, *(_NO_TEST if place else test)])
    headings = [f"{g} (n = {s.sum()})" for g, s in zip(["All", *members], shown, strict=True)]
    table = pd.DataFrame(rows, columns=["variable", "level", *headings, "test", "pvalue"])
    return table if members else table.drop(columns=["test", "pvalue"])


def _is_code(values: pd.Series) -> bool:
    return values.nunique() <= _MOST_CODED_LEVELS and not (values.dropna() % 1).any()


def _measurement(parts: list[pd.Series]) -> tuple[dict[str, list[str]], tuple[str, float]]:
    groups = [part.to_numpy() for part in parts[1:] if len(part)]
    normal = all(_looks_normal(group) for group in groups or [parts[0].to_numpy()])
    if normal:
        lines = {"mean ± SD": [_digits("{} ± {}", [part.mean(), part.std()]) for part in parts]}
    else:
        quartiles = [list(part.quantile([0.5, 0.25, 0.75])) for part in parts]
        lines = {"median [IQR]": [_digits("{} [{}, {}]", three) for three in quartiles]}
    if len(groups) < 2 or parts[0].nunique() < 2:
        return lines, _NO_TEST
    if normal and len(groups) == 2:
        return lines, ("Welch's t", stats.ttest_ind(*groups, equal_var=False).pvalue)
    if normal:
        return lines, ("ANOVA", stats.f_oneway(*groups).pvalue)
    if len(groups) == 2:
        return lines, ("Mann–Whitney", stats.mannwhitneyu(*groups).pvalue)
    return lines, ("Kruskal–Wallis", stats.kruskal(*groups).pvalue)


def _looks_normal(values: np.ndarray) -> bool:
    if len(values) < 3 or not np.ptp(values):
        return False
    test = stats.shapiro if len(values) <= _MOST_FOR_SHAPIRO else stats.normaltest
    return bool(test(values).pvalue > 0.05)


def _digits(pattern: str, values: list[float]) -> str:
    """The values with the decimals that give the largest of them three digits."""
    if np.isnan(values).all():
        return ""
    largest = np.nanmax(np.abs(values))
    decimals = max(0, 2 - int(np.floor(np.log10(largest)))) if 0 < largest < np.inf else 0
    return pattern.format(*(f"{value:.{decimals}f}" for value in values))


def _categories(parts: list[pd.Series]) -> tuple[dict[str, list[str]], tuple[str, float]]:
    counts = np.array([part.value_counts(sort=False) for part in parts]).T
    totals = counts.sum(axis=0)
    lines = {
        level: [f"{n} ({n / of:.1%})" if of else "" for n, of in zip(row, totals, strict=True)]
        for level, row in zip(parts[0].cat.categories, counts, strict=True)
    }
    table = counts[:, 1:][:, totals[1:] > 0]
    if min(table.shape) < 2:
        return lines, _NO_TEST
    chi_square = stats.chi2_contingency(table)
    if chi_square.expected_freq.min() >= 5:
        return lines, ("Chi-square", chi_square.pvalue)
    if table.shape == (2, 2):
        return lines, ("Fisher's exact", stats.fisher_exact(table).pvalue)
    chance = stats.random_table(table.sum(axis=1), table.sum(axis=0), seed=0)
    as_rare = chance.logpmf(chance.rvs(_DRAWN_TABLES)) <= chance.logpmf(table) + 1e-9
    return lines, ("Fisher's (Monte Carlo)", (as_rare.sum() + 1) / (_DRAWN_TABLES + 1))
