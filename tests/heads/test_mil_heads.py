import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer
from statsmodels.duration.hazard_regression import PHReg

import radmil
from radmil import Bag, InputError
from radmil.datasets import make_bags

torch = pytest.importorskip("torch")

from radmil.aggregators import Attention, CrossModalAttention, TransformerCLS  # noqa: E402
from radmil.heads import MILClassifier, MILRegressor, MILSurvival  # noqa: E402
from radmil.heads.explanations import explain, modality_weights  # noqa: E402
from radmil.heads.mil_holdout import default_fraction, holdout_splits  # noqa: E402

AGGREGATORS = {
    "attention": Attention(),
    "gated": Attention(gated=True),
    "transformer": TransformerCLS(hidden=32, heads=4),
    "cross_modal": CrossModalAttention(hidden=32),
}


def arrays_of(X):
    return [bag.instances for bag in X["bag"]]


@pytest.mark.parametrize("name", AGGREGATORS)
@pytest.mark.parametrize(
    ("head", "outcome", "least"), [(MILClassifier, "classes", 0.9), (MILSurvival, "survival", 0.7)]
)
def test_planted_instances_are_learnt_and_pointed_at(name, head, outcome, least):
    columns = ("a", "b")[: AGGREGATORS[name].bag_columns]
    X, y = make_bags(120, outcome=outcome, columns=columns, signal=8)
    new, truth = make_bags(60, outcome=outcome, columns=columns, signal=8, random_state=1)
    model = head(AGGREGATORS[name], epochs=30).fit(X, y)
    assert model.score(new, truth) > least
    evidence = truth == 1 if outcome == "classes" else truth["time"] < 12
    tiles = pd.concat(explain(model, new[np.asarray(evidence)]).values())
    if len(columns) == 2:  # either modality tells all, so the model may rest on one
        tiles = tiles[tiles["column"] == tiles.groupby("column")["importance"].sum().idxmax()]
    assert roc_auc_score(tiles["signal"], tiles["score"]) > 0.85
    assert roc_auc_score(tiles["signal"], tiles["attention"]) > 0.8


def test_named_classes_with_focal_loss():
    (X, y), (new, truth) = (make_bags(75, n_classes=3, random_state=seed) for seed in (0, 1))
    names = np.array(["none", "mild", "severe"])
    model = MILClassifier(loss="focal", epochs=30).fit(X, names[y])
    assert model.score(new, names[truth]) > 0.85
    assert model.embed(new).shape == (75, 128)


def test_regressor_answers_in_the_outcomes_units():
    (X, y), (new, truth) = (make_bags(120, outcome="numbers", random_state=s) for s in (0, 1))
    assert MILRegressor(epochs=40).fit(X, 1000 * y).score(new, 1000 * truth) > 0.6


def test_unscaled_and_near_constant_features_do_no_harm():
    def distorted(seed, drift):
        X, y = make_bags(60, random_state=seed)
        flat = [np.full((len(bag), 2), [7 + drift, drift]) for bag in X["bag"]]
        flat[0][0, 1] += 1e-9
        scaled = [bag * np.geomspace(1e-4, 1e5, 16) + 3 for bag in arrays_of(X)]
        return [np.hstack(pair) for pair in zip(scaled, flat, strict=True)], y

    assert MILClassifier(epochs=40).fit(*distorted(0, 0)).score(*distorted(1, 1e-3)) > 0.85


def test_survival_curves_equal_statsmodels_and_groups_cut_at_the_median():
    X, y = make_bags(40, outcome="survival")
    y["time"] = np.ceil(y["time"] / 6)
    model = MILSurvival(epochs=10, monitor="concordance", validation_fraction=0.3).fit(X, y)
    risk = model.predict(X)
    cox = PHReg(y["time"], risk[:, None], y["event"], ties="breslow")
    times, hazard_before, _ = cox.baseline_cumulative_hazard(np.ones(1))[0]
    curves = model.predict_survival_function(X, times - 0.5)
    np.testing.assert_allclose(curves, np.exp(-np.outer(np.exp(risk), hazard_before)), rtol=1e-6)
    assert (model.predict_risk_group(X) == "high").tolist() == (risk > np.median(risk)).tolist()
    assert model.best_epoch_ == np.argmax(model.history_["validation_score"]) + 1


def test_batches_without_events_are_harmless_and_a_cohort_without_is_an_error():
    X, _ = make_bags(30)
    y = radmil.survival(event=np.arange(30) < 1, time=np.arange(30))
    model = MILSurvival(epochs=3, batch_size=4, validation_fraction=0.2).fit(X, y)
    assert np.isfinite([*model.history_["loss"], *model.predict(X)]).all()
    with pytest.raises(InputError, match="has an event"):
        model.fit(X, radmil.survival(event=np.zeros(30), time=np.arange(30)))


