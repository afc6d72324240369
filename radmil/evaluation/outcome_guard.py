"""Keeping the outcome out of the predictors, though the cohort table holds it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.errors import InputError
from radmil.core.outcomes import event_and_time, is_survival, outcome_kind
from radmil.core.patients import groups_of, name_some
from radmil.evaluation.extraction import entry_steps
from radmil.evaluation.record import describe
from radmil.extractors.base import Extractor

_FEWEST_FOR_A_RECODING = 16  # among fewer patients, a real predictor may match by chance


def hidden_columns(
    models: Mapping[str, Any], X: pd.DataFrame, outcomes: list[str], groups: Any
) -> list[str]:
    """The outcome's columns, which no model may see, and the groups' unless one asks for it."""
    asked_for = set()
    for name, model in models.items():
        for step in entry_steps(model):
            named = columns_named_by(step, X)
            if leaked := [column for column in outcomes if column in named]:
                raise InputError(
                    f"The model '{name}' uses the column '{leaked[0]}' as a predictor, but that "
                    "column holds the outcome. Take it out of the model."
                )
            if outcomes and not named and not isinstance(step, Extractor):
                warnings.warn(
                    f"X holds the outcome ({name_some(outcomes)}), so the model '{name}' is "
                    "given the other columns only.",
                    stacklevel=3,
                )
            asked_for |= named
    members = groups_of(X)
    of_groups = [] if members is None else _columns_equal_to(X, members)
    of_groups += [groups] if isinstance(groups, str) and groups in X.columns else []
    return [*outcomes, *(column for column in of_groups if column not in asked_for)]


def outcome_columns(X: Any, y: Any) -> list[str]:
    """The columns of X that hold the outcome: those equal to y, also in another coding."""
    if not isinstance(X, pd.DataFrame):
        return []
    if is_survival(y):
        event, time = event_and_time(y)
        times = _columns_equal_to(X, time)
        events = [] if event.all() else _columns_equal_to(X, event, any_coding=True)
        return [*events, *times]
    name: Any = getattr(y, "name", None)
    # Arithmetic keeps a Series' name, so the name alone proves nothing.
    named = [name] if name in X.columns and _decides(X[name], np.asarray(y)) else []
    values = np.asarray(y).ravel()
    copies = _columns_equal_to(X, values)
    if len(X) >= _FEWEST_FOR_A_RECODING and outcome_kind(values) == "classes":
        copies += _columns_equal_to(X, values, any_coding=True)
    return list(dict.fromkeys([*named, *copies]))


def _decides(column: pd.Series, y: np.ndarray) -> bool:
    """Whether y is the column with its categories merged or renamed, cut, or rescaled."""
    pairs = pd.DataFrame({"cell": column.to_numpy(), "y": y}).dropna().drop_duplicates()
    if pairs["cell"].duplicated().any():
        return False
    if not pd.api.types.is_numeric_dtype(column) or len(pairs) <= len(y) / 4:
        return True
    ordered = pairs.sort_values("cell")["y"]
    if outcome_kind(y) == "classes":
        ordered = pd.Series(pd.factorize(ordered)[0])
    return ordered.is_monotonic_increasing or ordered.is_monotonic_decreasing


def _columns_equal_to(X: pd.DataFrame, values: np.ndarray, any_coding: bool = False) -> list[str]:
    if any_coding:  # an event may be written 0/1, 1/2 or no/yes
        first = X.iloc[:20].astype(str).to_numpy()
        likely = ((first == first[0]) == (values[:20] == values[0])[:, None]).all(axis=0)
        likely &= [np.isscalar(cell) for cell in X.iloc[0]]
        codes = pd.factorize(values)[0]
        return [c for c in X.columns[likely] if np.array_equal(pd.factorize(X[c])[0], codes)]
    first_row = X.iloc[:1].to_numpy(object, na_value=None)[0]
    likely = [np.isscalar(cell) and cell == values[:1].tolist()[0] for cell in first_row]
    return [c for c in X.columns[likely] if X[c].notna().all() and X[c].tolist() == values.tolist()]


def columns_named_by(step: Any, X: pd.DataFrame) -> set[str]:
    pending, words = (
        [None if isinstance(step, str) else describe(step.get_params(deep=False))],
        set(),
    )
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str):
            words.add(value)
    return words.intersection(X.columns)
