"""One fit of one model, and keeping it so that an interrupted run resumes."""

import gzip
import json
import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.pipeline import FeatureUnion, Pipeline

from radmil.core.atomic import atomic_path
from radmil.core.fingerprint import fingerprint
from radmil.core.version import __version__
from radmil.evaluation.folds import Fold, take
from radmil.evaluation.record import describe
from radmil.evaluation.result import Cohort
from radmil.evaluation.scoring import Task, model_scores, survival_curves, training_threshold


@dataclass
class Fit:
    """Scores and survival curves by cohort, the training threshold, and the selected features."""

    scores: dict[str, np.ndarray]
    curves: dict[str, np.ndarray]
    threshold: float | None
    selected: list[str]
    model: Any = None


@dataclass(frozen=True)
class Trainer:
    """Fits copies of one model. `times` are those of the survival curves, if there are any."""

    name: str
    model: Any
    task: Task
    times: np.ndarray | None

    def fit(self, training: Cohort, tests: Mapping[str, pd.DataFrame]) -> Fit:
        try:
            fitted = clone(self.model)
            fitted.fit(training.X, training.y)
            tables = {"training": training.X, **tests}
            scores = {name: model_scores(fitted, X, self.task) for name, X in tables.items()}
            curves = {}
            if self.times is not None:
                curves = {name: survival_curves(fitted, X, self.times) for name, X in tests.items()}
        except Exception as error:
            error.add_note(f"This happened in the model '{self.name}'.")
            raise
        threshold = training_threshold(training.y, scores["training"], self.task)
        return Fit(scores, curves, threshold, selected_features(fitted), fitted)

    def fit_fold(self, cohort: Cohort, fold: Fold, checkpoint: Path | None) -> Fit:
        """Train on one fold and score its test patients, unless `checkpoint` holds the result."""
        if checkpoint is not None:
            # gzip's checksum tells a damaged file from one with other scores.
            with suppress(OSError, EOFError, zlib.error, json.JSONDecodeError):
                scores, curves, threshold, selected = json.loads(
                    gzip.decompress(checkpoint.read_bytes())
                )
                curves = {name: np.array(rows) for name, rows in curves.items()}
                return Fit({"cv": np.array(scores)}, curves, threshold, selected)
        fit = self.fit(take(cohort, fold.train), {"cv": cohort.X.iloc[fold.test]})
        if checkpoint is not None:
            with atomic_path(checkpoint, private=True) as partial:
                kept = [fit.scores["cv"], fit.curves, fit.threshold, fit.selected]
                partial.write_bytes(
                    gzip.compress(json.dumps(kept, default=np.ndarray.tolist).encode(), 1)
                )
        return replace(fit, model=None)

    def checkpoints(
        self,
        folder: str | os.PathLike[str] | None,
        template: Any,
        cohort: Cohort,
        folds: list[Fold],
    ) -> list[Path | None]:
        """A file for each fold, named after everything that decides its result."""
        if folder is None:
            return [None] * len(folds)
        numbers = cohort.X.select_dtypes("number")
        cells = cohort.X.drop(columns=numbers.columns).to_dict("list")
        table = [list(cohort.X.index), list(cohort.X.columns), numbers.to_numpy(float), cells]
        model = [__version__, describe(template), template.get_params()]
        run = fingerprint([model, table, cohort.y, asdict(self.task), self.times])
        return [Path(folder) / f"{fingerprint([run, f.train, f.test])}.json.gz" for f in folds]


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