def test_signed_score_follows_its_definition_through_a_pipeline():
    X, y = make_bags(20, outcome="survival")
    head = MILSurvival(TransformerCLS(hidden=16), epochs=3, standardize=False)
    model = radmil.make_pipeline(FunctionTransformer(), head).fit(X, y)
    tiles, bag = explain(model, X[:1])["P0001"], X["bag"].iloc[0]
    alone = head.predict([row[None] for row in bag.instances])
    # Growing a tile by a small share moves the risk by gradient · feature times that share.
    growth = np.eye(len(bag), dtype="f")[:, :, None] * bag.instances * 0.01
    slopes = (head.predict(bag.instances + growth) - head.predict(bag.instances - growth)) / 0.02
    expected = np.abs(slopes) / 16 * (alone - alone.mean()) / alone.std()
    np.testing.assert_allclose(tiles["score"], expected, atol=0.03 * np.abs(expected).max())
    pd.testing.assert_frame_equal(tiles[bag.coords.columns], bag.coords)
    assert tiles.attrs == {"tile_um": 256}


def test_modalities_are_matched_by_name():
    X, y = make_bags(20, columns=("tpef", "shg"))
    model = MILClassifier(CrossModalAttention(hidden=8), epochs=2).fit(X, y)
    weights = modality_weights(model, X[["shg", "tpef"]])
    pd.testing.assert_frame_equal(weights, modality_weights(model, X))
    np.testing.assert_allclose(weights[["tpef", "shg"]].sum(axis=1), 1, rtol=1e-6)


def test_one_seed_gives_one_model_which_survives_saving(tmp_path):
    X, y = make_bags(20)
    model = MILClassifier(epochs=3, max_instances=8).fit(X, y)
    radmil.save(model, tmp_path / "model.radmil")
    copies = [radmil.load(tmp_path / "model.radmil"), pickle.loads(pickle.dumps(model))]
    for copy in [*copies, clone(model).fit(X, y)]:
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(arrays_of(X)))


def test_an_interrupted_fit_resumes_and_lazy_bags_are_sampled(empty_cache):
    class Source:
        reads, stop_at = 0, None

        def __init__(self, instances):
            self.instances, self.shape = instances, instances.shape

        def read(self, rows=None):
            if rows is None:
                return self.instances
            assert len(set(rows)) == 5
            Source.reads += 1
            if Source.reads == Source.stop_at:
                raise KeyboardInterrupt
            return self.instances[rows]

    X, y = make_bags(10)
    bags = [Bag(Source(instances)) for instances in arrays_of(X)]
    model = MILClassifier(epochs=6, max_instances=5, validation_fraction=None, checkpoint_seconds=0)
    expected = model.fit(bags, y).predict_proba(bags)
    Source.reads, Source.stop_at = 0, 45
    with pytest.raises(KeyboardInterrupt):
        model.fit(bags, y)
    np.testing.assert_array_equal(model.fit(bags, y).predict_proba(bags), expected)
    assert Source.reads == 45 + 20


@pytest.mark.parametrize("fraction", [0.1, 0.2, 0.3, 0.5, 0.75])
def test_validation_takes_its_share_and_keeps_groups_whole(fraction):
    index = pd.MultiIndex.from_arrays([range(200), np.arange(200) // 2])
    training, validation = next(holdout_splits(index, np.arange(200) % 2, fraction, 0))
    assert len(validation) / 200 == pytest.approx(fraction, abs=0.03)
    assert not set(training // 2) & set(validation // 2)


def test_only_enough_independent_patients_are_split_by_default():
    def grouped(rows, groups):
        return pd.MultiIndex.from_arrays([range(rows), np.arange(rows) % groups])

    cohorts = [pd.RangeIndex(99), pd.RangeIndex(100), grouped(160, 16), grouped(2000, 5)]
    assert [default_fraction(index) for index in cohorts] == [None, 0.2, None, 0.2]


def test_grid_search_reaches_a_named_aggregator():
    X, y = make_bags(20)
    search = GridSearchCV(MILClassifier("attention", epochs=1), {"aggregator__hidden": [3]}, cv=2)
    assert search.fit(X, y).best_estimator_.network_.pooling.content.out_features == 3
    assert len(explain(search, X[:2])) == 2


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (Bag(np.full((3, 16), np.nan)), "P0003.*NaN"),
        (Bag(np.empty((0, 16))), "P0003.*empty"),
        (Bag(np.ones((3, 5))), "P0003.*5 features, where others have 16"),
        (np.nan, "P0003.*not a bag"),
    ],
)
def test_a_bad_bag_is_named(cell, message):
    X, y = make_bags(10)
    model = MILClassifier(epochs=1).fit(X, y)
    X.iat[2, 0] = cell
    for call in (model.predict, lambda X: clone(model).fit(X, y)):
        with pytest.raises(InputError, match=message):
            call(X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"aggregator": "plh"}, "neural aggregator"),
        ({"aggregator": "cross_modal"}, "pools 2 bag column"),
        ({"encoder": "resnet18"}, "needs images"),
        ({"epochs": 0}, "epochs must be"),
        ({"loss": "focl"}, "Did you mean 'focal'"),
        ({"phases": [{"freeze": "encoder"}]}, "freeze cannot be"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        MILClassifier(**settings).fit(*make_bags(10))
