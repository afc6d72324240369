"""Instances' probabilities as words: each rounded probability, and each predicted label."""

from collections import Counter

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


def probability_words(table: BagTable, column: str, row: int, decimals: int) -> Counter[str]:
    """How often each word occurs in a bag: "p0.37" ("p2_0.37" for class 2 of many), "label1"."""
    require_count("decimals", decimals, least=0)
    instances = table.read(column, row).astype(float)
    if not are_probabilities(instances):
        raise table.error(column, row, "does not hold probabilities, as InstanceScorer gives")
    binary = instances.shape[1] <= 2
    labels = (instances[:, -1] > 0.5).astype(int) if binary else instances.argmax(axis=1)
    words = Counter({f"label{label}": n for label, n in enumerate(np.bincount(labels)) if n})
    for label, probabilities in enumerate((instances[:, -1:] if binary else instances).T):
        values, counts = np.unique(probabilities.round(decimals) + 0.0, return_counts=True)
        prefix = "p" if binary else f"p{label}_"
        words.update({f"{prefix}{v:.{decimals}f}": n for v, n in zip(values, counts, strict=True)})
    return words


def counts_of(words: Counter[str], vocabulary: list[str]) -> np.ndarray:
    return np.array([words[word] for word in vocabulary], dtype=float)
