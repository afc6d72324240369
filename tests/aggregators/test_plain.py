import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import radmil
from radmil.aggregators import LikelihoodHistogram, SummaryStats, TfidfWords
from radmil.datasets import make_bags

PROBABILITIES = st.lists(st.lists(st.floats(0, 1), min_size=1, max_size=7), min_size=1, max_size=5)


def bags_of(rows):
    return [np.array(row)[:, None] for row in rows]


def test_histogram_worked_example_and_unseen_values():
    histogram = LikelihoodHistogram()
    table = histogram.fit_transform(bags_of([[0.101, 0.099, 0.8, 0.1], [0.8, 0.556]]))
    assert table.to_dict("list") == {
        "bag_plh_label0": [0.75, 0],
        "bag_plh_label1": [0.25, 1],
        "bag_plh_p0.10": [0.75, 0],
        "bag_plh_p0.56": [0, 0.5],
        "bag_plh_p0.80": [0.25, 0.5],
    }
    assert histogram.transform(bags_of([[0.33, 0.8]])).values.tolist() == [[0.5, 0.5, 0, 0, 0.5]]


@given(PROBABILITIES, PROBABILITIES)
def test_tfidf_equals_scikit_learn(training, new):
    def words(row):
        return [word for p in row for word in (f"p{np.round(p, 2):.2f}", f"label{int(p > 0.5)}")]

    expected = TfidfVectorizer(analyzer=words).fit(training).transform(new).toarray()
    np.testing.assert_allclose(
        TfidfWords().fit(bags_of(training)).transform(bags_of(new)), expected
    )


def test_a_codebook_finds_planted_instances():
    model = radmil.make_pipeline(TfidfWords(n_words=12), LogisticRegression(C=100))
    assert model.fit(*make_bags(60)).score(*make_bags(60, random_state=1)) > 0.9


def test_summary_equals_pandas():
    X, _ = make_bags(3, n_features=2, columns=("a", "b"))
    table = SummaryStats(["max", "std", "p25"]).fit_transform(X)
    bag = pd.DataFrame(X.at["P0002", "b"].instances)
    expected = [*bag.max(), *bag.std(ddof=0), *bag.quantile(0.25)]
    np.testing.assert_allclose(table.loc["P0002", "b_max_0":], expected, rtol=1e-5)


def test_vectors_are_not_taken_for_probabilities():
    with pytest.raises(radmil.InputError, match=r"P0001.*probabilities"):
        LikelihoodHistogram().fit(make_bags(3)[0])


WITHOUT_TORCH = """
import sys
class Absent:
    def find_spec(self, name, *_):
        if name in ("torch", "h5py"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, Absent())
import radmil
from sklearn.linear_model import LogisticRegression
steps = "instance_scorer", ["plh", "tfidf", "summary_stats"], LogisticRegression()
radmil.Signature(radmil.make_pipeline(*steps), cv=2).fit_transform(*radmil.datasets.make_bags(10))
print("plain steps ran")
from radmil.aggregators import Attention
"""


def test_without_torch_plain_steps_run_and_neural_ones_give_the_install_line():
    result = subprocess.run([sys.executable, "-c", WITHOUT_TORCH], capture_output=True, text=True)
    assert "plain steps ran" in result.stdout, result.stderr
    assert 'pip install ".[deep]"' in result.stderr


@given(st.sampled_from(["f2", "f4", "f8", "i4", "u1"]), st.integers(1, 40), st.integers(0, 99))
def test_summaries_equal_numpys_in_double_precision(dtype, rows, seed):
    offset = 1e7 if dtype in ("f8", "i4") else 100
    bag = (offset + 5 * np.random.default_rng(seed).normal(size=(rows, 3))).astype(dtype)
    names = ["mean", "max", "min", "std", "median", "sum"]
    expected = np.concatenate([getattr(np, name)(bag.astype(float), axis=0) for name in names])
    np.testing.assert_allclose(SummaryStats(names).fit_transform([bag]).iloc[0], expected, 1e-9)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_only_instances_that_are_not_finite_are_named(dtype, fault):
    bag = np.full((4, 2), -np.finfo(dtype).max, dtype)
    bag[2, 1] = fault
    with pytest.raises(radmil.InputError, match=r"in instances 2\. "):
        SummaryStats().fit_transform([bag])
