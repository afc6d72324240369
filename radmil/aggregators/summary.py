"""Simple statistics of a bag, the baseline for every other aggregator."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from radmil.aggregators.bag_input import BagTable
from radmil.aggregators.plain import PlainAggregator
from radmil.aggregators.simple_statistics import simple_statistics
from radmil.core.errors import InputError

_SIMPLE = ("mean", "max", "min", "std", "sum")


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
            if name not in _SIMPLE:
                _percent(name)
        return {"stats": names}

    def _describe(self, table: BagTable, column: str) -> Iterator[np.ndarray]:
        names = self.state_[column]["stats"]
        percents = {name: _percent(name) for name in names if name not in _SIMPLE}
        for instances in table.each(column):
            found = simple_statistics(instances)
            if percents:
                ranked = np.percentile(instances.astype(float), list(percents.values()), axis=0)
                found.update(zip(percents, ranked, strict=True))
            yield np.concatenate([found[name] for name in names], dtype=float)

    def _names(self, column: str) -> list[str]:
        width = self.widths_[column]
        features = [f"_{feature}" for feature in range(width)] if width > 1 else [""]
        return [name + feature for name in self.state_[column]["stats"] for feature in features]


def _percent(name: str) -> float:
    if name == "median":
        return 50
    if re.fullmatch(r"p(100|\d\d?(\.\d+)?)", str(name)):
        return float(name[1:])
    raise InputError(
        f"stats cannot hold {name!r}. Choose from: {', '.join(_SIMPLE)}, median, or a percentile "
        "such as p90."
    )
