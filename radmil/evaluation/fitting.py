"""One fit of one model, and keeping it so that an interrupted run resumes."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, Pipeline

from radmil.core.atomic import atomic_path
from radmil.evaluation.folds import Fold, take
from radmil.evaluation.result import Cohort
from radmil.evaluation.scoring import Task, model_scores, training_threshold


@dataclass
class Fit:
    """Scores by cohort, the training patients' threshold, and the features that were selected."""

    scores: dict[str, np.ndarray]
    threshold: float | None
    selected: list[str]
    model: Any = None


def fit_and_score(
    name: str, model: Any, training: Cohort, tests: Mapping[str, pd.DataFrame], task: Task
) -> Fit:
    try:
        fitted = clone(model)
        fitted.fit(training.X, training.y)
        tables = {"training": training.X, **tests}
        scores = {cohort: model_scores(fitted, X, task) for cohort, X in tables.items()}
    except Exception as error:
        error.add_note(f"This happened in the model '{name}'.")
        raise
    threshold = training_threshold(training.y, scores["training"], task)
    return Fit(scores, threshold, selected_features(fitted), fitted)


def fit_fold(
    name: str, model: Any, cohort: Cohort, fold: Fold, task: Task, checkpoint: Path | None
) -> Fit:
    """Train on one fold and score its test patients, unless `checkpoint` holds the result."""
    if checkpoint is not None:
        with suppress(FileNotFoundError, json.JSONDecodeError):
            scores, threshold, selected = json.loads(checkpoint.read_text(encoding="utf-8"))
            return Fit({"cv": np.array(scores)}, threshold, selected)
    tests = {"cv": cohort.X.iloc[fold.test]}
    fit = fit_and_score(name, model, take(cohort, fold.train), tests, task)
    if checkpoint is not None:
        with atomic_path(checkpoint, private=True) as partial:
            kept = [fit.scores["cv"].tolist(), fit.threshold, fit.selected]
            partial.write_text(json.dumps(kept), encoding="utf-8")
    return Fit({"cv": fit.scores["cv"]}, fit.threshold, fit.selected)


def selected_features(fitted: Any) -> list[str]:
    """What the last selector of each branch kept; nothing where there is no selector."""
    if isinstance(fitted, Pipeline):
        return next(filter(None, (selected_features(s) for _, s in reversed(fitted.steps))), [])
    if isinstance(fitted, FeatureUnion):
        return [name for _, step in fitted.transformer_list for name in selected_features(step)]
    if hasattr(fitted, "get_support"):
        return [str(name) for name in fitted.get_feature_names_out()]
    inner = getattr(fitted, "best_estimator_", getattr(fitted, "estimator_", None))
    return [] if inner is None else selected_features(inner)
