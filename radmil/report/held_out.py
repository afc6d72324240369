"""One cohort's predictions, arranged for the statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from radmil import stats
from radmil.core.errors import InputError
from radmil.core.outcomes import survival
from radmil.core.patients import patient_ids
from radmil.stats.subgroups import performance

if TYPE_CHECKING:
    from radmil.evaluation.result import Evaluation

MEASURES = {"classes": "AUC", "survival": "C-index", "numbers": "R²"}
_TITLES = {"cv": "Cross-validation", "holdout": "Hold-out set", "training": "Training patients"}
_KEYS = ["repeat", "fold", "patient"]


def cohort_title(name: str) -> str:
    return _TITLES.get(name, f"External cohort {name}")


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Each model's rows of `Evaluation.predictions` for one cohort, all in the same order."""

    result: "Evaluation"
    name: str
    rows: dict[str, pd.DataFrame]

    @classmethod
    def all_of(cls, result: "Evaluation", predictions: pd.DataFrame) -> list["HeldOut"]:
        cohorts = []
        for name, part in predictions.groupby("cohort", sort=False):
            rows = {m: p.sort_values(_KEYS) for m, p in part.groupby("model", sort=False)}
            first, *others = (p[_KEYS].to_numpy() for p in rows.values())
            if not all(np.array_equal(first, other) for other in others):
                raise InputError(f"In the cohort '{name}', the models scored different patients.")
            cohorts.append(cls(result, name, rows))
        return cohorts

    @property
    def title(self) -> str:
        return cohort_title(self.name)

    @property
    def common(self) -> pd.DataFrame:
        """Some model's rows, for the columns that all share."""
        return next(iter(self.rows.values()))

    @cached_property
    def first(self) -> "HeldOut":
        """Each patient's first prediction, for analyses that take one row a patient."""
        once = ~self.common["patient"].duplicated().to_numpy()
        if once.all():
            return self
        return HeldOut(self.result, self.name, {m: part[once] for m, part in self.rows.items()})

    @property
    def first_note(self) -> str:
        return "" if self.first is self else " Each patient counts once, from the first repeat."

    @property
    def patients(self) -> int:
        return len(self.first.common)

    @cached_property
    def y(self) -> np.ndarray:
        """The outcome. For two classes, it is whether the patient is in the positive one."""
        if self.result.kind == "survival":
            return survival(self.common["event"].to_numpy(), self.common["time"].to_numpy())
        labels = np.asarray(self.common["outcome"].tolist())
        return labels if self.result.positive is None else labels == self.result.positive

    @cached_property
    def keys(self) -> dict[str, Any]:
        """The `patient`, `fold` and `repeat` arguments of the statistics."""
        units = stats.independent_units(self.common["patient"], self.common["group"])
        places = {key: self.common[key].to_numpy() for key in ("fold", "repeat")}
        return {"patient": pd.factorize(units)[0], **places}

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        """By model. Three or more classes have a column for each that occurs in this cohort."""
        columns: Any = "score"
        if len(self.result.classes) > 2:
            columns = [f"score_{label}" for label in self.result.classes if label in self.y]
        return {model: part[columns].to_numpy(float) for model, part in self.rows.items()}

    @cached_property
    def estimates(self) -> dict[str, stats.Estimate]:
        """Each model's AUC, C-index or R²."""
        if len(self.result.classes) > 2 and len(np.unique(self.y)) < 2:
            return dict.fromkeys(self.rows, stats.Estimate(np.nan, np.nan, np.nan))
        return {
            model: performance(self.result.kind, self.y, score, *self.keys.values())
            for model, score in self.scores.items()
        }

    @property
    def table(self) -> pd.DataFrame:
        """The whole cohort table from which these patients come."""
        return self.result.cohorts["training" if self.name == "cv" else self.name].X

    def columns(self, names: list[str]) -> pd.DataFrame:
        """Those of the named columns that this cohort has values for, with a row for each row."""
        known = [name for name in names if name in self.table and self.table[name].notna().any()]
        places = pd.Index(patient_ids(self.table)).get_indexer(self.common["patient"])
        return self.table[known].iloc[places].reset_index(drop=True)

    def caption(self, text: str) -> str:
        return f"{self.title}. {text}"


def interval_columns(name: str, found: Any) -> dict[str, Any]:
    """An estimate as the three columns that a `Table` shows as one."""
    return {name: found.value, f"{name} low": found.low, f"{name} high": found.high}
