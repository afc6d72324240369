"""A logistic or Cox model of screened predictors, which can be read off a chart as points."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, is_survival
from radmil.core.patients import name_some, patient_ids, require_columns
from radmil.stats.categories import learn_encoding, level_codes, positive_class
from radmil.stats.concordance import concordance_index
from radmil.stats.regression import Regression, fit_regression, univariable_pvalues

TOTAL_POINTS = "Total points"


def _may_classify(nomogram: "Nomogram") -> bool:
    return not hasattr(nomogram, "baseline_hazard_")


class Nomogram(BaseEstimator):
    """Logistic regression for two classes, or Cox regression for survival, with a points scale.

    A candidate enters if its p-value is under `alpha` on its own, and again in one model of all
    that passed. If none does and nothing is kept, the strongest single candidate is used. The
    predictor with the widest effect over the training range spans 100 points, as in R's rms.
    Perfect separation is fitted with Firth's penalty, and a predictor that is collinear with
    earlier ones gets no weight. `radmil.report.plot_nomogram` draws it.

    Parameters
    ----------
    keep : column names
        Predictors that enter without screening, such as an image signature.
    alpha : float or None
        The screening level. None keeps every column.
    categorical : column names
        Numbered columns that are categories. Text columns always are.
    reference : dict, optional
        The reference level of a categorical column, as in `{"treatment": "placebo"}`.
    unknown : "error" or "average"
        What a category that training never saw gets: an error, or the training patients' mean.
    positive : label, optional
        Of two classes, the one whose odds and points are given. By default as in `evaluate`.

    Attributes
    ----------
    variables_ : list
        The predictors in the model.
    scales_ : dict
        For each, its `values` (the levels, or the ends of the training range), and their `effects`
        on the log odds or log hazard.
    firth_ : bool
        Whether the fit needed Firth's penalty.
    """

    takes_survival: ClassVar[bool] = True

    def __init__(
        self,
        keep: Collection[str] = (),
        alpha: float | None = 0.05,
        categorical: Collection[str] = (),
        reference: Mapping[str, Any] | None = None,
        unknown: str = "error",
        positive: Any = None,
    ) -> None:
        self.keep = keep
        self.alpha = alpha
        self.categorical = categorical
        self.reference = reference
        self.unknown = unknown
        self.positive = positive

    def fit(self, X: Any, y: Any) -> Self:
        if self.alpha is not None and not (isinstance(self.alpha, float | int) and self.alpha > 0):
            raise InputError(f"alpha is a p-value such as 0.05, or None, not {self.alpha!r}.")
        if self.unknown not in ("error", "average"):
            raise InputError(f"unknown must be 'error' or 'average', not {self.unknown!r}.")
        for stale in ("classes_", "first_is_positive_", "baseline_times_", "baseline_hazard_"):
            self.__dict__.pop(stale, None)
        table = self._table(X, reset=True)
        outcome = check_outcome(X if isinstance(X, pd.DataFrame) else table.to_numpy(), y)
        if not is_survival(outcome):
            outcome = self._learn_classes(column_or_1d(outcome, warn=True))
        keep, categorical = _listed(self.keep), _listed(self.categorical)
        require_columns(table, [*keep, *categorical, *(self.reference or {})], "Nomogram")

        def regress(names: list[str]) -> Regression:
            return fit_regression(
                table[names], outcome, categorical=categorical, reference=self.reference
            )

        candidates = [name for name in table.columns if name not in keep]
        alone: dict[str, float] = {}
        together: dict[str, float] = {}
        if self.alpha is not None:
            encoding = learn_encoding(table[candidates], categorical, self.reference)
            alone = univariable_pvalues(table, outcome, encoding)
            passed = [name for name in candidates if alone[name] < self.alpha]
            together = regress(passed).pvalues if passed else {}
            candidates = [name for name in passed if together[name] < self.alpha]
            if not (candidates or keep):
                candidates = [pd.Series(alone).fillna(np.inf).idxmin()]
        self._adopt(regress([*keep, *candidates]), table)  # of collinear columns, the first stays
        self.screening_ = {
            name: [alone.get(name, np.nan), together.get(name, np.nan)] for name in table.columns
        }
        return self

    @property
    def positive_class_(self) -> Any:
        """The class whose odds and points are given."""
        return self.classes_[0 if getattr(self, "first_is_positive_", False) else 1]

    def predict(self, X: Any) -> np.ndarray:
        """The likelier class, or for survival the log hazard relative to the mean patient."""
        if not _may_classify(self):
            return self._linear_predictor(X)
        is_second = self.decision_function(X) > 0
        return self.classes_[is_second.astype(int)]

    @available_if(_may_classify)
    def decision_function(self, X: Any) -> np.ndarray:
        """The log odds of the second class."""
        value = self._linear_predictor(X)
        return value if self.positive_class_ == self.classes_[1] else -value

    @available_if(_may_classify)
    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_survival_function(self, X: Any, times: ArrayLike | None = None) -> pd.DataFrame:
        """The chance of being event-free: a row for each patient, a column for each time."""
        relative = np.exp(self._linear_predictor(X))
        hazard = self._cumulative_hazard(times)
        curves = np.exp(-np.outer(relative, hazard))
        return pd.DataFrame(curves, index=getattr(X, "index", None), columns=hazard.index)

    def score(self, X: Any, y: Any) -> float:
        """The accuracy, or for survival the C-index."""
        outcome, predicted = check_outcome(X, y), self.predict(X)
        if _may_classify(self):
            return float(np.mean(predicted == outcome.ravel()))
        return concordance_index(outcome, predicted)

    def points(self, X: Any) -> pd.DataFrame:
        """Each patient's points for each predictor, and their sum as 'Total points'."""
        effects = self._effects(X)
        lowest = [min(scale["effects"]) for scale in self.scales_.values()]
        points = (effects - lowest) * self.points_per_unit_
        points[TOTAL_POINTS] = points.sum(axis=1)
        return points

    def points_for_risk(self, risk: ArrayLike, time: float | None = None) -> np.ndarray:
        """The total points at which the probability of the event (by `time`) is `risk`."""
        check_is_fitted(self)
        chance = np.asarray(risk, dtype=float)
        if _may_classify(self) and time is None:
            value = logit(chance)
        elif time is None:
            raise InputError("A survival nomogram needs the time at which the risk is read.")
        else:
            with np.errstate(divide="ignore"):
                value = np.log(-np.log1p(-chance)) - np.log(self._cumulative_hazard(time).iloc[0])
        at_zero = self.intercept_ + sum(min(scale["effects"]) for scale in self.scales_.values())
        return (value - at_zero) * self.points_per_unit_

    def coefficient_table(self) -> pd.DataFrame:
        """The model's odds or hazard ratios, as `radmil.stats.Regression.table`."""
        check_is_fitted(self)
        return pd.DataFrame(self.terms_)

    def screening_table(self) -> pd.DataFrame:
        """Each column's `univariable` and `multivariable` p-value, and whether it is `included`."""
        check_is_fitted(self)
        rows = [(name, *both, name in self.scales_) for name, both in self.screening_.items()]
        return pd.DataFrame(rows, columns=["variable", "univariable", "multivariable", "included"])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if _may_classify(self):
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scales_")

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(check_array(X)).add_prefix("x")
        if reset or not (isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            if not table.shape[1]:
                raise InputError("Nomogram was given no columns to predict from.")
            return table.rename(columns=str)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            require_columns(table, self.variables_, "Nomogram")
            return table
        return table.set_axis(list(self.screening_), axis="columns")

    def _learn_classes(self, labels: np.ndarray) -> np.ndarray:
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) != 2:
            raise InputError(
                f"Only binary classification is supported by Nomogram, besides survival, but the "
                f"outcome has {len(self.classes_)} class(es): {name_some(self.classes_)}."
            )
        positive = positive_class(self.classes_.tolist(), self.positive)
        self.first_is_positive_ = bool(positive == self.classes_[0])
        return labels == positive

    def _adopt(self, fitted: Regression, table: pd.DataFrame) -> None:
        self.scales_: dict[str, dict[str, Any]] = {}
        for name, terms in fitted.table.groupby("variable", sort=False):
            if terms["coef"].isna().all():
                continue
            coef, levels = terms["coef"].fillna(0).tolist(), fitted.encoding[name]
            scale: dict[str, Any]
            if levels is None:
                ends = [float(table[name].min()), float(table[name].max())]
                scale = {"values": ends, "effects": [coef[0] * v for v in ends], "slope": coef[0]}
                scale["whole"] = not (table[name] % 1).any()
            else:
                mean = np.array([0, *coef])[level_codes(table[name], levels)].mean()
                scale = {"values": levels, "effects": [0.0, *coef], "mean": float(mean)}
            self.scales_[name] = scale
        self.variables_ = list(self.scales_)
        widest = max((np.ptp(scale["effects"]) for scale in self.scales_.values()), default=0)
        self.points_per_unit_ = float(100 / (widest or 1))
        self.intercept_, self.firth_ = fitted.intercept, fitted.firth
        self.terms_ = fitted.table.to_dict("list")
        if fitted.baseline is not None:
            self.baseline_times_ = fitted.baseline.index.to_numpy()
            self.baseline_hazard_ = fitted.baseline.to_numpy()

    def _effects(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        table = self._table(X, reset=False)
        effects = {}
        for name, scale in self.scales_.items():
            values = table[name]
            if "slope" in scale:
                effect = scale["slope"] * pd.to_numeric(values, errors="coerce").astype(float)
                remedy = "Give each a number, or impute it with a Clinical step."
            else:
                unseen = scale["mean"] if self.unknown == "average" else np.nan
                effect = np.array([*scale["effects"], unseen])[level_codes(values, scale["values"])]
                effect[values.isna().to_numpy()] = np.nan
                remedy = (
                    f"The model knows {name_some(scale['values'])}. Correct the value, merge rare "
                    "categories, or pass unknown='average'."
                )
            effects[name] = np.asarray(effect)
            if (bad := ~np.isfinite(effects[name])).any():
                raise InputError(
                    f"Patients {name_some(np.array(patient_ids(table))[bad])}: '{name}' is "
                    f"{name_some(values[bad].unique())}. {remedy}"
                )
        return pd.DataFrame(effects, index=table.index, dtype=float)

    def _linear_predictor(self, X: Any) -> np.ndarray:
        return self._effects(X).to_numpy().sum(axis=1) + self.intercept_

    def _cumulative_hazard(self, times: ArrayLike | None) -> pd.Series:
        if _may_classify(self):
            raise InputError("Times belong to survival, but this nomogram was fitted on classes.")
        asked = self.baseline_times_ if times is None else np.atleast_1d(times).astype(float)
        steps = self.baseline_times_.searchsorted(asked, "right")
        return pd.Series(np.append(0, self.baseline_hazard_)[steps], index=asked)


def _listed(names: Collection[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))
