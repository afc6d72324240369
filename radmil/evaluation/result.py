"""What `radmil.evaluate` returns."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from radmil.core.outcomes import OutcomeKind
from radmil.evaluation.metrics import held_out_metrics
from radmil.evaluation.scoring import decision_rule


@dataclass(frozen=True)
class Cohort:
    """Patients and their outcomes. X is indexed by patient ID, and by group where there is one."""

    X: pd.DataFrame
    y: np.ndarray


@dataclass(repr=False, eq=False)
class Evaluation:
    """Every held-out prediction of some models, and the models refitted on the training cohort.

    Attributes
    ----------
    predictions : DataFrame
        A row for each held-out prediction: `model`; `cohort` ("cv", "holdout" or an external
        cohort's name); `repeat` and `fold` (from 0, and 0 outside "cv"); `patient`; `group`;
        `outcome` (`event` and `time` for survival); `score` (the positive class's probability,
        the risk, or the number); `threshold`, from that fold's training patients; and `predicted`
        (a class, "high" or "low" risk, or the number). With more than two classes, each has a
        column `score_{class}`, `score` is the highest of them, and there is no threshold.
    training_predictions : DataFrame
        The same columns, for the refitted models on their own training patients (the cohort
        "training"). These flatter a model.
    models : dict
        Each model, refitted on the training cohort. Its `decision_rule_` holds the threshold.
    cohorts : dict of Cohort
        "training" (which "cv" splits), "holdout" if there is one, then the external cohorts.
    kind : "classes", "survival" or "numbers"
    classes : list
        The labels, sorted; empty for other outcomes.
    positive : label or None
        The class whose probability `score` is, when there are two.
    selected : DataFrame
        `model`, `repeat`, `fold`, `feature`: what selection kept in each fold.
    record : dict
        Settings, models and versions, fit for JSON.
    survival_curves : DataFrame or None
        For survival, each row of `predictions` as a curve: the chance of being event-free at the
        times that name the columns. NaN for a model that gives no curves.
    """

    predictions: pd.DataFrame
    training_predictions: pd.DataFrame
    models: dict[str, Any]
    cohorts: dict[str, Cohort]
    kind: OutcomeKind
    classes: list[Any]
    positive: Any
    selected: pd.DataFrame
    record: dict[str, Any] = field(default_factory=dict)
    survival_curves: pd.DataFrame | None = None

    @property
    def thresholds(self) -> dict[str, float | None]:
        """Each refitted model's cut-off: Youden's for two classes, the median for risks."""
        return {name: decision_rule(model)[1] for name, model in self.models.items()}

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each model and held-out cohort, with 95% intervals."""
        parts = self.predictions.groupby(["model", "cohort"], sort=False)
        rows = {
            key: held_out_metrics(part, self.kind, self.classes, self.positive)
            for key, part in parts
        }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["model", "cohort"])

    @property
    def summary(self) -> pd.DataFrame:
        """A row a model: `auc`, `auc_low`, `auc_high`, … (or `c_index`, or `r2`, `mae`, `rmse`).

        These are for the first held-out cohort: cross-validation, or else the hold-out split.
        Other cohorts' columns begin with their names, as in `centre2_auc`.
        """
        first, *others = self.predictions["cohort"].unique()
        tables = [self.metrics.xs(first, level="cohort")]
        tables += [self.metrics.xs(name, level="cohort").add_prefix(f"{name}_") for name in others]
        return pd.concat(tables, axis=1)

    def write_report(self, path: str | os.PathLike[str], **options: Any) -> Any:
        """Write the HTML report. The options are those of `radmil.report.write_report`."""
        from radmil.report import write_report

        return write_report(self, path, **options)

    def __repr__(self) -> str:
        positive = "" if self.positive is None else f" (positive class: {self.positive!r})"
        return f"Evaluation on held-out patients{positive}\n{self.summary.round(3)}"
