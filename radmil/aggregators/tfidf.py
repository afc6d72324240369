"""A bag of words, weighted by TF-IDF."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.utils import check_random_state

from radmil.aggregators.bag_input import BagTable
from radmil.aggregators.moments import Moments
from radmil.aggregators.plain import PlainAggregator
from radmil.aggregators.words import are_probabilities, counts_of, probability_words
from radmil.core.arguments import require_choice, require_count

_INSTANCES_FOR_CODEBOOK = 20_000
_INSTANCES_A_SEED = 64


class TfidfWords(PlainAggregator):
    """Each patient is a document and each instance a word, weighted as by `TfidfVectorizer`.

    A word's count is multiplied by ln((1 + patients) / (1 + patients with the word)) + 1, and each
    row is scaled to unit length. Words and weights come from the training patients.

    Parameters
    ----------
    words : "auto", "probabilities" or "codebook"
        "probabilities": each rounded probability and each predicted label is a word.
        "codebook": a standardised vector's word is its nearest k-means centre.
        "auto" takes the first if all training bags hold probabilities.
    decimals : int
        The places to which probabilities are rounded.
    n_words : int
        The most centres in a codebook.
    random_state : int
    """

    def __init__(
        self, words: str = "auto", decimals: int = 2, n_words: int = 32, random_state: Any = 0
    ) -> None:
        self.words = words
        self.decimals = decimals
        self.n_words = n_words
        self.random_state = random_state

    def _learn(self, table: BagTable, column: str) -> dict[str, Any]:
        require_choice("words", self.words, ("auto", "probabilities", "codebook"))
        rounded = self.words == "probabilities" or (
            self.words == "auto" and all(map(are_probabilities, table.each(column)))
        )
        state = {} if rounded else self._codebook(table, column)
        patients = Counter(chain.from_iterable(self._documents(table, column, state)))
        vocabulary = sorted(patients)
        idf = np.log((1 + len(table)) / (1 + counts_of(patients, vocabulary))) + 1
        return state | {"vocabulary": vocabulary, "idf": idf}

    def _describe(self, table: BagTable, column: str) -> Iterator[np.ndarray]:
        state = self.state_[column]
        for words in self._documents(table, column, state):
            weights = counts_of(words, state["vocabulary"]) * state["idf"]
            yield weights / (np.linalg.norm(weights) or 1)

    def _names(self, column: str) -> list[str]:
        return [f"tfidf_{word}" for word in self.state_[column]["vocabulary"]]

    def _codebook(self, table: BagTable, column: str) -> dict[str, Any]:
        require_count("n_words", self.n_words)
        random = check_random_state(self.random_state)
        share = max(1, _INSTANCES_FOR_CODEBOOK // len(table))
        moments, drawn = Moments(self.widths_[column]), []
        for instances in table.each(column):
            drawn.append(instances[random.permutation(len(instances))[:share]])
            moments.add(drawn[-1])
        state = {"mean": moments.mean, "gain": moments.gain}
        sample = _scaled(np.concatenate(drawn), state)
        # Rows sort far faster as bytes than as numbers.
        sample = sample[np.unique(sample.view(f"V{sample[0].nbytes}"), return_index=True)[1]]
        # With a centre for every instance, the model would hold the training vectors themselves.
        centres = min(self.n_words, max(1, len(sample) // 2))
        # k-means++ on all of the sample would take as long as the fit.
        few = sample[random.permutation(len(sample))[: _INSTANCES_A_SEED * centres]]
        seeds = kmeans_plusplus(few, centres, random_state=random)[0]
        kmeans = KMeans(centres, init=seeds, copy_x=False).fit(sample)
        return state | {"centres": kmeans.cluster_centers_}

    def _documents(
        self, table: BagTable, column: str, state: dict[str, Any]
    ) -> Iterator[dict[str, int]]:
        for row in range(len(table)):
            if "centres" not in state:
                yield probability_words(table, column, row, self.decimals)
                continue
            scaled, centres = _scaled(table.read(column, row), state), state["centres"]
            nearest = (scaled @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
            yield {f"word{word:03}": n for word, n in enumerate(np.bincount(nearest).tolist()) if n}


def _scaled(instances: np.ndarray, state: dict[str, Any]) -> np.ndarray:
    """Z-scores in single precision, which is ample for finding the nearest centre."""
    precision = np.promote_types(instances.dtype, np.float32)
    scaled = instances - state["mean"].astype(precision)
    scaled *= state["gain"].astype(precision)
    return np.ascontiguousarray(scaled, np.float32)
