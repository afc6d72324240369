import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import zscore
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.utils import estimator_checks
from statsmodels.duration.hazard_regression import PHReg

import radmil
from radmil.heads import Cox


def cohort(rows=120, columns=6, seed=0, decimals=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    time, seen = rng.exponential(np.exp(X[:, 1] - X[:, 0])), rng.exponential(3, rows)
    return X, radmil.survival(time < seen, np.minimum(time, seen).round(decimals))


# The rest of scikit-learn's checks fit on labels or numbers, which are no survival outcome.
@pytest.mark.parametrize(
    "check",
    ["no_attributes_set_in_init", "get_params_invariance", "set_params", "estimators_unfitted"],
)
def test_scikit_learn_checks(check):
    getattr(estimator_checks, f"check_{check}")("Cox", Cox())


def test_without_a_penalty_it_equals_statsmodels():
    X, y = cohort()
    X = X * [1, 100, 0.01, 1, 1, 1] + 50
    expected = PHReg(y["time"], X, y["event"], ties="efron").fit().params
    np.testing.assert_allclose(Cox(alpha=0).fit(X, y).coef_, expected, rtol=1e-4)


@given(
    l1_ratio=st.sampled_from([0, 0.5, 1]),
    alpha=st.sampled_from([0.002, 0.02, 0.15]),
    columns=st.sampled_from([6, 20, 150]),
    decimals=st.integers(0, 2),
    seed=st.integers(0, 1000),
)
def test_penalised_fits_are_optimal_for_statsmodels_likelihood(
    l1_ratio, alpha, columns, decimals, seed
):
    X, y = cohort(50, columns, seed, decimals)
    X[:, -1] = X[:, 0] + X[:, -1] / 20
    X = zscore(X)
    beta = Cox(alpha, l1_ratio).fit(X, y).coef_
    pull = PHReg(y["time"], X, y["event"], ties="efron").score(beta) / len(X)
    pull -= alpha * (1 - l1_ratio) * beta
    used = beta != 0
    np.testing.assert_allclose(pull[used], alpha * l1_ratio * np.sign(beta[used]), atol=1e-5)
    assert (np.abs(pull[~used]) <= alpha * l1_ratio + 1e-5).all()


@pytest.mark.parametrize("alpha", [None, 0])
def test_constant_and_perfect_predictors_give_finite_risks(alpha):
    X, y = cohort(40, decimals=6)
    assert not Cox(alpha).fit(np.ones_like(X), y).predict(X).any()
    perfect = -y["time"].argsort().argsort()[:, None]
    assert Cox(alpha).fit(perfect, y).score(perfect, y) == 1


@pytest.mark.parametrize(("l1_ratio", "least"), [(0, 0.58), (1, 0.72)])
def test_default_penalty_finds_the_signal_among_more_columns_than_patients(l1_ratio, least):
    X, y = cohort(500, 150)
    X[::7, 0] = np.nan
    assert Cox(l1_ratio=l1_ratio).fit(X[:100], y[:100]).score(X[100:], y[100:]) > least


def test_survival_curves_follow_the_true_ones():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=3000)})
    y = radmil.survival(np.ones(3000), rng.exponential(np.exp(-X["x"].to_numpy())))
    curves = Cox().fit(X, y).predict_survival_function(X[:50], [0, 0.5, 2])
    np.testing.assert_allclose(curves, np.exp(-np.outer(np.exp(X[:50]), [0, 0.5, 2])), atol=0.04)


def test_it_works_in_a_grid_search_after_selection():
    X, y = cohort(columns=20)
    model = radmil.make_pipeline("univariate", "cox")
    search = GridSearchCV(model, {"cox__alpha": [0.01, 1]}, cv=KFold(3)).fit(X, y)
    assert search.best_score_ > 0.7


def test_outcomes_without_events_or_times_are_refused():
    X, y = cohort()
    with pytest.raises(radmil.InputError, match="None of the 120 patients had the event"):
        Cox().fit(X, radmil.survival(np.zeros(120), y["time"]))
    with pytest.raises(radmil.InputError, match="needs a survival outcome"):
        Cox().fit(X, y["event"])
