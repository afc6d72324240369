import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from imblearn.over_sampling import SMOTE
from lightgbm import LGBMClassifier
from sklearn import ensemble, svm
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_classif
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import radmil
from radmil import InputError, make_pipeline
from radmil.extractors import Clinical
from radmil.persistence.model_file import read_info

HERE = Path(__file__).parent
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    RNG.normal(size=(60, 4)),
    pd.Index([f"MRN{n:05}" for n in range(60)], name="id"),
    list("abcd"),
)
Y = (X["a"] + RNG.normal(size=60) > 0.4).astype(int).rename("y")


def content_of(path):
    with zipfile.ZipFile(path) as archive:
        return b"".join(archive.read(name) for name in archive.namelist())


def rewritten(path, member, change):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    parts[member] = change(parts[member])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def saved(tmp_path):
    radmil.save(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, Y), tmp_path / "m")
    return tmp_path / "m"


STOCK = {
    "select": [SimpleImputer(), SelectKBest(f_classif, k=2), PCA(2), LogisticRegression()],
    "columns": [
        make_column_transformer((StandardScaler(), ["a"]), remainder="passthrough"),
        FunctionTransformer(np.tanh),
        LogisticRegression(),
    ],
    "forest": [ensemble.RandomForestClassifier(30, oob_score=True)],
    "boosting": [ensemble.GradientBoostingClassifier(n_estimators=5)],
    "histogram": [ensemble.HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3)],
    "lightgbm": [LGBMClassifier(n_estimators=5, min_child_samples=3, verbose=-1)],
    "network": [MLPClassifier((3,), learning_rate_init=0.1, tol=0.1)],
    "isotonic": [CalibratedClassifierCV(svm.LinearSVC(), method="isotonic", cv=2)],
    "search": [GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=StratifiedKFold(2))],
    "scored": [GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2, scoring="roc_auc")],
    "vote": [ensemble.VotingClassifier([("one", LogisticRegression())], voting="soft")],
    "stack": [ensemble.StackingClassifier([("one", LogisticRegression())], cv=2)],
    "smote": [SMOTE(), LogisticRegression()],
}


@pytest.mark.parametrize("name", STOCK)
def test_stock_estimators_predict_the_same_and_keep_no_patients(name, tmp_path):
    model = make_pipeline(*clone(STOCK[name])).fit(X, Y)
    radmil.save(model, tmp_path / "m")
    loaded = radmil.load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    content = content_of(tmp_path / "m")
    assert b"MRN" not in content
    assert not any(row.tobytes() in content for row in X.to_numpy())
    clone(loaded).fit(X, Y)


def test_xgboost(tmp_path):
    model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3).fit(X, Y)
    radmil.save(model, tmp_path / "m")
    loaded = radmil.load(tmp_path / "m")
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("classes", [None, 2, 3, 4])
def test_a_linear_svm_is_stored_as_coefficients(classes, tmp_path):
    y = X["a"] if classes is None else pd.qcut(X["a"] + X["b"], classes, labels=False)
    model = (svm.SVC if classes else svm.SVR)(kernel="linear").fit(X, y)
    radmil.save(model, tmp_path / "m")
    loaded = radmil.load(tmp_path / "m")
    for method in ["predict", "decision_function"] if classes else ["predict"]:
        np.testing.assert_allclose(getattr(loaded, method)(X), getattr(model, method)(X), atol=1e-9)
    np.testing.assert_allclose(loaded.coef_, model.coef_)
    assert not any(value.tobytes() in content_of(tmp_path / "m") for value in X.to_numpy().flat)
    assert len(model.support_vectors_) > len(loaded.support_vectors_)


@pytest.mark.parametrize(
    "steps", [[svm.SVC()], [KNeighborsClassifier()], [KNNImputer(), LogisticRegression()]]
)
def test_a_model_that_needs_its_rows_is_saved_only_on_request(steps, tmp_path):
    model = make_pipeline(*steps).fit(X, Y)
    with pytest.raises(InputError, match="allow_patient_rows=True"):
        radmil.save(model, tmp_path / "m")
    assert not list(tmp_path.iterdir())
    radmil.save(model, tmp_path / "m", allow_patient_rows=True)
    np.testing.assert_array_equal(radmil.load(tmp_path / "m").predict(X), model.predict(X))
    assert read_info(tmp_path / "m")["may_hold_patient_rows"]


