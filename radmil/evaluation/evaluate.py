"""Comparing models on the same held-out patients."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from joblib import Parallel, parallel_config
from sklearn.base import clone, is_classifier

from radmil.core.errors import InputError
from radmil.core.patients import groups_of
from radmil.core.progress import show_progress
from radmil.core.workers import delayed, script_classes_kept
from radmil.evaluation.cohorts import as_cohort, external_cohorts
from radmil.evaluation.extraction import extract_all, with_extractors, with_stand_ins
from radmil.evaluation.fitting import Trainer
from radmil.evaluation.folds import make_folds, split_holdout
from radmil.evaluation.gather import REFIT, gather
from radmil.evaluation.outcome_guard import hidden_columns, outcome_columns
from radmil.evaluation.record import run_record
from radmil.evaluation.result import Cohort, Evaluation
from radmil.evaluation.scoring import (
    Task,
    classification_task,
    curve_times,
    final_step,
    kind_to_predict,
)
from radmil.pipeline import make_pipeline

_DEFAULT_FOLDS = 5


def evaluate(
    models: Any,
    X: Any,
    y: Any,
    cv: Any = None,
    repeats: int = 1,
    holdout: float | None = None,
    groups: Any = None,
    external: Mapping[str, tuple[Any, Any]] | None = None,
    *,
    positive: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    checkpoints: str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Validate models on the same splits, then refit each on the whole training cohort.

    Parameters
    ----------
    models : estimator, or dict of them by name
        They are copied, never changed. A plugin's name will do.
    X : DataFrame
        The cohort table. An array of features or a list of bags works too.
    y : labels, numbers or `radmil.survival(...)`
    cv : int, splitter or (train, test) positions, optional
        Stratified folds of the training cohort; 0 for none. By default 5, or none with `holdout`.
    repeats : int
        How many times the folds are drawn.
    holdout : float, optional
        The share of patients set aside before anything else, such as 0.3.
    groups : column name or array, optional
        Sites, or patients where rows are lesions. No split, outer or inner, divides a group.
    external : dict of (X, y) by name, optional
        Cohorts that only the refitted models see.
    positive : label, optional
        The class to detect, of two. By default 1, True or the last in the alphabet, unless that
        reads like "control" or "low".
    n_jobs : int, optional
        How many patients, then folds, are worked on at once, as in joblib.
    random_state : int
        Seeds the splits, and every step that has no seed of its own.
    checkpoints : folder, optional
        Keeps each finished fold, so that the same call resumes after an interruption.
    """
    templates = _named_models(models, random_state)
    whole = as_cohort(X, y, groups)
    task = _task_of(templates, whole.y, positive)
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
    with parallel_config(**({} if n_jobs is None else {"n_jobs": n_jobs})):
        extracted = extract_all(templates, inputs)
    training = Cohort(inputs.pop("training"), cohorts["training"].y)
    times = curve_times((cohort.y for cohort in cohorts.values()), task)
    jobs = {}
    for name, template in templates.items():
        trainer = Trainer(name, with_stand_ins(template, extracted), task, times)
        jobs[name, REFIT] = delayed(trainer.fit)(training, inputs)
        for place, file in enumerate(trainer.checkpoints(checkpoints, template, training, folds)):
            jobs[name, place] = delayed(trainer.fit_fold)(training, folds[place], file)
    with script_classes_kept():
        work = Parallel(n_jobs, return_as="generator")(jobs.values())
        fits = dict(zip(jobs, show_progress(work, "Training", len(jobs)), strict=True))

    refitted = {}
    for name in templates:
        refitted[name] = with_extractors(fits[name, REFIT].model)
        threshold = fits[name, REFIT].threshold
        refitted[name].decision_rule_ = {**asdict(task), "threshold": threshold}
    group_names = groups_of(whole.X)
    record = run_record(
        templates,
        outcome={**asdict(task), "columns": outcomes},
        validation={
            "folds": max((fold.number + 1 for fold in folds), default=0),
            "repeats": max((fold.repeat + 1 for fold in folds), default=0),
            "splitter": None if isinstance(cv, int) else type(cv).__name__,
            "holdout": holdout,
            "groups": None if group_names is None else len(set(group_names)),
            "external": list(external or {}),
            "random_state": random_state,
        },
        patients={name: len(cohort.y) for name, cohort in cohorts.items()},
        extraction_errors={
            patient: reason
            for stand_in in extracted.values()
            for patient, reason in stand_in.extractor.errors_.items()
        },
    )
    return gather(fits, refitted, cohorts, folds, task, record, times)


def _named_models(models: Any, seed: int) -> dict[str, Any]:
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


def _task_of(models: Mapping[str, Any], y: np.ndarray, positive: Any) -> Task:
    kind = kind_to_predict(models, y)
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
