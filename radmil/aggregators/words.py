"""Instances' probabilities as words: each rounded probability, and each predicted label."""

import functools
from collections.abc import Callable, Mapping

import numpy as np

from radmil.aggregators.bag_input import BagTable
from radmil.core.arguments import require_count

_TOLERANCE = 1e-3


def are_probabilities(instances: np.ndarray) -> bool:
    """Whether each row is the probability of the second of two classes, or of every class."""
    in_range = instances.min() >= 0 and instances.max() <= 1
    return in_range and (
        instances.shape[1] == 1 or np.allclose(instances.sum(axis=1), 1, atol=_TOLERANCE)
    )


def probability_words(table: BagTable, column: str, row: int, decimals: int) -> dict[str, int]:
    """How often each word occurs in a bag: "p0.37" ("p2_0.37" for class 2 of many), "label1"."""
    require_count("decimals", decimals, least=0)
    instances = table.read(column, row).astype(float)
    if not are_probabilities(instances):
        raise table.error(column, row, "does not hold probabilities, as InstanceScorer gives")
    binary = instances.shape[1] <= 2
    labels = (instances[:, -1] > 0.5).astype(int) if binary else instances.argmax(axis=1)
    words = {f"label{label}": n for label, n in enumerate(np.bincount(labels).tolist()) if n}
    for label, probabilities in enumerate((instances[:, -1:] if binary else instances).T):
        values, counts = np.unique(probabilities.round(decimals) + 0.0, return_counts=True)
        spell = _spelling("p" if binary else f"p{label}_", decimals)
        words.update(zip(map(spell, values.tolist()), counts.tolist(), strict=True))
    return words


@functools.cache
def _spelling(prefix: str, decimals: int) -> Callable[[float], str]:
    return functools.lru_cache(2048)(f"{prefix}{{:.{decimals}f}}".format)


def counts_of(words: Mapping[str, int], vocabulary: list[str]) -> np.ndarray:
    return np.array([words.get(word, 0) for word in vocabulary], dtype=float)
