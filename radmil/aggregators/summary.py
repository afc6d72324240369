"""Simple statistics of a bag, the baseline for every other aggregator."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from radmil.aggregators.bag_input import BagTable
from radmil.aggregators.plain import PlainAggregator
from radmil.core.errors import InputError

_STATISTICS: dict[str, Callable[..., np.ndarray]] = {
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
    "std": np.std,
    "median": np.median,
    "sum": np.sum,
}


class SummaryStats(PlainAggregator):
    """Each feature's statistics over a bag's instances.

    Parameters
    ----------
    stats : str or list of str
        Of "mean", "max", "min", "std" (divided by n, so 0 for one instance), "median", "sum",
        and percentiles such as "p90".
    """

    def __init__(self, stats: str | Sequence[str] = ("mean", "max", "min", "std")) -> None:
        self.stats = stats

    def _learn(self, table: BagTable, column: str) -> dict[str, Any]:
        names = [self.stats] if isinstance(self.stats, str) else list(dict.fromkeys(self.stats))
        for name in names or [""]:
            _statistic(name)
        table.check(column)
        return {"stats": names}

    def _describe(self, table: BagTable, column: str) -> Iterator[np.ndarray]:
        functions = [_statistic(name) for name in self.state_[column]["stats"]]
        for instances in table.each(column):
            values = instances.astype(float)
            yield np.concatenate([function(values, axis=0) for function in functions])

    def _names(self, column: str) -> list[str]:
        width = self.widths_[column]
        features = [f"_{feature}" for feature in range(width)] if width > 1 else [""]
        return [name + feature for name in self.state_[column]["stats"] for feature in features]


def _statistic(name: str) -> Callable[..., np.ndarray]:
    if name in _STATISTICS:
        return _STATISTICS[name]
    if re.fullmatch(r"p(100|\d\d?(\.\d+)?)", str(name)):
        return partial(np.percentile, q=float(name[1:]))
    raise InputError(
        f"stats cannot hold {name!r}. Choose from: {', '.join(_STATISTICS)}, or a percentile "
        "such as p90."
    )
