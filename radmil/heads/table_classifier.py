"""What the classifiers of tables share."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, check_is_fitted, column_or_1d

from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, is_survival
from radmil.selection.standardize import plain_standardize
from radmil.selection.tables import numeric_table


class TableClassifier(ClassifierMixin, BaseEstimator):
    """Checks its input, imputes and z-scores it, and numbers the classes from 0."""

    def _learn(self, table: np.ndarray, codes: np.ndarray, X: Any) -> None:
        """Fit on the z-scores. X is for `patient_folds`."""
        raise NotImplementedError

    def _probabilities(self, table: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        name = type(self).__name__
        if is_survival(y):
            raise InputError(f"{name} predicts classes. For survival, use the head 'cox'.")
        values = numeric_table(self, X, reset=True)
        labels = column_or_1d(
            check_outcome(X if isinstance(X, pd.DataFrame) else values, y), warn=True
        )
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"{name} was given one class ({self.classes_[0]}), and needs two.")
        self.standardize_ = plain_standardize()
        self._learn(self.standardize_.fit_transform(values), codes, X)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each patient's probability of each of `classes_`."""
        check_is_fitted(self)
        return self._probabilities(self.standardize_.transform(numeric_table(self, X, reset=False)))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
