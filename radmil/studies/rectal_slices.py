"""The rectal cancer study's 2.5D model: slices, their probabilities, and a patient's signature."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted, validate_data

from radmil.aggregators.histogram import LikelihoodHistogram
from radmil.aggregators.instance_scorer import InstanceScorer
from radmil.aggregators.summary import SummaryStats
from radmil.aggregators.tfidf import TfidfWords
from radmil.core.errors import InputError, did_you_mean
from radmil.extractors.slices import Images, Slices
from radmil.heads.tuned import TunedClassifier
from radmil.pipeline import make_pipeline
from radmil.selection.correlation import CorrelationFilter
from radmil.selection.lasso import LassoSelector
from radmil.selection.univariate import UnivariateFilter

_POOLINGS = ("words", "max", "mean")


def slice_mil(
    images: Images,
    *,
    encoder: Any = "resnet101",
    pooling: str = "words",
    decimals: int = 2,
    alpha: float = 0.05,
    threshold: float = 0.9,
    lasso_cv: int = 10,
    classifier: Any = "extra_trees",
    grid: Mapping[str, Sequence[Any]] | None = None,
    smote: bool = True,
    cv: int = 5,
    cross_fit: bool = True,
    random_state: int | None = 0,
    **settings: Any,
) -> Pipeline:
    """Slices, a fine-tuned encoder's probabilities, PLH and TF-IDF, selection, SMOTE, extra trees.

    Parameters
    ----------
    images : dict
        Each image column and its mask column, as in `Slices`.
    encoder : str, mapping, Encoder or torch module
        The paper uses "resnet101", "vgg19" and "densenet201".
    pooling : "words", "max" or "mean"
        "max" and "mean" are the paper's baselines: the patient's score is the highest or the mean
        of their slices' probabilities, and nothing is learnt after the encoder.
    decimals : int
        The places to which probabilities are rounded, for PLH and TF-IDF.
    alpha, threshold, lasso_cv
        The t-test's level, the most that kept features may correlate, and the LASSO's folds.
    classifier, grid, smote
        As in `TunedClassifier`.
    cv : int
        The folds of cross-fitting and of the grid search.
    cross_fit : bool
        False trains the classifier on in-sample probabilities, as the paper does.
    random_state : int
    **settings
        Further parameters of `Slices`, such as `margin_mm`, or of `InstanceScorer`, such as
        `epochs` and `device`.
    """
    if pooling not in _POOLINGS:
        raise InputError(f"There is no pooling {pooling!r}. {did_you_mean(pooling, _POOLINGS)}")
    of_scorer, of_slices = (inspect.signature(step).parameters for step in (InstanceScorer, Slices))
    for name in settings.keys() - {*of_scorer, *of_slices}:
        known = [*inspect.signature(slice_mil).parameters, *of_scorer, *of_slices]
        raise InputError(f"slice_mil has no setting '{name}'. {did_you_mean(name, known)}")
    slices = Slices(images, **{k: v for k, v in settings.items() if k not in of_scorer})
    scorer = InstanceScorer(
        encoder=encoder,
        cv=cv,
        cross_fit=cross_fit and pooling == "words",
        **{k: v for k, v in settings.items() if k in of_scorer},
    )
    if pooling != "words":
        return make_pipeline(
            slices, scorer, SummaryStats(pooling), PooledProbability(), random_state=random_state
        )
    return make_pipeline(
        slices,
        scorer,
        [LikelihoodHistogram(decimals), TfidfWords("probabilities", decimals)],
        UnivariateFilter(alpha),
        CorrelationFilter(threshold),
        LassoSelector(lasso_cv),
        TunedClassifier(classifier, grid, cv, smote),
        random_state=random_state,
    )


class PooledProbability(ClassifierMixin, BaseEstimator):
    """Gives its input as the prediction: the second class's probability, or each class's."""

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_ = np.unique(validate_data(self, X, y)[1])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        pooled = validate_data(self, X, reset=False)
        if pooled.shape[1] == 1:
            return np.hstack([1 - pooled, pooled])
        return pooled / pooled.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
