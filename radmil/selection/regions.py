"""Picking radiomic features by region, so that several models share one extraction."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from radmil.core.errors import InputError
from radmil.core.patients import name_some, require_columns


class RegionFilter(TransformerMixin, BaseEstimator):
    """Keeps the columns of `Radiomics` that were measured in some regions. It learns nothing.

    Parameters
    ----------
    regions : str or list of str
        As in the columns' names: "tumor", "ring3mm", "shell2to5mm".
    """

    def __init__(self, regions: str | Sequence[str] = "tumor") -> None:
        self.regions = regions

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        require_columns(X, [], "RegionFilter")
        regions = [self.regions] if isinstance(self.regions, str) else self.regions
        # {image}_{region}_{filter}_{class}_{feature}, in which only the image may hold a "_"
        self.columns_ = [
            name for name in X.columns if set(str(name).split("_")[-4:-3]).intersection(regions)
        ]
        if not self.columns_:
            raise InputError(
                f"No column was measured in {name_some(regions)}. Ask Radiomics for that region, "
                "and check that no earlier step drops all of its features."
            )
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        require_columns(X, self.columns_, "RegionFilter")
        return X[self.columns_]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.asarray(self.columns_, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
