import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from scipy import stats as scipy_stats
from scipy.special import expit, logit

import radmil
from radmil import stats
from tests.stats.reference_data import synthetic_survival


def predictors(n=150, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc")), rng


@given(st.integers(0, 10**6), st.booleans())
def test_cox_equals_statsmodels(seed, tied):
    X, _ = predictors(60, seed)
    y = synthetic_survival(X["a"], seed, tied)
    peer = sm.PHReg(y["time"], X, y["event"], ties="efron").fit()
    table = stats.fit_regression(X, y).table
    assert list(table["coef"]) == pytest.approx(peer.params, abs=1e-6)
    assert list(table["se"]) == pytest.approx(peer.bse, abs=1e-6)


@given(st.integers(0, 10**6), st.sampled_from([1e-9, 1, 1e9]))
def test_logistic_equals_statsmodels_in_any_unit(seed, unit):
    X, rng = predictors(seed=seed)
    y = rng.random(len(X)) < expit(X["a"])
    peer = sm.Logit(y, sm.add_constant(X)).fit(disp=False)
    table = stats.fit_regression(X.assign(a=X["a"] * unit), y).table
    assert list(table["coef"] * [unit, 1, 1]) == pytest.approx(list(peer.params[1:]), abs=1e-6)
    assert list(table["pvalue"]) == pytest.approx(list(peer.pvalues[1:]), abs=1e-6)


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    X = pd.DataFrame({"exposed": [0] * 20 + [1] * 8})
    fitted = stats.fit_regression(X, [0] * 15 + [1] * 13)
    assert fitted.firth
    assert fitted.table["ratio"][0] == pytest.approx((8.5 / 0.5) / (5.5 / 15.5), rel=1e-3)
    ratio_test = scipy_stats.chi2_contingency([[15, 5], [0, 8]], False, "log-likelihood")
    assert fitted.pvalues["exposed"] == pytest.approx(ratio_test.pvalue, rel=1e-4)


def test_firth_for_cox_maximises_the_penalised_likelihood():
    X, _ = predictors(50)
    y = synthetic_survival(X["a"], tied=True)
    X = X[["a"]].assign(spared=1.0 * (~y["event"] & (X["b"] > 0)))
    peer = sm.PHReg(y["time"], X, y["event"], ties="efron")
    best = optimize.minimize(
        lambda b: -peer.loglike(b) - np.linalg.slogdet(-peer.hessian(b))[1] / 2, [0, 0]
    )
    fitted = stats.fit_regression(X, y)
    assert fitted.firth
    assert list(fitted.table["coef"]) == pytest.approx(best.x, abs=1e-3)


@given(st.integers(0, 10**6), st.integers(5, 120), st.booleans())
def test_a_perfect_predictor_gets_a_finite_fit(seed, n, survival):
    X, _ = predictors(n, seed)
    y = (
        radmil.survival([1] * n, X["a"].rank(ascending=False))
        if survival
        else X["a"].rank() > n / 2
    )
    fitted = stats.fit_regression(X[["a", "b"]], y)
    assert np.isfinite(fitted.table[["coef", "se"]]).all(axis=None)
    assert fitted.firth


def test_collinear_and_constant_columns_are_named_and_change_nothing():
    X, _ = predictors()
    y = synthetic_survival(X["a"])
    table = stats.multivariable_table(X.assign(twin=X["a"] - X["b"], flat=0.1, word="x"), y)
    assert list(table["note"]) == [""] * 3 + ["constant or collinear"] * 3
    assert list(table["coef"][:3]) == pytest.approx(list(stats.multivariable_table(X, y)["coef"]))


def test_tables_count_the_patients_that_they_leave_out():
    X, rng = predictors()
    y = rng.random(len(X)) < 0.5
    X.loc[:9, "b"] = np.nan
    assert list(stats.univariable_table(X, y)["missing"]) == [0, 10, 0]
    assert list(stats.multivariable_table(X, y)["n"]) == [140] * 3
    with pytest.raises(radmil.InputError, match=r"Patients 0, 1.*'b' is missing"):
        stats.fit_regression(X, y)


def test_levels_ignore_case_and_absence_is_the_reference():
    X = pd.DataFrame({"arm": ["chemo", "None", " Chemo", "none"] * 10})
    y = np.random.default_rng(0).random(40) < 0.5
    (row,) = stats.multivariable_table(X, y).itertuples()
    assert (row.level.casefold(), row.reference) == ("chemo", "None")
    with pytest.raises(radmil.InputError, match="Did you mean 'None'"):
        stats.multivariable_table(X, y, reference={"arm": "nome"})


def test_calibration_line_equals_statsmodels_and_sees_overconfidence():
    X, rng = predictors(2000)
    y, p = rng.random(2000) < expit(X["a"]), expit(2 * X["a"])
    line = stats.calibration_line(y, p)
    assert line.slope.low < 0.5 < line.slope.high < 1
    peer = sm.GLM(y, np.ones(2000), sm.families.Binomial(), offset=logit(p)).fit()
    assert [line.intercept.low, line.intercept.high] == pytest.approx(list(peer.conf_int().iloc[0]))
    assert stats.hosmer_lemeshow(y, p, held_out=True).pvalue < 1e-6
    curve = stats.calibration_curve(y, expit(X["a"]))
    assert list(curve["observed"]) == pytest.approx(list(curve["predicted"]), abs=0.09)


def test_calibration_copes_with_constant_and_certain_predictions():
    y = [0, 1, 1, 0] * 5
    assert len(stats.calibration_curve(y, [0.5] * 20)) == 1
    assert np.isnan(stats.calibration_line(y, [0.5] * 20).slope.value)
    assert stats.hosmer_lemeshow(y, y, held_out=True).statistic == 0
    assert np.isfinite(stats.calibration_line(y, 1 - np.array(y)).intercept.value)
