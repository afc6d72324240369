"""Comparing models on the same held-out patients."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from joblib import Parallel, parallel_config

from radmil.core.patients import groups_of
from radmil.core.progress import show_progress
from radmil.core.script_classes import script_classes_kept
from radmil.core.workers import delayed, naming_unsendable
from radmil.evaluation.duplicates import require_own_scans
from radmil.evaluation.extraction import extract_all, with_extractors, with_stand_ins
from radmil.evaluation.fitting import Trainer
from radmil.evaluation.gather import REFIT, gather
from radmil.evaluation.plan import named_models, plan_validation
from radmil.evaluation.record import run_record
from radmil.evaluation.result import Cohort, Evaluation
from radmil.evaluation.scoring import (
    curve_times,
)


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
    allow_duplicates: bool = False,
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
    allow_duplicates : bool
        Go on although two patients have the same files, which leaks if a split parts them.
    """
    templates = named_models(models, random_state)
    plan = plan_validation(
        templates, X, y, cv, repeats, holdout, groups, external, positive, random_state
    )
    task, cohorts, inputs, folds = plan.task, plan.cohorts, dict(plan.inputs), plan.folds
    if not allow_duplicates:
        require_own_scans(templates, inputs)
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
    with script_classes_kept(), naming_unsendable():
        work = Parallel(n_jobs, return_as="generator")(jobs.values())
        fits = dict(zip(jobs, show_progress(work, "Training", len(jobs)), strict=True))

    refitted = {}
    for name in templates:
        refitted[name] = with_extractors(fits[name, REFIT].model)
        threshold = fits[name, REFIT].threshold
        refitted[name].decision_rule_ = {**asdict(task), "threshold": threshold}
    group_names = groups_of(plan.whole.X)
    record = run_record(
        templates,
        outcome={**asdict(task), "columns": plan.outcome_columns},
        validation={
            "folds": max((fold.number + 1 for fold in folds), default=0),
            "repeats": max((fold.repeat + 1 for fold in folds), default=0),
            "splitter": None if isinstance(cv, int | None) else type(cv).__name__,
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
