import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

import radmil
from radmil.aggregators import InstanceScorer
from radmil.datasets import make_bags
from radmil.nn.encoder import Encoder


def auc_of(scorer, X, y):
    return roc_auc_score(y, [bag.instances.mean() for bag in scorer.fit_transform(X, y)["bag"]])


@pytest.mark.parametrize("rows_a_group", [1, 3])
def test_recognising_a_patient_or_group_does_not_leak(rows_a_group):
    def cohort(seed):
        rng, groups = np.random.default_rng(seed), np.repeat(np.arange(30), rows_a_group)
        bags = rng.normal(size=(30, 1, 8))[groups] + rng.normal(0, 0.01, (len(groups), 4, 8))
        index = pd.MultiIndex.from_arrays([range(len(groups)), groups])
        return pd.Series(list(bags), index=index if rows_a_group > 1 else None), groups % 2

    scorer = InstanceScorer(KNeighborsClassifier(1), cv=3)
    assert np.mean([auc_of(scorer, *cohort(seed)) for seed in range(4)]) < 0.62
    assert auc_of(scorer.set_params(cross_fit=False), *cohort(0)) == 1


@pytest.mark.parametrize("estimator", [None, LinearSVC()])
def test_planted_instances_score_highest_and_keep_their_coords(estimator):
    X, y = make_bags(40)
    bags = InstanceScorer(estimator).fit_transform(X, y)["bag"][y == 1]
    planted = np.concatenate([bag.coords["signal"] for bag in bags])
    assert roc_auc_score(planted, np.concatenate([bag.instances for bag in bags])) > 0.95


def test_survival_is_refused():
    with pytest.raises(radmil.InputError, match="MILSurvival"):
        InstanceScorer().fit(*make_bags(10, outcome="survival"))


def slices(patients, seed, edge=64):
    """Class 1 has a bright spot in the lower left."""
    images = np.random.default_rng(seed).integers(0, 80, (patients, 3, edge, edge, 3), np.uint8)
    y = np.arange(patients) % 2
    images[y == 1, :, 40:56, 8:24] = 255
    return list(images), y


def test_a_fine_tuned_encoder_finds_the_spot_and_grad_cam_shows_it():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(3, 8, 4, 4), torch.nn.BatchNorm2d(8), torch.nn.ReLU()]
    encoder = Encoder(torch.nn.Sequential(*layers), input_px=64)
    scorer = InstanceScorer(encoder=encoder, epochs=20, batch_size=8, lr=0.05, cv=2)
    assert auc_of(scorer, *slices(12, 0)) == 1
    heat = scorer.grad_cam(slices(2, 1)[0][1])
    assert heat.shape == (3, 64, 64)
    assert heat.min() >= 0
    assert heat[:, 40:56, 8:24].mean() > 0.7 > 0.2 > heat[:, :32].mean()


@pytest.mark.parametrize("name", ["resnet101", "vgg19", "densenet201", "test_vit"])
def test_backbones_take_a_step_and_predict(name):
    pytest.importorskip("timm")
    edge = 160 if name == "test_vit" else 64
    scorer = InstanceScorer(encoder={name: {"weights": "random", "input_px": edge}}, epochs=1)
    bags, y = slices(2, 0)
    bags = [bag[:1] for bag in bags]
    probabilities = scorer.fit(bags, y).transform(bags).iat[0, 0].instances
    assert probabilities.shape == (1, 1)
    assert 0 <= probabilities.item() <= 1
    assert np.isfinite(scorer.estimators_["bag"].history_["loss"]).all()
    assert scorer.grad_cam(bags[1]).shape == (1, 64, 64)


def test_a_fine_tuned_encoder_survives_saving(tmp_path):
    pytest.importorskip("timm")
    bags, y = slices(4, 0)
    encoder = {"test_resnet": {"weights": "random", "input_px": 32}}
    scorer = InstanceScorer(encoder=encoder, epochs=1).fit(bags, y)
    radmil.save(scorer, tmp_path / "scorer.radmil")
    pair = (scorer, radmil.load(tmp_path / "scorer.radmil"))
    np.testing.assert_array_equal(*(each.transform(bags).iat[1, 0].instances for each in pair))
