import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import LassoCV, LogisticRegression, MultiTaskLassoCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.duration.hazard_regression import PHReg

import radmil
from radmil.core.splits import patient_folds
from radmil.selection import (
    MRMR,
    CorrelationFilter,
    LassoSelector,
    Standardize,
    UnivariateFilter,
    radiomics_selection,
)

SELECTORS = {
    "univariate": UnivariateFilter,
    "correlation": CorrelationFilter,
    "mrmr": lambda: MRMR(5),
    "lasso": lambda: LassoSelector(cv=3, n_alphas=12),
}


def table(rows=80, columns=30, seed=0):
    """Correlated columns on many scales, and outcomes of each kind that follow f00 and f01."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    X = pd.DataFrame(z * 10.0 ** rng.integers(-3, 4, columns))
    X.columns = [f"f{number:02d}" for number in range(columns)]
    signal = 1.5 * (z[:, 0] - z[:, 1]) + 0.5 * rng.normal(size=rows)
    return X, {
        "binary": np.where(signal > np.median(signal), "yes", "no"),
        "multiclass": pd.qcut(signal, 3, labels=False),
        "numbers": signal,
        "survival": radmil.survival(rng.random(rows) < 0.8, rng.exponential(np.exp(-signal))),
    }


def with_holes(X, share=0.1):
    return X.mask(np.random.default_rng(1).random(X.shape) < share)


@pytest.fixture(scope="module")
def mrmr_package():
    with warnings.catch_warnings():  # importing it silences all warnings
        return pytest.importorskip("mrmr")


@parametrize_with_checks([*(make() for make in SELECTORS.values()), Standardize()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "numbers", "survival"])
@pytest.mark.parametrize("name", SELECTORS)
def test_planted_columns_are_kept_and_useless_ones_dropped(name, kind):
    X, outcomes = table()
    X = with_holes(X, 0.03).assign(flat=0.1, empty=np.nan, huge=X["f05"] * 1e200)
    X.loc[0, "f07"] = np.inf
    with warnings.catch_warnings(action="error"):
        kept = SELECTORS[name]().fit_transform(X, outcomes[kind])
    assert {"f00", "f01"} <= set(kept) and not {"flat", "empty"} & set(kept)
    pd.testing.assert_frame_equal(kept, X[kept.columns])


@given(st.sampled_from(list(SELECTORS)), st.integers(0, 999))
def test_choice_ignores_column_order(name, seed):
    X, outcomes = table(40, 12, seed)
    X = X.assign(twin=X["f00"], a_twin=X["f01"])
    shuffled = X.sample(frac=1, axis=1, random_state=seed)
    one, other = (SELECTORS[name]().fit(T, outcomes["binary"]) for T in (X, shuffled))
    assert list(X.columns[one.selected_]) == list(shuffled.columns[other.selected_])


def test_pvalues_equal_scipys():
    X, outcomes = table()
    X = with_holes(X)
    y = outcomes["binary"]
    expected = stats.ttest_ind(X[y == "yes"], X[y == "no"], nan_policy="omit").pvalue
    selector = UnivariateFilter().fit(X.iloc[:, ::-1], y)
    np.testing.assert_allclose(selector.pvalues_[::-1], expected)
    np.testing.assert_array_equal(selector.get_support()[::-1], expected < 0.05)

    y = outcomes["multiclass"]
    expected = stats.f_oneway(*(X[y == label] for label in range(3)), nan_policy="omit").pvalue
    np.testing.assert_allclose(UnivariateFilter().fit(X, y).pvalues_, expected)

    y = outcomes["numbers"]
    expected = [stats.pearsonr(c.dropna(), y[c.notna()]).pvalue for _, c in X.items()]
    np.testing.assert_allclose(UnivariateFilter().fit(X, y).pvalues_, expected)


def test_survival_score_test_equals_statsmodels():
    X, outcomes = table(columns=4)
    y = radmil.survival(outcomes["survival"]["event"], outcomes["survival"]["time"].round(1))
    models = [PHReg(y["time"], X[[name]], y["event"], ties="efron") for name in X]
    expected = [-(m.score(np.zeros(1)) ** 2 / m.hessian(np.zeros(1))).item() for m in models]
    np.testing.assert_allclose(UnivariateFilter().fit(X, y).scores_, expected)


@pytest.mark.parametrize("holes", [0, 0.1])
def test_correlation_filter_equals_a_plain_loop(holes):
    X, outcomes = table(60, 600)
    X, y = with_holes(X, holes), outcomes["numbers"]
    r, kept = X.corr().abs(), []
    for name in X.columns[np.argsort(-UnivariateFilter().fit(X, y).scores_)]:
        if not (r.loc[name, kept] > 0.5).any():
            kept.append(name)
    assert 10 < len(kept) < 590
    assert list(X.columns[CorrelationFilter(0.5).fit(X, y).selected_]) == kept


@pytest.mark.parametrize(("kind", "holes"), [("binary", 0), ("multiclass", 0.1), ("numbers", 0.1)])
def test_mrmr_makes_the_packages_picks(mrmr_package, kind, holes):
    X, outcomes = table()
    X, y = with_holes(X, holes).assign(flat=1.0), pd.Series(outcomes[kind])
    oracle = mrmr_package.mrmr_regression if kind == "numbers" else mrmr_package.mrmr_classif
    with warnings.catch_warnings(action="ignore"):
        expected = oracle(X, y, K=10, n_jobs=1, show_progress=False)
    assert list(X.columns[MRMR(10).fit(X, y).selected_]) == expected


def test_mrmr_makes_the_packages_picks_on_real_features(mrmr_package, real_data):
    X = pd.read_csv(real_data / "radiomics_tables" / "WORC-Liver.csv.gz", index_col="ID")
    y = X.pop("Target")
    X = X.iloc[:, ::5]
    with warnings.catch_warnings(action="ignore"):
        expected = mrmr_package.mrmr_classif(X, y, K=16, n_jobs=1, show_progress=False)
    assert list(X.columns[MRMR(16).fit(X, y).selected_]) == expected


@pytest.mark.parametrize("kind", ["binary", "multiclass", "numbers"])
def test_lasso_equals_scikit_learns(kind):
    X, outcomes = table()
    y = outcomes[kind]
    selector = LassoSelector(cv=5).fit(X, y)
    target = {"binary": y == "yes", "multiclass": pd.get_dummies(y), "numbers": y}[kind]
    oracle = (MultiTaskLassoCV if kind == "multiclass" else LassoCV)(
        alphas=selector.alphas_, cv=patient_folds(X, y, 5)
    ).fit(stats.zscore(X), target.astype(float))
    coef = np.linalg.norm(oracle.coef_, axis=0) if kind == "multiclass" else oracle.coef_
    assert selector.alpha_ == oracle.alpha_
    np.testing.assert_allclose(selector.mse_path_, oracle.mse_path_, rtol=0.02)
    np.testing.assert_allclose(selector.coef_, coef, atol=2e-3)
    assert selector.coef_path_.shape == (30, 50) and not selector.coef_path_[:, 0].any()


def test_lasso_keeps_groups_whole():
    """Copies of a patient on both sides of a split would reward keeping all the noise."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(24), 4)
    X, y = pd.DataFrame(rng.normal(size=(24, 40))[patient]), patient % 2
    grouped = X.set_axis(pd.MultiIndex.from_arrays([X.index, patient]))
    assert LassoSelector().fit(X, y).mse_path_.mean(axis=1).min() < 0.05
    assert LassoSelector().fit(grouped, y).mse_path_.mean(axis=1).min() > 0.15


