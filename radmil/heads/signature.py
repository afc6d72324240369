"""A model's score as a feature for a later stage."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from joblib import Parallel
from sklearn.base import BaseEstimator, TransformerMixin, clone, is_classifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from radmil.aggregators.cross_fitting import (
    cross_fitting_folds,
    positive_columns,
    require_all_classes,
)
from radmil.aggregators.plain import PlainAggregator
from radmil.core.outcomes import check_outcome, is_survival
from radmil.core.plugin_params import PluginParamsMixin, resolve_plugin
from radmil.core.progress import show_progress
from radmil.core.workers import delayed
from radmil.extractors.base import Extractor
from radmil.stats.categories import positive_class

_LABEL_FREE_PACKAGES = (
    "radmil.extractors.",
    "sklearn.decomposition.",
    "sklearn.impute.",
    "sklearn.preprocessing.",
)


class Signature(PluginParamsMixin, TransformerMixin, BaseEstimator):
    """Turns a model into a column of scores, which are out-of-fold for the training patients.

    The score is a probability (or else the decision function), a number, or a risk centred on
    the patients that the model was trained on. More than two classes give a column each.

    Parameters
    ----------
    estimator : estimator, pipeline or plugin name
        With its selection and SMOTE inside. Its steps up to the last one that cross-fits by
        itself are fitted once; the rest are fitted for each fold and once on all patients.
    name : str
        The column's name.
    cv : int or splitter
        The folds, which are stratified and keep X's groups whole.
    cross_fit : bool
        False gives in-sample scores, which a later stage will trust too much.
    n_jobs : int or None
        How many folds are fitted at once.
    random_state : int
        The seed of the folds.
    """

    plugin_params: ClassVar[Mapping[str, str | None]] = {"estimator": None}

    def __init__(
        self,
        estimator: Any,
        name: str = "signature",
        cv: Any = 5,
        cross_fit: bool = True,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.name = name
        self.cv = cv
        self.cross_fit = cross_fit
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model that scores new patients. Only `fit_transform` fits the folds."""
        self._fit(*_checked(X, y))
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """Fit, and give each patient the score of a model that did not train on them."""
        rows, y = _checked(X, y)
        rest, features = self._fit(rows, y)
        if not self.cross_fit:
            return self._table(_scores(rest, features) - self.offset_, X)
        folds = cross_fitting_folds(rows, y, self.cv, self.random_state)
        if is_classifier(rest):
            require_all_classes(y, folds)
        work = Parallel(self.n_jobs, return_as="generator")(
            delayed(_held_out_scores)(clone(rest), features, y, *fold) for fold in folds
        )
        scores = np.concatenate(list(show_progress(work, f"Cross-fitting {self.name}", len(folds))))
        return self._table(scores[np.argsort(np.concatenate([test for _, test in folds]))], X)

    def transform(self, X: Any) -> Any:
        """The scores of the model that was fitted on all training patients."""
        check_is_fitted(self)
        return self._table(_scores(self.estimator_, X) - self.offset_, X)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        classes = getattr(self.estimator_, "classes_", ())
        names = [f"{self.name}_{label}" for label in classes] if len(classes) > 2 else [self.name]
        return np.array(names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags = get_tags(resolve_plugin(self.estimator)).input_tags
        if tags.transformer_tags:
            tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    def _fit(self, X: Any, y: np.ndarray) -> tuple[Any, Any]:
        """Fit `estimator_`; give its part that is to be cross-fitted, and that part's input."""
        model = rest = clone(resolve_plugin(self.estimator))
        features = X
        steps = _steps_of(model) if isinstance(model, Pipeline) else []
        if once := _count_fitted_once([step for _, step in steps[:-1]]):
            first, rest = (
                clone(model).set_params(steps=part) for part in (steps[:once], steps[once:])
            )
            features = first.fit_transform(X, y)
            model.steps = [*first.steps, *rest.fit(features, y).steps]
        else:
            model.fit(X, y)
        self.offset_ = float(_scores(rest, features).mean()) if is_survival(y) else 0.0
        self.estimator_ = model
        return rest, features

    def _table(self, scores: np.ndarray, X: Any) -> Any:
        if hasattr(X, "__array__") and not isinstance(X, pd.DataFrame | pd.Series):
            return scores
        index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
        return pd.DataFrame(scores, index=index, columns=self.get_feature_names_out())


def _checked(X: Any, y: Any) -> tuple[Any, np.ndarray]:
    (rows,) = indexable(X if hasattr(X, "__len__") else np.asarray(X))
    return rows, check_outcome(rows, y)


def _held_out_scores(
    model: Any, X: Any, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    training = _safe_indexing(X, train)
    scores = _scores(model.fit(training, y[train]), _safe_indexing(X, test))
    # A Cox model's offset is arbitrary, and differs from fold to fold.
    return scores - _scores(model, training).mean() if is_survival(y) else scores


def _scores(model: Any, X: Any) -> np.ndarray:
    methods = ("predict_proba", "decision_function") if is_classifier(model) else ()
    method = next((name for name in methods if hasattr(model, name)), "predict")
    scores = positive_columns(getattr(model, method)(X))
    classes = list(model.classes_) if method in methods else []
    if len(classes) == 2 and positive_class(classes) != classes[1]:  # as for "mets" and "no mets"
        return 1 - scores if method == "predict_proba" else -scores
    return scores


def _steps_of(pipeline: Pipeline) -> list[tuple[str, Any]]:
    """The steps, with those of a last step that is itself a pipeline spliced in."""
    *steps, (name, last) = pipeline.steps
    if not isinstance(last, Pipeline):
        return pipeline.steps
    return [*steps, *((f"{name}-{inner}", step) for inner, step in _steps_of(last))]


def _count_fitted_once(steps: list[Any]) -> int:
    """How many leading steps give the training patients features that do not know their labels.

    They end with an extractor or a step that cross-fits. A selector or sampler ends the search,
    since fitting it once would let every patient's label into every fold.
    """
    count = 0
    for position, step in enumerate(steps, start=1):
        leaves = _leaves_of(step)
        if any(_sees_labels(leaf) for leaf in leaves):
            break
        if any(map(_cross_fits, leaves)) or all(isinstance(leaf, Extractor) for leaf in leaves):
            count = position
    return count


def _leaves_of(step: Any) -> list[Any]:
    if isinstance(step, Pipeline):
        parts = step.steps
    elif isinstance(step, FeatureUnion):
        parts = step.transformer_list
    elif hasattr(step, "transformers"):  # a ColumnTransformer
        parts = step.transformers
    else:
        return [] if step is None or isinstance(step, str) else [step]
    return [leaf for part in parts for leaf in _leaves_of(part[1])]


def _cross_fits(step: Any) -> bool:
    return bool(getattr(step, "cross_fit", False))


def _sees_labels(step: Any) -> bool:
    """True unless the step is known not to. Tags alone do not tell: SelectKBest's y is optional."""
    if _cross_fits(step) or isinstance(step, Extractor | PlainAggregator):
        return False
    is_known = type(step).__module__.startswith(_LABEL_FREE_PACKAGES)
    return not is_known or get_tags(step).target_tags.required
