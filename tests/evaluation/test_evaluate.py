import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    RepeatedStratifiedKFold,
    cross_val_score,
)
from sklearn.svm import LinearSVC

import radmil
from radmil import InputError, evaluate
from radmil.evaluation.new_patients import predict, validate
from radmil.extractors import Clinical, Extractor
from radmil.selection import MRMR

CALLS = Counter()


class Doubler(Extractor):
    def __init__(self, column, cache=True):
        self.column = column
        self.cache = cache

    def extract(self, patient):
        CALLS[patient.name] += 1
        if patient[self.column] > 100:
            raise InputError(f"{self.column} is too large.")
        return {f"{self.column}_twice": 2 * patient[self.column]}


class Counted(LogisticRegression):
    def fit(self, X, y):
        if CALLS["fit"] + 1 == CALLS["stop at"]:
            raise KeyboardInterrupt
        CALLS["fit"] += 1
        return super().fit(X, y)


@pytest.fixture(autouse=True)
def _no_calls_yet():
    CALLS.clear()


def cohort(rows=60, seed=0, prefix="P"):
    rng = np.random.default_rng(seed)
    index = [f"{prefix}{number:03d}" for number in range(rows)]
    y = pd.Series(rng.permutation(rows) % 2, index=index, name="label")
    X = pd.DataFrame(rng.normal(size=(rows, 3)), index=index, columns=["a", "b", "c"])
    return X.assign(a=X["a"] + 1.5 * y), y


def test_auc_equals_cross_val_score_on_the_same_splitter():
    X, y = cohort()
    cv = RepeatedStratifiedKFold(n_splits=4, n_repeats=2, random_state=1)
    models = {"logistic": LogisticRegression(), "svm": LinearSVC()}
    result = evaluate(models, X, y, cv=cv)
    for name, model in models.items():
        row = result.summary.loc[name]
        assert row["auc"] == pytest.approx(
            cross_val_score(model, X, y, cv=cv, scoring="roc_auc").mean()
        )
        assert row["auc_low"] < row["auc"] < row["auc_high"]
        assert not hasattr(model, "coef_")
    folds = result.predictions.pivot(index=["repeat", "patient"], columns="model", values="fold")
    assert folds.shape == (120, 2) and (folds["logistic"] == folds["svm"]).all()
    assert json.loads(json.dumps(result.record))["validation"]["repeats"] == 2


def test_repeats_do_not_narrow_the_interval():
    X, y = cohort()
    once, often = (evaluate(LogisticRegression(), X, y, repeats=r).summary.iloc[0] for r in (1, 10))
    assert often["auc_high"] - often["auc_low"] > 0.75 * (once["auc_high"] - once["auc_low"])


def test_holdout_and_external_patients_touch_neither_model_nor_threshold():
    (X, y), other = cohort(100), cohort(40, 1, "E")
    result = evaluate(LogisticRegression(), X, y, cv=3, holdout=0.3, external={"north": other})
    patients = result.predictions.groupby("cohort")["patient"].agg(set)
    assert (len(patients["cv"]), len(patients["holdout"])) == (70, 30)
    assert not patients["cv"] & patients["holdout"]
    training = sorted(patients["cv"])
    plain = LogisticRegression().fit(X.loc[training], y[training])
    expected = roc_auc_score(other[1], plain.predict_proba(other[0])[:, 1])
    assert result.summary.loc["model", "north_auc"] == pytest.approx(expected)
    assert result.thresholds == evaluate(plain, X.loc[training], y[training]).thresholds

    again = validate(result.models["model"], other[0].assign(note="unused"), other[1])
    assert again.summary.loc["model", "auc"] == pytest.approx(expected)
    external = result.predictions.query("cohort == 'north'")
    assert list(predict(result.models["model"], other[0])["predicted"]) == list(
        external["predicted"]
    )


