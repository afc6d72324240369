"""All that a validation settles before any work: the task, the cohorts and the splits."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from radmil.core.errors import InputError
from radmil.evaluation.cohorts import as_cohort, external_cohorts
from radmil.evaluation.folds import Fold, make_folds, split_holdout
from radmil.evaluation.outcome_guard import columns_named_by, hidden_columns, outcome_columns
from radmil.evaluation.result import Cohort
from radmil.evaluation.scoring import Task, classification_task, final_step, kind_to_predict
from radmil.extractors.clinical import Clinical
from radmil.extractors.radiomics import Radiomics
from radmil.heads.nomogram import Nomogram
from radmil.pipeline import make_pipeline

_DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Plan:
    """`inputs` are the cohorts' tables without the columns that no model may see."""

    task: Task
    whole: Cohort
    cohorts: dict[str, Cohort]
    inputs: dict[str, pd.DataFrame]
    folds: list[Fold]
    outcome_columns: list[str]


def plan_validation(
    templates: Mapping[str, Any],
    X: Any,
    y: Any,
    cv: Any,
    repeats: int,
    holdout: float | None,
    groups: Any,
    external: Mapping[str, Any] | None,
    positive: Any,
    random_state: int,
) -> Plan:
    """The arguments are `evaluate`'s. The templates' nomograms are told the positive class."""
    whole = as_cohort(X, y, groups)
    task = _task_of(templates, whole.y, positive)
    for name, model in templates.items():
        for step in (model, *model.get_params().values()):
            if isinstance(step, Pipeline):
                _refuse_chained_extractors(name, step, whole.X)
            elif isinstance(step, Nomogram) and step.positive is None and positive is not None:
                step.set_params(positive=task.positive)
    cohorts = {"training": whole}
    if holdout is not None:
        cohorts["training"], cohorts["holdout"] = split_holdout(whole, holdout, task, random_state)
    cohorts |= external_cohorts(external, groups, whole, task)
    if cv is None:
        cv = _DEFAULT_FOLDS if holdout is None or repeats != 1 else 0
    no_folds = isinstance(cv, int) and cv == 0
    if no_folds and len(cohorts) == 1:
        raise InputError("With cv=0, give holdout= or external=, or no patient is held out.")
    folds = [] if no_folds else make_folds(cohorts["training"], cv, repeats, task, random_state)

    outcomes = outcome_columns(X, y)
    hidden = hidden_columns(templates, whole.X, outcomes, groups)
    seen = whole.X.columns.drop(hidden)
    inputs = {
        name: cohort.X[seen.intersection(cohort.X.columns, sort=False)]
        for name, cohort in cohorts.items()
    }
    return Plan(task, whole, cohorts, inputs, folds, outcomes)


def named_models(models: Any, seed: int) -> dict[str, Any]:
    """Seeded copies of the models, by name."""
    if isinstance(models, list | tuple):
        raise InputError("Name the models in a dict, or chain steps with radmil.make_pipeline.")
    given = models if isinstance(models, Mapping) else {"model": models}
    if not given:
        raise InputError("There are no models to evaluate.")
    named = {}
    for name, model in given.items():
        steps = model if isinstance(model, list) else [model]
        copy = clone(model if hasattr(model, "get_params") else make_pipeline(*steps))
        unseeded = [
            key
            for key, value in copy.get_params().items()
            if key.split("__")[-1] == "random_state" and value is None
        ]
        named[str(name)] = copy.set_params(**dict.fromkeys(unseeded, seed))
    return named


def _refuse_chained_extractors(name: str, pipeline: Pipeline, X: pd.DataFrame) -> None:
    for (_, first), (_, second) in itertools.pairwise(pipeline.steps):
        is_chain = isinstance(first, Radiomics) and isinstance(second, Radiomics | Clinical)
        if is_chain and columns_named_by(second, X):
            raise InputError(
                f"In the model '{name}', {type(second).__name__} follows Radiomics, so it gets the "
                "features and not the cohort. Put both in an inner list, which joins columns."
            )


def _task_of(models: Mapping[str, Any], y: np.ndarray, positive: Any) -> Task:
    kind = kind_to_predict(models, y)
    for name, model in models.items() if kind != "survival" else ():
        if hasattr(final_step(model), "predict_survival_function") and not is_classifier(model):
            raise InputError(
                f"The outcome is {kind}, but the model '{name}' predicts survival. End it with "
                "another head, or give a survival outcome, with an event and a time."
            )
    if kind == "classes":
        return classification_task(y, positive)
    classifiers = [name for name, model in models.items() if is_classifier(model)]
    if kind == "survival":
        classifiers = [
            n for n in classifiers if not hasattr(final_step(models[n]), "takes_survival")
        ]
    if classifiers:
        head = "'cox' or 'mil_survival'" if kind == "survival" else "a regressor"
        raise InputError(
            f"The outcome is {kind}, but the model '{classifiers[0]}' predicts classes. "
            f"End it with {head}."
        )
    if positive is not None:
        raise InputError(f"positive= needs two classes, but the outcome is {kind}.")
    return Task(kind, [])
