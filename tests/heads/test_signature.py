import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import radmil
from radmil import InputError, Signature
from radmil.aggregators import InstanceScorer, SummaryStats
from radmil.datasets import make_bags


class Counted(LogisticRegression):
    fits = 0

    def fit(self, X, y):
        Counted.fits += 1
        return super().fit(X, y)


class ShiftedRisk(BaseEstimator):
    """A risk whose offset differs wildly between fits."""

    def fit(self, X, y):
        self.offset_ = y["time"].sum()
        return self

    def predict(self, X):
        return np.asarray(X)[:, 0] + self.offset_


def noise(seed, patients=80, features=200):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(patients, features))), np.arange(patients) % 2


def mean_auc(signature, cohorts):
    return np.mean([roc_auc_score(y, signature.fit_transform(X, y)) for X, y in cohorts])


def test_scores_equal_cross_val_predict():
    X, y = noise(0, features=3)
    signature = Signature(LogisticRegression(), name="rad", cv=KFold(4))
    expected = cross_val_predict(LogisticRegression(), X, y, cv=KFold(4), method="predict_proba")
    np.testing.assert_allclose(signature.fit_transform(X, y)["rad"], expected[:, 1])
    whole = LogisticRegression().fit(X, y).predict_proba(X)
    np.testing.assert_allclose(signature.transform(X)["rad"], whole[:, 1])


@pytest.mark.parametrize("inner", [[], [Signature(LogisticRegression(), cv=3)]])
def test_selection_on_noise_does_not_leak(inner):
    model = radmil.make_pipeline(SelectKBest(k=5), *inner, LogisticRegression())
    cohorts = [(X.to_numpy(), y) for X, y in map(noise, range(4))]
    assert mean_auc(Signature(model, cv=3), cohorts) < 0.6
    assert mean_auc(Signature(model, cross_fit=False), cohorts) > 0.7


def test_grouped_noise_does_not_leak():
    def lesions(seed):
        X, y = noise(seed, 40, 10)
        rows = np.repeat(np.arange(40), 3)
        return X.iloc[rows].set_axis(pd.MultiIndex.from_arrays([range(120), rows])), y[rows]

    signature, cohorts = Signature(KNeighborsClassifier(1)), [lesions(seed) for seed in range(5)]
    assert mean_auc(signature, cohorts) < 0.6
    assert mean_auc(signature, [(X.droplevel(1), y) for X, y in cohorts]) > 0.9
    with pytest.raises(InputError, match="both sides"):
        signature.set_params(cv=[(np.r_[1:120], np.r_[0]), (np.r_[0], np.r_[1:120])])
        signature.fit_transform(*cohorts[0])


def test_each_folds_risk_is_centred():
    X, _ = noise(0, features=1)
    y = radmil.survival(event=np.arange(80) % 2, time=np.arange(80))
    signature = Signature(ShiftedRisk())
    np.testing.assert_allclose(signature.fit_transform(X, y), X, atol=0.3)
    np.testing.assert_allclose(signature.transform(X), X - X.mean(), atol=1e-9)


@pytest.mark.parametrize("nesting", ["scorer", "union", "twice"])
def test_cross_fitting_does_not_nest(nesting):
    last = ExtraTreesClassifier(3)
    scorer = radmil.make_pipeline(InstanceScorer(Counted(), cv=3), ["plh", "tfidf"], last)
    inner = Signature(radmil.make_pipeline(SummaryStats(), Counted()), cv=3)
    model = {
        "scorer": scorer,
        "union": radmil.make_pipeline([inner, SummaryStats()], last),
        "twice": radmil.make_pipeline(Signature(scorer), last),
    }[nesting]
    X, y = make_bags(20)
    Counted.fits, signature = 0, Signature(model)
    assert signature.fit_transform(X, y).index.equals(X.index)
    assert signature.transform(X).shape == (20, 1)
    assert Counted.fits == 3 + 1


def test_many_classes_give_a_column_each_and_a_lone_class_is_refused():
    X, _ = noise(0, 30, 3)
    y = np.array(["a", "b", "c"] * 10)
    scores = Signature(LogisticRegression(), name="s").fit_transform(X, y)
    assert list(scores) == ["s_a", "s_b", "s_c"]
    y[0] = "d"
    with pytest.raises(InputError, match="class d"):
        Signature(LogisticRegression()).fit_transform(X, y)


def test_the_score_is_for_the_class_that_the_report_calls_positive():
    X = pd.DataFrame({"size": np.arange(40.0)})
    y = np.where(X["size"] >= 20, "mets", "no mets")
    scores = np.ravel(Signature(LogisticRegression()).fit_transform(X, y))
    assert scores[20:].mean() > 0.7 > 0.3 > scores[:20].mean()