def test_a_forests_threshold_is_not_pushed_to_its_perfect_training_scores():
    X, y = cohort(200)
    rare = X.index[(y == 0) | (np.arange(200) % 4 == 0)]
    result = evaluate(ExtraTreesClassifier(30), X.loc[rare], y[rare], cv=3)
    assert result.thresholds["model"] == pytest.approx(y[rare].mean())
    assert result.summary.loc["model", "sensitivity"] > 0.55


@given(st.integers(0, 999), st.integers(6, 20))
def test_no_split_divides_a_group(seed, count):
    X, y = cohort(80, seed)
    X["site"] = [f"site {k}" for k in np.arange(80) % count]
    rows = evaluate(
        DummyClassifier(), X, y, cv=3, holdout=0.3, groups="site", random_state=seed
    ).predictions
    assert sorted(rows["patient"]) == list(X.index)
    assert (rows.groupby("group")[["cohort", "fold"]].nunique() == 1).all(axis=None)


def test_the_group_column_of_a_cohort_file_is_no_predictor(tmp_path):
    X, y = cohort()
    X.assign(site=np.arange(60) % 6).to_csv(tmp_path / "cohort.csv", index_label="id")
    table = radmil.read_cohort(tmp_path / "cohort.csv", group_column="site")
    result = evaluate(LogisticRegression(), table, y)
    assert list(result.models["model"].feature_names_in_) == ["a", "b", "c"]
    assert (result.predictions.groupby("group")["fold"].nunique() == 1).all()


