import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import radmil
from radmil.core.splits import patient_folds
from radmil.heads import Ensemble, TunedClassifier
from radmil.heads.forest import ExtraTrees
from radmil.heads.grid_search import Routes, search_each, search_forest
from radmil.heads.linear_search import search_linear
from radmil.heads.tuned_families import FAMILIES

FEW_TREES = {"n_estimators": [5, 20], "max_depth": [3, None]}


def cohort(rows=160, columns=8, classes=2, **options):
    return make_classification(
        rows,
        columns,
        n_informative=4,
        n_classes=classes,
        n_clusters_per_class=1,
        random_state=1,
        **options,
    )


@parametrize_with_checks([TunedClassifier("svm", {"C": [0.1, 1]}, cv=2), Ensemble(5)])
def test_scikit_learn_checks(estimator, check, monkeypatch):
    logistic = FAMILIES["logistic"]()
    logistic.grid["C"] = [1]  # the checks fit a hundred times
    monkeypatch.setitem(FAMILIES, "logistic", lambda: logistic)
    check(estimator)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "name", ["svm", "logistic", "random_forest", "extra_trees", "lightgbm", "ensemble"]
)
def test_heads_learn_words_from_unscaled_tables_with_holes(name, classes):
    X, codes = cohort(classes=classes, class_sep=2)
    X = pd.DataFrame(X * 10.0 ** np.arange(8)).assign(flat=1.0, empty=np.nan).rename(columns=str)
    X.iloc[::9, 0] = np.nan
    y = np.array(["c", "a", "b"])[codes]
    small = {"ensemble": {"n_estimators": 20}, "svm": {}, "logistic": {}}
    with warnings.catch_warnings(action="error"):
        head = radmil.create(name, **small.get(name, {"grid": FEW_TREES})).fit(X[:100], y[:100])
        assert head.score(X[100:], y[100:]) > 0.85
    np.testing.assert_allclose(head.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("name", "plain", "grid", "scoring", "columns"),
    [
        ("svm", FAMILIES["svm"]().estimator, {"C": [0.001, 0.1]}, "roc_auc", 100),
        ("logistic", LogisticRegression(), {"C": [0.01, 1]}, "neg_log_loss", 100),
        ("logistic", LogisticRegression(), {"C": [0.01, 1]}, "balanced_accuracy", 8),
        (
            "lightgbm",
            FAMILIES["lightgbm"]().estimator,
            {"n_estimators": [3, 20]},
            "neg_log_loss",
            8,
        ),
        (KNeighborsClassifier(), KNeighborsClassifier(), {"n_neighbors": [1, 9]}, "roc_auc", 8),
    ],
)
def test_search_equals_grid_search_cv(name, plain, grid, scoring, columns):
    X, y = cohort(60, columns, class_sep=0.6)
    if isinstance(plain, LGBMClassifier | LinearSVC):
        plain.set_params(random_state=0)
    oracle = GridSearchCV(
        Pipeline([("scale", StandardScaler()), ("head", plain)]),
        {f"head__{key}": values for key, values in grid.items()},
        scoring=scoring,
        cv=patient_folds(X, y, 5),
    ).fit(X, y)
    head = TunedClassifier(name, grid, scoring=scoring).fit(X, y)
    expected = oracle.cv_results_["mean_test_score"]
    np.testing.assert_allclose(head.cv_results_["mean_test_score"], expected, atol=2e-3)
    assert head.best_score_ == pytest.approx(oracle.best_score_, abs=2e-3)


@given(st.sampled_from(["svm", "logistic"]), st.integers(1, 60), st.integers(0, 1000))
def test_the_path_of_penalties_equals_separate_fits(name, columns, seed):
    rng, family = np.random.default_rng(seed), FAMILIES[name]()
    X = rng.normal(size=(50, columns))
    y = (X[:, 0] + rng.choice([0, 1]) * rng.normal(size=50) > 0.5).astype(int)
    y[:2] = 0, 1
    task = [{"C": C} for C in family.grid["C"]], X[:30], y[:30], X[30:]
    exact = clone(family.estimator).set_params(tol=1e-10, max_iter=100_000)
    found, expected = search_linear(family.estimator, *task), search_each(exact, *task)
    np.testing.assert_allclose(list(found), list(expected), atol=2e-3)


