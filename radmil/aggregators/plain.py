"""The base of aggregators that are ordinary transformers from bags to a table."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from radmil.aggregators.bag_input import BagTable, new_bags, training_bags


class PlainAggregator(TransformerMixin, BaseEstimator):
    """Describes each bag column apart. Output columns are named `{bag column}_{feature}`."""

    def fit(self, X: Any, y: Any = None) -> Self:
        table = self._learn_from(X)
        for column in table.columns:
            table.check(column)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        kind = type(self)
        if (kind.fit, kind.transform) != (PlainAggregator.fit, PlainAggregator.transform):
            return self.fit(X, y).transform(X)  # a subclass has extended them
        return self._described(self._learn_from(X), X)

    def transform(self, X: Any) -> Any:
        """A row for each patient: a table, or an array if X is one."""
        return self._described(new_bags(self, X), X)

    def _learn_from(self, X: Any) -> BagTable:
        table = training_bags(self, X)
        self.state_ = {column: self._learn(table, column) for column in table.columns}
        return table

    def _described(self, table: BagTable, X: Any) -> Any:
        rows = np.hstack([np.stack(list(self._describe(table, name))) for name in table.columns])
        if hasattr(X, "__array__") and not isinstance(X, pd.DataFrame | pd.Series):
            return rows
        return pd.DataFrame(rows, index=table.index, columns=self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = [f"{column}_{name}" for column in self.widths_ for name in self._names(column)]
        return np.array(names, dtype=object)

    def _learn(self, table: BagTable, column: str) -> dict[str, Any]:
        """What is kept of the training bags, as `state_[column]`."""
        raise NotImplementedError

    def _describe(self, table: BagTable, column: str) -> Iterator[np.ndarray]:
        """Each bag's features."""
        raise NotImplementedError

    def _names(self, column: str) -> list[str]:
        raise NotImplementedError
