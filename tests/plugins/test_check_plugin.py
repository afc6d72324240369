import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin

import radmil
from radmil.aggregators import Aggregator
from radmil.core.builtin_plugins import BUILTIN_PLUGINS
from radmil.core.errors import MissingExtraError, PluginError
from radmil.extractors import Extractor
from radmil.testing import check_plugin

SMALLER = {name: {"input_px": 32} for name in BUILTIN_PLUGINS["encoder"] if name != "maxvit"}
SMALLER["uni"]["options"] = {"depth": 1, "img_size": 32}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for kind in BUILTIN_PLUGINS.values() for name in kind])
def test_every_builtin_plugin_passes(name):
    try:
        check_plugin(name, **SMALLER.get(name, {}))
    except MissingExtraError as error:
        pytest.skip(str(error))


class Guess(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        chance = 1 / (1 + np.exp(self.scores(np.asarray(X)[:, 0])))
        return np.column_stack([chance, 1 - chance])

    def scores(self, values):
        return values


class Renames(Guess):
    def __init__(self, size=1):
        self.width = size


class CentresOnTheBatch(Guess):
    def scores(self, values):
        return values - values.mean()


class Unseeded(Guess):
    def fit(self, X, y):
        self.shift_ = np.random.default_rng().normal(size=3).sum()
        return super().fit(X, y)

    def scores(self, values):
        return values + self.shift_


class KeepsIds(Guess):
    def fit(self, X, y):
        self.seen_ = list(X.index)
        return super().fit(X, y)


class KeepsCode(Guess):
    def fit(self, X, y):
        self.link_ = lambda value: value
        return super().fit(X, y)


class ChangesX(Guess):
    def fit(self, X, y):
        X.iloc[0, 0] = 99
        return super().fit(X, y)


class Leaks(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.known_ = {
            float(value): int(label) for value, label in zip(X.iloc[:, 0], y, strict=True)
        }
        return self

    def transform(self, X):
        return X.iloc[:, 0].map(self.known_).to_frame("score")

    def get_feature_names_out(self, input_features=None):
        return np.array(["score"], dtype=object)


class DropsPatients(Leaks):
    def transform(self, X):
        return super().transform(X)[1:]


class SwapsClasses(Guess):
    def scores(self, values):
        return -values


class PredictsTime(BaseEstimator):
    def fit(self, X, y):
        self.slopes_ = np.linalg.lstsq(X, y[y.dtype.names[1]], rcond=None)[0]
        return self

    def predict(self, X):
        return np.asarray(X) @ self.slopes_


class LacksMixin(BaseEstimator):
    fit, predict_proba, scores = Guess.fit, Guess.predict_proba, Guess.scores


@pytest.mark.parametrize(
    ("plugin", "rule"),
    [
        (SwapsClasses, "predict_proba is reversed"),
        (PredictsTime, "predict is reversed"),
        (LacksMixin, "inherits ClassifierMixin"),
        (Renames, "keeps each parameter"),
        (CentresOnTheBatch, "does not depend on the other patients"),
        (Unseeded, "give the same result"),
        (KeepsIds, "patient_attributes"),
        (KeepsCode, "a model file can hold it"),
        (ChangesX, "leaves X as it was"),
        (Leaks, "random labels get AUC 1.00"),
        (DropsPatients, "40 patients gave 39 rows"),
    ],
)
def test_each_fault_is_named(plugin, rule):
    radmil.register("head", "faulty")(plugin)
    with pytest.raises(PluginError, match=rule):
        check_plugin("faulty")


def test_classes_and_instances_pass_unregistered():
    class Count(Aggregator):
        def aggregate(self, instances):
            return {"count": len(instances)}

    for plugin in (Guess, Guess(), Count, radmil.create("radiomics", image="t2", mask="outline")):
        check_plugin(plugin)


def test_an_extractor_of_other_files_asks_for_a_cohort(empty_cache):
    class Letters(Extractor):
        def extract(self, patient):
            return {"letters": len(patient["note"])}

    with pytest.raises(PluginError, match="X=cohort"):
        check_plugin(Letters)
    check_plugin(Letters, pd.DataFrame({"note": ["a", "bb", "ccc"]}, index=["p", "q", "r"]))
    assert not empty_cache.exists()


def test_an_encoder_with_unseeded_weights_is_refused():
    torch = pytest.importorskip("torch")
    radmil.register("encoder", "drifting")(lambda: torch.nn.Conv2d(3, 2, 3))
    with pytest.raises(PluginError, match="same weights each time"):
        check_plugin("drifting")


def test_an_aggregator_that_is_registered_as_a_head_is_refused():
    class Misfiled(Aggregator):
        def aggregate(self, instances):
            return {"count": len(instances)}

    radmil.register("head", "misfiled")(Misfiled)
    with pytest.raises(PluginError, match="of the kind aggregator"):
        check_plugin("misfiled")
