"""scikit-learn's checks. They pass tables of numbers, which count as bags of one instance."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator

import radmil
from radmil import Signature
from radmil.aggregators import InstanceScorer, LikelihoodHistogram, SummaryStats, TfidfWords
from radmil.core.bag import Bag

pytest.importorskip("torch")

from radmil.aggregators import Attention
from radmil.heads import MILClassifier, MILRegressor, MILSurvival

QUICK = {
    "aggregator": Attention(4, embedding=16, dropout=0),
    "epochs": 8,
    "lr": 0.03,
    "batch_size": 64,
}


class SurvivalFromNumbers(MILSurvival):
    """The checks know no survival outcome, so their y becomes the time of an event."""

    def _learn_outcome(self, y):
        y = y.astype(float).ravel()
        return super()._learn_outcome(radmil.survival(event=np.ones(len(y)), time=y - y.min()))

    def score(self, X, y):
        return self.predict(X).mean()


class HistogramOfNumbers(LikelihoodHistogram):
    """The checks know no probabilities, so their first feature is squashed into one."""

    def _squashed(self, table, column):
        bags = [Bag(np.tanh(bag[:, :1].astype(float)) ** 2) for bag in table.each(column)]
        return type(table)({column: bags}, table.index), column

    def _learn(self, table, column):
        return super()._learn(*self._squashed(table, column))

    def _describe(self, table, column):
        return super()._describe(*self._squashed(table, column))


class ScorerOfNumbers(InstanceScorer):
    """The checks compare numbers, so each bag gives way to its one instance."""

    def _score(self, *args):
        return np.vectorize(lambda bag: bag.instances[0, 0])(super()._score(*args))

    def fit_transform(self, X, y):
        return super().fit_transform(X, y).astype(float)


# These checks want fit_transform to equal fit and transform, which is the leak that cross-fitting
# exists to stop. With cross_fit=False, nothing is waived.
WAIVED_FOR_CROSS_FITTING = {"check_transformer_general", "check_transformer_data_not_an_array"}


@pytest.mark.parametrize(
    "estimator",
    [
        MILClassifier(**QUICK),
        MILRegressor(**QUICK),
        SurvivalFromNumbers(**QUICK),
        SummaryStats(),
        TfidfWords(n_words=3),
        HistogramOfNumbers(),
        ScorerOfNumbers(cv=2),
        ScorerOfNumbers(cross_fit=False),
        Signature(LogisticRegression(), cross_fit=False),
        Signature(LogisticRegression(), cv=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    failed = {
        r["check_name"]: str(r["exception"])[:200] for r in results if r["status"] == "failed"
    }
    waived = WAIVED_FOR_CROSS_FITTING if getattr(estimator, "cross_fit", False) else set()
    assert failed.keys() <= waived, failed
