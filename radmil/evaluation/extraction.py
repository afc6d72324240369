"""Extracting once, before any training, for all folds, cohorts and models."""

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
    """Whether this is an extractor whose output cannot depend on the training patients."""
    return isinstance(step, Extractor) and all(
        getattr(type(step), method) is getattr(Extractor, method)
        for method in ("fit", "fit_transform")
    )


def extractor_key(extractor: Extractor) -> str:
    """Equal for extractors that give the same table."""
    # Column names are no part of the cache's identity, since it sees the cells.
    params = describe(extractor.get_params(deep=False))
    return fingerprint([id(type(extractor)), extractor.cache_identity(), params])


def extract_all(
    models: Mapping[str, Any], cohorts: Mapping[str, pd.DataFrame]
) -> dict[str, Extracted]:
    """Run each distinct extractor over all patients, then report every failure at once."""
    steps = (step for model in models.values() for step in entry_steps(model))
    extractors = {extractor_key(step): step for step in steps if learns_nothing(step)}
    tables = [X.set_axis(patient_ids(X)) for X in cohorts.values()]
    inputs = {key: list(dict.fromkeys(e.input_columns(tables[0]))) for key, e in extractors.items()}
    for key, columns in inputs.items():
        for name, X in cohorts.items():
            require_columns(X, columns, f"{type(extractors[key]).__name__}, in '{name}',")
    extracted, failures = {}, dict[str, list[str]]()
    for key, columns in inputs.items():
        extractor = clone(extractors[key])
        try:
            table = extractor.fit_transform(pd.concat([X[columns] for X in tables]))
            extracted[key] = Extracted(extractor, table)
        except ExtractionError as error:
            for patient, reason in error.failures.items():
                failures.setdefault(patient, []).append(reason)
    if failures:
        reasons = {patient: " ".join(dict.fromkeys(why)) for patient, why in failures.items()}
        raise ExtractionError(reasons, sum(map(len, tables)))
    return extracted


def with_stand_ins(model: Any, extracted: Mapping[str, Extracted]) -> Any:
    """A copy of the model that looks its features up. Nested extractors read the warm cache."""
    return _swap_entry_steps(
        clone(model), lambda step: extracted[extractor_key(step)] if learns_nothing(step) else step
    )


def with_extractors(fitted: Any, template: Any) -> Any:
    """The fitted model with the template's extractors back in place of their stand-ins."""
    originals = list(entry_steps(template))

    def restore(step: Any) -> Any:
        if not isinstance(step, Extracted):
            return step
        key = extractor_key(step.extractor)
        extractor = clone(
            next(e for e in originals if learns_nothing(e) and extractor_key(e) == key)
        )
        vars(extractor).update({k: v for k, v in vars(step.extractor).items() if k.endswith("_")})
        return extractor

    return _swap_entry_steps(fitted, restore)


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