def test_thresholds_metadata_and_provenance_are_kept(tmp_path):
    model = make_pipeline(LogisticRegression()).fit(X, Y)
    model.decision_rule_ = {"threshold": np.float64(0.3), "classes": ["no", "yes"]}
    radmil.save(model, tmp_path / "m", metadata={"patients": np.int64(60)})
    assert radmil.load(tmp_path / "m").decision_rule_ == model.decision_rule_
    info = read_info(tmp_path / "m")
    assert info["metadata"] == {"patients": 60}
    assert info["steps"] == ["LogisticRegression"]
    assert info["versions"]["radmil"] == radmil.__version__


def test_a_category_of_one_patient_stays_out(tmp_path):
    cohort = X.assign(doctor=["Ward A", "Ward B"] * 29 + ["see Mrs Example", "Ward A"])
    model = make_pipeline(Clinical(["a", "doctor"]), LogisticRegression()).fit(cohort, Y)
    radmil.save(model, tmp_path / "m")
    assert b"Example" not in content_of(tmp_path / "m")
    with pytest.warns(UserWarning, match="rare category"):
        chances = radmil.load(tmp_path / "m").predict_proba(cohort)
    np.testing.assert_array_equal(chances, model.predict_proba(cohort))


def test_paths_and_code_are_refused(tmp_path):
    scans = pd.DataFrame({"scan": ["/data/MRN1/t2.nii", "/data/MRN2/t2.nii"]})
    with pytest.raises(InputError, match=r"categories_.*is a path"):
        radmil.save(OneHotEncoder().fit(scans), tmp_path / "m")
    with pytest.raises(InputError, match=r"FunctionTransformer > func.*is code"):
        radmil.save(FunctionTransformer(lambda x: x), tmp_path / "m")


class Centre(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.feature_names_in_, self.mean_ = X.columns.to_numpy(), X.mean()
        return self

    def transform(self, X):
        return X - self.mean_


def test_an_outside_class_is_trusted_while_it_is_a_plugin(tmp_path, monkeypatch):
    from radmil.core import registry

    builtin = {k: p for k, p in registry._plugins.items() if p.location.startswith("radmil.")}
    monkeypatch.setattr(registry, "_plugins", dict(builtin))
    model = Centre().fit(X)
    with pytest.raises(InputError, match=r"radmil\.register"):
        radmil.save(model, tmp_path / "m")
    radmil.register("selector", "centre")(Centre)
    radmil.save(model, tmp_path / "m")
    pd.testing.assert_frame_equal(radmil.load(tmp_path / "m").transform(X), model.transform(X))
    model.kept_ = X
    with pytest.raises(InputError, match="keeps rows"):
        radmil.save(model, tmp_path / "other")
    monkeypatch.setattr(registry, "_plugins", builtin)
    with pytest.raises(InputError, match="needs the plugin 'centre'"):
        radmil.load(tmp_path / "m")


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text("ab é=\n")
    | arrays.arrays(
        st.sampled_from(["?", "u1", ">i4", "f2", "f8"]), arrays.array_shapes(min_dims=0, min_side=0)
    ),
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text("ab"), inner)
    ),
    max_leaves=8,
)


@given(VALUES)
def test_plain_state_survives(tmp_path_factory, value):
    model, path = StandardScaler(), tmp_path_factory.getbasetemp() / "state"
    model.state_ = value
    radmil.save(model, path)
    loaded = radmil.load(path).state_
    assert type(loaded) is type(value)
    np.testing.assert_equal(loaded, value)


def test_every_truncation_is_a_clear_error(saved):
    content = saved.read_bytes()
    for end in range(0, len(content), 37):
        saved.write_bytes(content[:end])
        with pytest.raises(InputError, match="truncated"):
            radmil.load(saved)


def test_a_changed_byte_never_changes_a_prediction(saved):
    content, expected = saved.read_bytes(), radmil.load(saved).predict_proba(X)
    refused = 0
    for at in range(0, len(content), 11):
        saved.write_bytes(content[:at] + bytes([content[at] ^ 16]) + content[at + 1 :])
        try:
            np.testing.assert_array_equal(radmil.load(saved).predict_proba(X), expected)
        except InputError:
            refused += 1
    assert refused > 50