@pytest.mark.parametrize("cells", [0.0, np.nan, [[1, 2], [1, 2], [3, 1], [3, 1]] * 5])
def test_chain_gives_a_usable_model_when_nothing_passes(cells):
    X, y = pd.DataFrame(cells, index=range(20), columns=["a", "b"]), np.arange(20) % 2
    model = radmil.make_pipeline(radiomics_selection(), LogisticRegression()).fit(X, y)
    assert len(model[:-1].get_feature_names_out()) == 1
    np.testing.assert_allclose(model.predict_proba(X), 0.5, atol=1e-3)


def test_input_is_left_unchanged():
    X, outcomes = table()
    for values in (with_holes(X), np.ascontiguousarray(X), np.asfortranarray(X).copy()):
        before = values.copy()
        radiomics_selection().fit(values, outcomes["binary"])
        Standardize().fit_transform(values)
        np.testing.assert_array_equal(values, before)


def test_bad_input_is_named():
    X, outcomes = table()
    y = outcomes["binary"]
    with pytest.raises(radmil.InputError, match=r"'sex' holds 'male'.*Clinical"):
        MRMR(3).fit(X.assign(sex="male"), y)
    with pytest.raises(radmil.InputError, match="k must be a whole number"):
        MRMR(0).fit(X, y)
    with pytest.raises(radmil.InputError, match="index of y disagrees"):
        MRMR(3).fit(X, pd.Series(y)[::-1])
    with pytest.raises(ValueError, match="feature names should match"):
        MRMR(3).fit(X, y).transform(X.iloc[:, ::-1])
