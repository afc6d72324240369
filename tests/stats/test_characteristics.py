import numpy as np
import pandas as pd
import pytest
from scipy import stats as scipy_stats

from radmil import stats


def test_each_variable_gets_the_test_that_suits_it():
    rng = np.random.default_rng(0)
    bell = np.tile(scipy_stats.norm.ppf(np.linspace(0.01, 0.99, 40)), 2)
    X = pd.DataFrame(
        {
            "arm": np.repeat(["a", "b"], 40),
            "age": 60 + 10 * bell + np.repeat([0, 5], 40),
            "cea": np.exp(2 * bell),
            "sex": rng.choice(["F", "M"], 80),
            "rare": [1] * 4 + [0] * 76,
            "gaps": [np.nan] * 3 + [1, 2, 3, 1, 2, 3, 1] * 11,
        }
    )
    table = stats.cohort_table(X, "arm")
    tests = table.groupby("variable", sort=False).first()
    assert list(tests["test"]) == [
        "Welch's t",
        "Mann–Whitney",
        "Chi-square",
        "Fisher's exact",
        "Chi-square",
    ]
    peer = scipy_stats.ttest_ind(X["age"][:40], X["age"][40:], equal_var=False)
    assert tests["pvalue"]["age"] == pytest.approx(peer.pvalue)
    assert tests["pvalue"]["rare"] == pytest.approx(2 * scipy_stats.hypergeom.pmf(4, 80, 4, 40))
    assert tests["a (n = 40)"]["age"].startswith("60.0 ± ")
    assert list(table.iloc[-1, 1:5]) == ["Missing", "3", "3", "0"]
    three = stats.cohort_table(X[["age", "cea"]], np.arange(80) % 3)
    assert list(three["test"]) == ["ANOVA", "Kruskal–Wallis"]
    assert "test" not in stats.cohort_table(X)


def test_a_sparse_wide_table_gets_fishers_test():
    """Of the 20 ways to split aabbcc in halves, 12 are as uneven as aab | bcc."""
    table = stats.cohort_table(pd.DataFrame({"type": list("aabbcc")}), [0, 0, 0, 1, 1, 1])
    assert table["pvalue"][0] == pytest.approx(12 / 20, abs=0.02)


def test_icc_of_many_features_is_that_of_each():
    ratings = np.random.default_rng(0).normal(size=(12, 2, 5))
    ratings[..., 3], ratings[:, 1, 4] = 0.1, ratings[:, 0, 4]
    found = stats.icc(ratings)
    assert found[:3] == pytest.approx([stats.icc(ratings[..., k]) for k in range(3)])
    assert np.isnan(found[3])
    assert found[4] == pytest.approx(1)
