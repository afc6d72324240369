"""The base for a user's aggregator that learns nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from radmil.aggregators.bag_input import BagTable
from radmil.aggregators.plain import PlainAggregator
from radmil.core.errors import InputError


class Aggregator(PlainAggregator):
    """Turns each bag into numbers, without seeing labels. A subclass implements `aggregate`."""

    def aggregate(self, instances: np.ndarray) -> Mapping[str, float]:
        """One bag's features by name, from its (instances, features) array."""
        raise NotImplementedError(f"{type(self).__name__} must implement aggregate(instances).")

    def _learn(self, table: BagTable, column: str) -> dict[str, Any]:
        features = self.aggregate(table.read(column, 0).copy())
        if not isinstance(features, Mapping):
            raise InputError(
                f"aggregate must give a dict of numbers by name, not {features!r:.40}."
            )
        return {"names": list(features)}

    def _describe(self, table: BagTable, column: str) -> Iterator[np.ndarray]:
        names = self._names(column)
        for row, instances in enumerate(table.each(column)):
            features = self.aggregate(instances.copy())  # it may sort or scale them in place
            if odd := set(features).symmetric_difference(names):
                raise table.error(column, row, f"differs from others in the feature {odd.pop()!r}")
            yield np.array([features[name] for name in names], dtype=float)

    def _names(self, column: str) -> list[str]:
        return self.state_[column]["names"]
