"""Applying a fitted model to new patients, with the threshold that it brings."""

import warnings
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.patients import name_some, patient_ids, require_columns
from radmil.evaluation.cohorts import as_cohort, require_same_outcome
from radmil.evaluation.extraction import entry_steps
from radmil.evaluation.fitting import Fit
from radmil.evaluation.gather import REFIT, gather
from radmil.evaluation.outcome_guard import columns_named_by, outcome_columns
from radmil.evaluation.record import run_record
from radmil.evaluation.result import Evaluation
from radmil.evaluation.scoring import (
    curve_times,
    decision_rule,
    model_scores,
    prediction_table,
    survival_curves,
)
from radmil.extractors.clinical import Clinical


def predict(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """Each patient's `score`, `threshold` and `predicted` label, as in `Evaluation.predictions`."""
    task, threshold = decision_rule(model)
    scores = model_scores(model, _inputs_of(model, X), task)
    _tell_of_gaps(model, X)
    return prediction_table(X, None, scores, threshold, task).dropna(axis=1, how="all")


def validate(
    model: Any, X: pd.DataFrame, y: Any, name: str = "model", cohort_name: str = "validation"
) -> Evaluation:
    """How a fitted model does on patients who had no part in its training. Nothing is refitted."""
    task, threshold = decision_rule(model)
    cohort = as_cohort(X, y)
    require_same_outcome(cohort_name, cohort.y, task)
    inputs, times = _inputs_of(model, cohort.X), curve_times([cohort.y], task)
    curves = {} if times is None else {cohort_name: survival_curves(model, inputs, times)}
    fit = Fit({cohort_name: model_scores(model, inputs, task)}, curves, threshold, [])
    record = run_record(
        {name: model},
        outcome={**asdict(task), "columns": outcome_columns(X, y)},
        validation={"folds": 0, "repeats": 0, "holdout": None, "external": [cohort_name]},
        patients={cohort_name: len(X)},
    )
    return gather(
        {(name, REFIT): fit}, {name: model}, {cohort_name: cohort}, [], task, record, times
    )


def _tell_of_gaps(model: Any, X: pd.DataFrame) -> None:
    steps = [step for step in entry_steps(model) if isinstance(step, Clinical)]
    for name in sorted({name for step in steps for name in columns_named_by(step, X)}):
        if gaps := patient_ids(X[X[name].isna()]):
            message = f"Patients {name_some(gaps)}: '{name}' is empty, and is imputed."
            warnings.warn(message, stacklevel=3)


def _inputs_of(model: Any, X: pd.DataFrame) -> pd.DataFrame:
    """X, or just the training columns where the model was fitted on a plain table."""
    wanted = [getattr(step, "feature_names_in_", None) for step in entry_steps(model)]
    plain = [names for names in wanted if names is not None]
    if len(plain) < len(wanted):
        return X
    columns = list(dict.fromkeys(np.concatenate(plain)))
    require_columns(X, columns, "The model")
    return X[columns]