def test_a_constant_model_scores_a_half_in_grouped_folds():
    X, y = cohort()
    sites = (X["a"].rank() // 16).to_numpy()
    result = evaluate(DummyClassifier(), X, y, cv=LeaveOneGroupOut(), groups=sites)
    assert result.summary.loc["model", "auc"] == 0.5


def test_selection_within_folds_finds_nothing_in_noise():
    aucs = []
    for seed in range(6):
        X = np.random.default_rng(seed).normal(size=(50, 500))
        result = evaluate(
            radmil.make_pipeline(MRMR(10), LogisticRegression()), X, np.arange(50) % 2
        )
        aucs.append(result.summary.loc["model", "auc"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.1)
    assert list(result.selected.groupby("fold").size()) == [10] * 5


@pytest.mark.parametrize(
    ("words", "named", "positive"),
    [
        (["benign", "malignant"], None, "malignant"),
        (["control", "case"], None, "case"),
        (["low", "high"], None, "high"),
        (["yes", "no"], "No", "no"),
        ([False, True], None, True),
    ],
)
def test_positive_class(words, named, positive):
    X, y = cohort()
    result = evaluate(LogisticRegression(), X, y.map(dict(enumerate(words))), positive=named)
    assert result.positive == positive and repr(positive) in repr(result)
    rows = result.predictions
    assert np.corrcoef(rows["score"], X.loc[rows["patient"], "a"])[0, 1] > 0.8
    assert result.summary.loc["model", ["auc", "sensitivity", "specificity"]].min() > 0.6


def test_three_classes_equal_scikit_learn():
    X, _ = cohort(90)
    y = pd.qcut(X["a"] + X.pop("b"), 3, labels=["low", "mid", "high"]).astype(str).rename("grade")
    cv = RepeatedStratifiedKFold(n_splits=3, n_repeats=1, random_state=0)
    expected = cross_val_score(LogisticRegression(), X, y, cv=cv, scoring="roc_auc_ovr").mean()
    result = evaluate(LogisticRegression(), X, y, cv=cv)
    assert result.summary.loc["model", "auc"] == pytest.approx(expected)


def test_numbers_equal_scikit_learn():
    X, _ = cohort()
    y, cv = 2 * X["a"] + X.pop("b"), KFold(3)
    errors = cross_val_score(LinearRegression(), X, y, cv=cv, scoring="neg_mean_absolute_error")
    summary = evaluate(LinearRegression(), X, y, cv=cv).summary
    assert summary.loc["model", "mae"] == pytest.approx(-errors.mean())


def test_survival_has_risk_groups_and_curves(tmp_path):
    X, _ = cohort(120)
    rng = np.random.default_rng(0)
    y = radmil.survival(rng.random(120) < 0.8, rng.exponential(np.exp(-X["a"].to_numpy())))
    models = {"cox": radmil.make_pipeline("radiomics_selection", "cox"), "nomogram": "nomogram"}
    result, resumed = (evaluate(models, X, y, cv=3, checkpoints=tmp_path) for _ in range(2))
    assert (result.summary["c_index_low"] > 0.6).all()
    assert (result.training_predictions["predicted"] == "high").mean() == 0.5
    early = result.survival_curves.iloc[:, 10].groupby(result.predictions["predicted"]).mean()
    assert early["high"] < early["low"] - 0.2
    pd.testing.assert_frame_equal(result.survival_curves, resumed.survival_curves)


@pytest.mark.parametrize("cache", [True, False])
def test_each_patient_is_extracted_once(cache, empty_cache):
    (X, y), other = cohort(), cohort(20, 1, "E")
    joined = radmil.make_pipeline([Doubler("a", cache), Clinical(["b"])], LogisticRegression())
    models = {"one": radmil.make_pipeline(Doubler("a", cache), "svm"), "two": joined}
    result = evaluate(models, X, y, repeats=2, external={"north": other})
    assert Counter([*X.index, *other[0].index]) == CALLS
    np.testing.assert_allclose(
        result.models["two"].predict_proba(other[0]), joined.fit(X, y).predict_proba(other[0])
    )


def test_an_extractor_that_learns_is_fitted_in_each_fold():
    sizes = []

    class Learner(Doubler):
        def fit_transform(self, X, y=None):
            sizes.append(len(X))
            return super().fit_transform(X, y)

    evaluate(radmil.make_pipeline(Learner("a"), LogisticRegression()), *cohort(), cv=3)
    assert sorted(sizes) == [40, 40, 40, 60]


def test_a_grid_search_extracts_each_patient_once(empty_cache):
    X, y = cohort()
    GridSearchCV(radmil.make_pipeline(Doubler("a"), "mrmr", "svm"), {"mrmr__k": [1, 2]}).fit(X, y)
    assert Counter(X.index) == CALLS


def test_all_failures_show_before_any_training():
    (X, y), other = cohort(), cohort(20, 1, "E")
    X.loc["P003", "a"] = other[0].loc["E007", "b"] = 999
    model = radmil.make_pipeline([Doubler("a"), Doubler("b")], Counted())
    with pytest.raises(radmil.ExtractionError) as caught:
        evaluate(model, X, y, external={"north": other})
    assert caught.value.failures == {"P003": "a is too large.", "E007": "b is too large."}
    assert not CALLS["fit"]


def test_finished_folds_resume_unless_anything_changed(tmp_path):
    X, y = cohort()
    CALLS["stop at"] = 5
    with pytest.raises(KeyboardInterrupt):
        evaluate(Counted(), X, y, checkpoints=tmp_path)
    CALLS.clear()
    resumed = evaluate(Counted(), X, y, checkpoints=tmp_path)
    assert CALLS["fit"] == 3  # two folds and the refit
    pd.testing.assert_frame_equal(resumed.predictions, evaluate(Counted(), X, y).predictions)
    for model, table in ((Counted(C=2), X), (Counted(), X.assign(c=X["c"] + 1))):
        CALLS.clear()
        evaluate(model, table, y, checkpoints=tmp_path)
        assert CALLS["fit"] == 6


def test_parallel_folds_equal_serial_ones():
    X, y = cohort()
    serial, parallel = (evaluate(ExtraTreesClassifier(5), X, y, n_jobs=n) for n in (1, 2))
    pd.testing.assert_frame_equal(serial.predictions, parallel.predictions)


def test_the_outcome_is_never_a_predictor():
    X, y = cohort()
    table = X.assign(label=y, copy=y)
    for column in ("label", "copy"):
        with pytest.raises(InputError, match=f"'{column}' as a predictor"):
            evaluate(radmil.make_pipeline(Clinical(["a", column]), "svm"), table, y)
    with pytest.warns(UserWarning, match="X holds the outcome"):
        result = evaluate(LogisticRegression(), table, y.to_numpy())
    pd.testing.assert_frame_equal(result.summary, evaluate(LogisticRegression(), X, y).summary)

    table = X.assign(died=y.map({0: "no", 1: "yes"}), months=X["a"].abs())
    outcome = radmil.survival(table["died"], table["months"])
    for column in ("died", "months"):
        with pytest.raises(InputError, match=f"'{column}' as a predictor"):
            evaluate(radmil.make_pipeline(Clinical([column]), "cox"), table, outcome)


def test_a_column_counts_as_the_outcome_if_y_was_cut_from_it_and_not_if_they_share_a_name():
    X, _ = cohort()
    with pytest.warns(UserWarning, match=r"X holds the outcome \(a\)"):
        assert evaluate(LogisticRegression(), X, X["a"] > 0).summary["auc"].item() < 0.75
    noisy = X["a"] + np.random.default_rng(1).normal(size=60) > 0
    assert evaluate(LogisticRegression(), X, noisy).summary["auc"].item() > 0.75


X, y = cohort()
NEW, NEW_Y = cohort(20, 1, "E")
SITES = np.arange(60) % 6


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"external": {"north": (X[:9], y[:9])}}, "P000.* in both"),
        ({"external": {"north": cohort(9, 1, "p")}}, "p000.* in both"),
        ({"holdout": 0.5, "external": {"north": (X[:1], y[:1])}}, "P000 are in both"),
        (
            {"X": X.to_numpy(), "external": {"north": (X.to_numpy()[:9], y[:9])}},
            "all training patients",
        ),
        (
            {"X": X.assign(p=SITES), "groups": "p", "external": {"n": (NEW.assign(p=1), NEW_Y)}},
            "groups 1 are in both",
        ),
        ({"external": {"north": (NEW, NEW_Y + 1)}}, "Code them alike"),
        ({"external": {"cv": (NEW, NEW_Y)}}, "a name other than"),
        ({"y": np.arange(60) < 3}, "Only 3 of 60 patients have the outcome True"),
        ({"y": np.zeros(60)}, "no other class"),
        ({"y": y.mask(y.index == "P004")}, "P004: the outcome is missing"),
        ({"y": y[::-1]}, "index of y disagrees"),
        ({"y": np.resize(["yes", "Yes", "no"], 60)}, "Spell each class one way"),
        ({"y": X["a"].to_numpy() + 1}, "predicts classes"),
        ({"X": X.rename({"P001": "P000"}), "y": y.to_numpy()}, "P000 have several rows"),
        ({"positive": 2}, "no class 2"),
        ({"groups": "cite"}, "needs the column 'cite'"),
        ({"groups": SITES % 3}, "3 groups, too few for 5 folds"),
        ({"groups": np.where(SITES, SITES, np.nan)}, "the group is missing"),
        ({"groups": SITES, "cv": [(np.arange(30), np.arange(30, 60))]}, "on both sides"),
        ({"cv": [(np.arange(40), np.arange(30, 60))]}, "patients that it tests"),
        ({"cv": LeaveOneOut()}, "within a fold only"),
        ({"cv": 1}, "2 or more folds"),
        ({"cv": 0}, "no patient is held out"),
        ({"holdout": 30}, "like 0.3"),
    ],
)
def test_meaningless_validations_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        evaluate(LogisticRegression(), **{"X": X, "y": y, **changes})
