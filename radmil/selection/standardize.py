"""Z-scores, with missing values filled in."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from radmil.selection.tables import numeric_table, rescaled, z_scores


class Standardize(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Gives each column the training patients' mean 0 and variance 1.

    Missing and infinite values become 0, as does a column that was constant in training.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        found = z_scores(numeric_table(self, X, reset=True).copy(order="K"))
        self.mean_, self.varies_ = found.mean, found.varies
        self.scale_ = np.where(found.varies, found.scale, 1.0)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        scale = np.where(self.varies_, self.scale_, np.inf)
        return rescaled(numeric_table(self, X, reset=False), self.mean_, scale)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def plain_standardize() -> Standardize:
    """One that returns arrays, whatever scikit-learn's global output setting is."""
    return Standardize().set_output(transform="default")