def test_foreign_missing_and_newer_files(saved, tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps(LogisticRegression()))
    np.savez(tmp_path / "other.npz", a=1)
    for name in ("pickle", "other.npz"):
        with pytest.raises(InputError, match="not a radmil model file"):
            radmil.load(tmp_path / name)
    with pytest.raises(InputError, match="does not exist"):
        radmil.load(tmp_path / "nothing")
    rewritten(saved, "info.json", lambda text: json.dumps(json.loads(text) | {"format_version": 2}))
    with pytest.raises(InputError, match=r"newer.*Upgrade radmil"):
        radmil.load(saved)


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"object": ["pathlib:Path", {}]}, "not a class that model files trust"),
        ({"object": ["sklearn.pipeline:Counter", {}]}, "not a class that model files trust"),
        ({"object": ["sklearn.conftest:anything", {}]}, "not a class that model files trust"),
        ({"function": "builtins:print"}, "is code"),
        ({"function": "numpy:load"}, "is code"),
        ({"object": ["sklearn.svm:SVC", {"predict": 1}]}, "replaces the method"),
        ({"array": ["<f8", [10**6, 10**6], "C"]}, "larger than the file"),
        ({"array": ["|O8", [1], "C"]}, "has the type"),
        ({"weights": "../outside"}, "misnamed"),
        ("[" * 100 + "]" * 100, "nested"),
        ("[" * 10**6 + "]" * 10**6, "damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_a_file_may_not_ask_for(saved, tree, message):
    rewritten(saved, "model.json", lambda _: tree if isinstance(tree, str) else json.dumps(tree))
    with pytest.raises(InputError, match=message):
        radmil.load(saved)


def test_an_oversized_part_is_refused_unread(saved, monkeypatch):
    monkeypatch.setattr("radmil.persistence.model_file.MOST_JSON_BYTES", 10_000)
    rewritten(saved, "model.json", lambda text: text + b" " * 10_000)
    with pytest.raises(InputError, match="past the limit"):
        radmil.load(saved)


def test_a_tree_that_points_outside_itself_is_refused(tmp_path):
    model = ensemble.ExtraTreesClassifier(1).fit(X, Y)
    model.estimators_[0].tree_.children_left[0] = 10**6
    radmil.save(model, tmp_path / "m")
    with pytest.raises(InputError, match="do not form a tree"):
        radmil.load(tmp_path / "m")


def test_a_file_from_before_a_parameter_existed(saved):
    rewritten(saved, "model.json", lambda text: text.replace(b'"with_std":true,', b""))
    rewritten(saved, "info.json", lambda text: text.replace(b'"sklearn": "1.', b'"sklearn": "0.'))
    with pytest.warns(UserWarning, match="saved with scikit-learn 0"):
        assert radmil.load(saved)[0].with_std is True


@pytest.mark.filterwarnings("ignore:.*was saved with scikit-learn")
def test_a_version_1_file_still_predicts_the_same():
    """If this fails, users' files fail too: change the code, never the file."""
    info = read_info(HERE / "version_1.radmil")
    assert info["format_version"] == 1
    patients, chances = pd.DataFrame(info["metadata"]["synthetic"]), info["metadata"]["chances"]
    np.testing.assert_allclose(
        radmil.load(HERE / "version_1.radmil").predict_proba(patients), chances
    )


def test_an_unfitted_model_is_refused(tmp_path):
    with pytest.raises(radmil.InputError, match="not fitted"):
        radmil.save(radmil.make_pipeline("standardize", "logistic"), tmp_path / "model.radmil")
    assert not list(tmp_path.iterdir())


def test_a_bag_column_may_share_an_extractors_name(tmp_path):
    bags, y = radmil.datasets.make_bags(20)
    bags.columns = ["slices"]
    model = radmil.make_pipeline("summary_stats", "logistic").fit(bags, y)
    radmil.save(model, tmp_path / "model.radmil")
    found = radmil.load(tmp_path / "model.radmil").predict_proba(bags)
    np.testing.assert_array_equal(found, model.predict_proba(bags))
