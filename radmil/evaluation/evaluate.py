"""Comparing models on the same held-out patients."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config
from sklearn.base import clone, is_classifier, is_regressor

from radmil.core.errors import InputError
from radmil.core.fingerprint import fingerprint
from radmil.core.outcomes import outcome_kind
from radmil.core.patients import groups_of, name_some
from radmil.core.progress import show_progress
from radmil.core.version import __version__
from radmil.evaluation.cohorts import as_cohort, external_cohorts, outcome_columns
from radmil.evaluation.extraction import entry_steps, extract_all, with_extractors, with_stand_ins
from radmil.evaluation.fitting import Fit, fit_and_score, fit_fold
from radmil.evaluation.folds import Fold, make_folds, split_holdout, take
from radmil.evaluation.record import describe, run_record
from radmil.evaluation.result import Cohort, Evaluation
from radmil.evaluation.scoring import Task, classification_task, prediction_table
from radmil.extractors.base import Extractor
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
    hidden = _hidden_columns(templates, whole.X, outcomes, groups)
    seen = whole.X.columns.drop(hidden)
    inputs = {
        name: cohort.X[seen.intersection(cohort.X.columns, sort=False)]
        for name, cohort in cohorts.items()
    }
    with parallel_config(**({} if n_jobs is None else {"n_jobs": n_jobs})):
        extracted = extract_all(templates, inputs)
    training = Cohort(inputs.pop("training"), cohorts["training"].y)
    jobs = {}
    for name, template in templates.items():
        model = with_stand_ins(template, extracted)
        jobs[name, -1] = delayed(fit_and_score)(name, model, training, inputs, task)
        files = _checkpoint_files(checkpoints, template, training, folds, task)
        for number, (fold, file) in enumerate(zip(folds, files, strict=True)):
            jobs[name, number] = delayed(fit_fold)(name, model, training, fold, task, file)
    work = Parallel(n_jobs, return_as="generator")(jobs.values())
    fits = dict(zip(jobs, show_progress(work, "Training", len(jobs)), strict=True))

    refitted = {}
    for name, template in templates.items():
        refitted[name] = with_extractors(fits[name, -1].model, template)
        refitted[name].decision_rule_ = {**asdict(task), "threshold": fits[name, -1].threshold}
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
    return _gather(fits, refitted, cohorts, folds, task, record)


def _named_models(models: Any, seed: int) -> dict[str, Any]:
    given = models if isinstance(models, Mapping) else {"model": models}
    if not given:
        raise InputError("There are no models to evaluate.")
    named = {}
    for name, model in given.items():
        copy = clone(model) if hasattr(model, "get_params") else make_pipeline(model)
        unseeded = [
            key
            for key, value in copy.get_params().items()
            if key.split("__")[-1] == "random_state" and value is None
        ]
        named[str(name)] = copy.set_params(**dict.fromkeys(unseeded, seed))
    return named


def _task_of(models: Mapping[str, Any], y: np.ndarray, positive: Any) -> Task:
    kind = outcome_kind(y)
    if kind == "classes" and y.dtype.kind in "fiu" and all(map(is_regressor, models.values())):
        kind = "numbers"
    classifiers = [name for name, model in models.items() if is_classifier(model)]
    if kind == "numbers" and len(classifiers) == len(models) and (y % 1 == 0).all():
        kind = "classes"
    if kind == "classes":
        return classification_task(y, positive)
    if classifiers:
        head = "'cox' or 'mil_survival'" if kind == "survival" else "a regressor"
        raise InputError(
            f"The outcome is {kind}, but the model '{classifiers[0]}' predicts classes. "
            f"End it with {head}."
        )
    if positive is not None:
        raise InputError(f"positive= needs two classes, but the outcome is {kind}.")
    return Task(kind, [])


def _hidden_columns(
    models: Mapping[str, Any], X: pd.DataFrame, outcomes: list[str], groups: Any
) -> list[str]:
    """The outcome's columns, which no model may see, and the groups' unless one asks for it."""
    asked_for = set()
    for name, model in models.items():
        for step in entry_steps(model):
            named = _columns_named_by(step, X)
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
    unused_groups = isinstance(groups, str) and groups in X.columns and groups not in asked_for
    return [*outcomes, *([groups] if unused_groups else [])]


def _columns_named_by(step: Any, X: pd.DataFrame) -> set[str]:
    pending, words = [describe(step).get("params") if hasattr(step, "get_params") else None], set()
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list):
            pending += value
        elif isinstance(value, str):
            words.add(value)
    return words.intersection(X.columns)


def _checkpoint_files(
    folder: str | os.PathLike[str] | None,
    model: Any,
    cohort: Cohort,
    folds: list[Fold],
    task: Task,
) -> list[Path | None]:
    """A file for each fold, named after everything that decides its result."""
    if folder is None:
        return [None] * len(folds)
    numbers = cohort.X.select_dtypes("number")
    cells = cohort.X.drop(columns=numbers.columns).to_dict("list")
    table = [list(cohort.X.index), list(cohort.X.columns), numbers.to_numpy(float), cells]
    run = fingerprint([__version__, describe(model), model.get_params(), table, cohort.y, task])
    return [Path(folder) / f"{fingerprint([run, f.train, f.test])}.json" for f in folds]


def _gather(
    fits: Mapping[tuple[str, int], Fit],
    refitted: dict[str, Any],
    cohorts: dict[str, Cohort],
    folds: list[Fold],
    task: Task,
    record: dict[str, Any],
) -> Evaluation:
    tables, selected = [], []
    for name in refitted:
        parts = [
            ("cv", fold.repeat, fold.number, take(cohorts["training"], fold.test), fits[name, at])
            for at, fold in enumerate(folds)
        ]
        selected += [(name, r, f, feature) for _, r, f, _, fit in parts for feature in fit.selected]
        parts += [(label, 0, 0, cohort, fits[name, -1]) for label, cohort in cohorts.items()]
        for label, repeat, number, cohort, fit in parts:
            where = {"model": name, "cohort": label, "repeat": repeat, "fold": number}
            rows = prediction_table(cohort.X, cohort.y, fit.scores[label], fit.threshold, task)
            tables.append(pd.DataFrame(where, index=rows.index).join(rows))
    table = pd.concat(tables, ignore_index=True)
    in_sample = table["cohort"] == "training"
    return Evaluation(
        predictions=table[~in_sample].reset_index(drop=True),
        training_predictions=table[in_sample].reset_index(drop=True),
        models=refitted,
        cohorts=cohorts,
        kind=task.kind,
        classes=task.classes,
        positive=task.positive,
        selected=pd.DataFrame(selected, columns=["model", "repeat", "fold", "feature"]),
        record=record,
    )
