"""Extracting once, before any training, for all folds, cohorts and models."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import Tags

from radmil.core.errors import ExtractionError
from radmil.core.fingerprint import fingerprint
from radmil.core.patients import patient_ids, require_columns
from radmil.evaluation.record import describe
from radmil.extractors.base import Extractor


class Extracted(TransformerMixin, BaseEstimator):
    """Stands in for an extractor during validation, and looks up the rows that it gave."""

    def __init__(self, extractor: Extractor, table: pd.DataFrame) -> None:
        self.extractor = extractor
        self.table = table

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return self.table.loc[patient_ids(X)].set_axis(X.index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.table.columns.to_numpy(object)

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags


def entry_steps(model: Any) -> Iterator[Any]:
    """The steps that are handed the cohort table itself."""
    if isinstance(model, Pipeline):
        yield from entry_steps(model.steps[0][1])
    elif isinstance(model, FeatureUnion):
        for _, branch in model.transformer_list:
            yield from entry_steps(branch)
    elif isinstance(getattr(model, "estimator", None), Pipeline | FeatureUnion):
        yield from entry_steps(model.estimator)  # a signature or a grid search
    elif isinstance(getattr(model, "extractor", None), Extractor | Pipeline | FeatureUnion):
        yield from entry_steps(model.extractor)  # a filter that extracts for itself
    else:
        yield model


def learns_nothing(step: Any) -> bool:
    """Whether this is an extractor that one pass can serve for all folds."""
    if not isinstance(step, Extractor) or type(step).fit is not Extractor.fit:
        return False
    # Built-in extractors extend fit_transform only to note their settings. Others might learn.
    return type(step).fit_transform.__module__.startswith("radmil.extractors.")


def extractor_key(extractor: Extractor) -> str:
    """Equal for extractors that give the same table."""
    # Column names are no part of the cache's identity, since it sees the cells.
    params = describe(extractor.get_params(deep=False))
    return fingerprint([id(type(extractor)), extractor.cache_identity(), params])


def extract_all(
    models: Mapping[str, Any], cohorts: Mapping[str, pd.DataFrame]
) -> dict[str, Extracted]:
    """Run each distinct extractor over all patients, then report every failure at once.

    The first cohort is the training one, on which alone an extractor settles its pixel size.
    """
    steps = (step for model in models.values() for step in entry_steps(model))
    extractors = {extractor_key(step): clone(step) for step in steps if learns_nothing(step)}
    training = next(iter(cohorts.values()))
    for extractor in extractors.values():
        for name, X in cohorts.items():
            step = f"{type(extractor).__name__}, in the cohort '{name}',"
            require_columns(X, extractor.input_columns(training), step)
    tables, errors = defaultdict(list), defaultdict[str, dict[str, str]](dict)
    failures = defaultdict(list)
    for key, extractor in extractors.items():
        for X in cohorts.values():
            try:
                table = extractor.fit_transform(X) if X is training else extractor.transform(X)
            except ExtractionError as error:
                for patient, reason in error.failures.items():
                    failures[patient].append(reason)
            else:
                tables[key].append(table.set_axis(patient_ids(X)))
                errors[key] |= extractor.errors_
    if failures:
        reasons = {patient: " ".join(dict.fromkeys(why)) for patient, why in failures.items()}
        raise ExtractionError(reasons, sum(map(len, cohorts.values())))
    for key, extractor in extractors.items():
        extractor.errors_ = errors[key]
    return {key: Extracted(extractors[key], pd.concat(parts)) for key, parts in tables.items()}


def with_stand_ins(model: Any, extracted: Mapping[str, Extracted]) -> Any:
    """A copy of the model that looks its features up. Nested extractors read the warm cache."""
    return _swap_entry_steps(
        clone(model), lambda step: extracted[extractor_key(step)] if learns_nothing(step) else step
    )


def with_extractors(fitted: Any) -> Any:
    """The fitted model with its extractors back in place of their stand-ins."""
    return _swap_entry_steps(
        fitted, lambda step: copy.copy(step.extractor) if isinstance(step, Extracted) else step
    )


def _swap_entry_steps(model: Any, swap: Callable[[Any], Any]) -> Any:
    if isinstance(model, Pipeline):
        name, first = model.steps[0]
        model.steps[0] = (name, _swap_entry_steps(first, swap))
    elif isinstance(model, FeatureUnion):
        model.transformer_list = [
            (name, _swap_entry_steps(branch, swap)) for name, branch in model.transformer_list
        ]
    else:
        return swap(model)
    return model
