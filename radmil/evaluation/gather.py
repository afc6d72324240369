"""Putting the fits' scores together into the tables of an `Evaluation`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from radmil.evaluation.fitting import Fit
from radmil.evaluation.folds import Fold, take
from radmil.evaluation.result import Cohort, Evaluation
from radmil.evaluation.scoring import Task, prediction_table

REFIT = -1
"""Stands where a fold's position would, for the fit on the whole training cohort."""


def gather(
    fits: Mapping[tuple[str, int], Fit],
    models: dict[str, Any],
    cohorts: dict[str, Cohort],
    folds: list[Fold],
    task: Task,
    record: dict[str, Any],
    times: np.ndarray | None,
) -> Evaluation:
    """`fits` are keyed by the model's name and the fold's position."""
    parts = [
        ("cv", fold.repeat, fold.number, take(cohorts["training"], fold.test), place)
        for place, fold in enumerate(folds)
    ]
    parts += [(label, 0, 0, cohort, REFIT) for label, cohort in cohorts.items()]
    tables, curves, selected = [], [], []
    for name in models:
        for label, repeat, number, cohort, place in parts:
            fit = fits[name, place]
            where = {"model": name, "cohort": label, "repeat": repeat, "fold": number}
            rows = prediction_table(cohort.X, cohort.y, fit.scores[label], fit.threshold, task)
            tables.append(pd.DataFrame(where, index=rows.index).join(rows))
            if label in fit.curves:
                curves.append(fit.curves[label])
            if label == "cv":
                selected += [(name, repeat, number, feature) for feature in fit.selected]
    table = pd.concat(tables, ignore_index=True)
    in_sample = table["cohort"] == "training"
    return Evaluation(
        predictions=table[~in_sample].reset_index(drop=True),
        training_predictions=table[in_sample].reset_index(drop=True),
        models=models,
        cohorts=cohorts,
        kind=task.kind,
        classes=task.classes,
        positive=task.positive,
        selected=pd.DataFrame(selected, columns=["model", "repeat", "fold", "feature"]),
        record=record,
        survival_curves=pd.DataFrame(np.vstack(curves), columns=times) if curves else None,
    )