def test_xgboost_shares_its_longest_run():
    pytest.importorskip("xgboost")
    (X, y), family = cohort(), FAMILIES["xgboost"]()
    task = family.estimator, [{"n_estimators": 3}, {"n_estimators": 12}], X[:100], y[:100], X[100:]
    np.testing.assert_allclose(list(family.search(*task)), list(search_each(*task)), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_extra_trees_agree_with_scikit_learns(classes):
    X, y = cohort(classes=classes)
    ours, theirs = (
        kind(400, random_state=0).fit(X[:100], y[:100])
        for kind in (ExtraTrees, ExtraTreesClassifier)
    )
    assert np.abs(ours.predict_proba(X[100:]) - theirs.predict_proba(X[100:])).mean() < 0.025
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.04)
    with pytest.raises(ValueError, match="8 columns, not 3"):
        ours.predict(X[:, :3])


@pytest.mark.parametrize(("depth", "split"), [(None, 2), (2, 2), (None, 30), (3, 15)])
def test_a_pruned_tree_equals_one_grown_with_those_limits(depth, split):
    X, y = cohort(flip_y=0.2)
    X, indicators = X[:, :1], np.eye(2)[y]  # one column leaves no tie for chance to break
    full = DecisionTreeRegressor().fit(X[:100], indicators[:100])
    limited = DecisionTreeRegressor(max_depth=depth, min_samples_split=split)
    expected = limited.fit(X[:100], indicators[:100]).predict(X[100:])
    found = Routes([full.tree_, full.tree_], X[100:]).probabilities(2, depth, split)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_shared_forests_agree_with_separate_ones(kind):
    X, y = cohort()
    task = (kind(200, random_state=0), [{"max_depth": 2}, {}], X[:100], y[:100], X[100:])
    shared, separate = np.array(list(search_forest(*task))), np.array(list(search_each(*task)))
    assert np.abs(shared - separate).mean() < 0.03 < np.abs(shared - separate[::-1]).mean()


def test_smote_sees_training_folds_only(monkeypatch):
    sizes, resample = [], SMOTE.fit_resample
    monkeypatch.setattr(
        SMOTE, "fit_resample", lambda s, X, y: sizes.append(len(X)) or resample(s, X, y)
    )
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(100, 30)), np.arange(100) < 15
    head = TunedClassifier("extra_trees", FEW_TREES, smote=True).fit(X, y)
    assert sizes == [80] * 5 + [100]
    assert head.best_score_ < 0.75


@pytest.mark.parametrize("head", [TunedClassifier("svm", smote=True), Ensemble(5)], ids=repr)
def test_no_training_row_or_id_is_kept(head):
    X, y = cohort(weights=[0.7])
    X = pd.DataFrame(X, index=[f"secret{number}" for number in range(len(X))])
    stored = pickle.dumps(head.fit(X, y))
    assert b"secret" not in stored
    cells = np.concatenate([X.to_numpy(), head.standardize_.transform(X.to_numpy())]).ravel()
    assert not any(cell.tobytes() in stored for cell in cells)


def test_svm_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    truth = 1 / (1 + np.exp(1 - 2 * X[:, 0]))
    y = rng.random(3000) < truth
    found = TunedClassifier("svm").fit(X[:1000], y[:1000]).predict_proba(X[1000:])[:, 1]
    assert log_loss(y[1000:], found) < log_loss(y[1000:], truth[1000:]) + 0.01


@pytest.mark.parametrize("head", [TunedClassifier("svm"), TunedClassifier("logistic")], ids=repr)
def test_inner_folds_keep_groups_whole(head):
    patient = np.repeat(np.arange(40), 3)
    X, y = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 60))[patient]), patient % 2
    head.set_params(scoring="roc_auc")
    assert head.fit(X, y).best_score_ > 0.9
    assert head.fit(X.set_axis(pd.MultiIndex.from_arrays([X.index, patient])), y).best_score_ < 0.75


@pytest.mark.parametrize("positives", [1, 2, 3])
def test_a_tiny_class_still_fits(positives):
    y = np.arange(20) < positives
    X = np.random.default_rng(0).normal(size=(20, 2)) + 5 * y[:, None]
    head = TunedClassifier("svm", smote=True).fit(X, y)
    assert roc_auc_score(y, head.predict_proba(X)[:, 1]) == 1


def test_bad_settings_are_named():
    X, y = cohort()
    for head, message in [
        (TunedClassifier("extra_tree"), "Did you mean 'extra_trees'"),
        (TunedClassifier("svm", {"c": [1]}), "Did you mean 'C'"),
        (TunedClassifier(scoring="auc_roc"), "no scoring"),
    ]:
        with pytest.raises(radmil.InputError, match=message):
            head.fit(X, y)
    with pytest.raises(radmil.InputError, match="use the head 'cox'"):
        Ensemble().fit(X, radmil.survival(y, np.ones(len(y))))
