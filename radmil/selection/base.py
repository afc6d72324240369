"""What the selectors share."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from radmil.core.outcomes import check_outcome, is_survival
from radmil.selection.tables import ZScores, numeric_table, z_scores


class Selector(SelectorMixin, BaseEstimator):
    """Keeps some columns, unchanged and in their order. A subclass implements `choose`.

    At least one column is always kept, so that a model can be fitted when nothing passes.
    `selected_` lists the kept columns' positions, best first.
    """

    def choose(self, table: ZScores, y: Any, X: Any) -> np.ndarray:
        """Positions in `table`, best first. Its columns are sorted by name, which settles ties.

        X is for `patient_folds`.
        """
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        values = numeric_table(self, X, reset=True)
        if y is not None or self.__sklearn_tags__().target_tags.required:
            y = check_outcome(X if isinstance(X, pd.DataFrame) else values, y)
            y = y if is_survival(y) else column_or_1d(y, warn=True)
        names = getattr(self, "feature_names_in_", np.arange(values.shape[1]))
        self.name_order_ = np.argsort(names, kind="stable")
        table = z_scores(np.asfortranarray(values.T[self.name_order_].T))
        chosen = self.choose(table, y, X)
        self.selected_ = self.name_order_[chosen if len(chosen) else [table.varies.argmax()]]
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        if not isinstance(X, pd.DataFrame):
            return numeric_table(self, X, reset=False)[:, self.get_support()]
        validate_data(self, X, reset=False, skip_check_array=True)
        return X.iloc[:, np.sort(self.selected_)]

    def in_input_order(self, by_name: np.ndarray) -> np.ndarray:
        """Values for the columns of the table that `choose` saw, put in X's order."""
        return by_name[np.argsort(self.name_order_)]

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags
