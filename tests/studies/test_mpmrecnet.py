import importlib.util
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import average_precision_score, roc_auc_score

torch = pytest.importorskip("torch")
pytest.importorskip("timm")
pytest.importorskip("tifffile")

import radmil  # noqa: E402
from benchmarks.mpmrecnet import FUSED, SMALL, held_out_scores  # noqa: E402
from radmil import report, stats  # noqa: E402
from radmil.cli.demo import demo  # noqa: E402
from radmil.core.bag import Bag  # noqa: E402
from radmil.core.errors import InputError  # noqa: E402
from radmil.datasets import make_bags, make_multiphoton_cohort, multiphoton  # noqa: E402
from radmil.heads import MILClassifier, explain, explain_modalities, modality_weights  # noqa: E402
from radmil.microscopy.attention_maps import attention_map  # noqa: E402
from radmil.studies import mpmrecnet  # noqa: E402
from tests.report.reading import Page, overlapping_labels  # noqa: E402

BRIEF = SMALL | {"epochs": 1, "cache": False}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return make_multiphoton_cohort(tmp_path_factory.mktemp("mpm"), 88, n_fields=1, size=96)


@pytest.fixture(scope="module")
def fitted(cohort):
    return mpmrecnet("tpef", "shg", **BRIEF).fit(cohort[:8], cohort["label"][:8])


@pytest.fixture
def without_umap(monkeypatch):
    monkeypatch.setitem(sys.modules, "umap", None)


def test_the_defaults_are_the_papers():
    tiles, head = (step for _, step in mpmrecnet("image", "image").steps)
    assert (tiles.target_mpp, tiles.tile_px, tiles.out_px, tiles.encoder) == (
        0.8303,
        512,
        224,
        None,
    )
    assert (head.encoder, head.loss, head.gamma, head.batch_size) == ("maxvit", "focal", 2, 8)
    assert (head.max_instances, head.weight_decay, head.validation_fraction) == (None, 0, None)
    early = {"epochs": 8, "lr": 1e-4, "schedule": "constant", "warmup": 0}
    assert head.phases == [
        {"freeze": ["image_tpef"], **early},
        {"freeze": ["image_shg"], **early},
        {"epochs": 15, "lr": 7e-5, "schedule": "cosine", "warmup": 0.1},
    ]


def test_each_setting_reaches_its_step():
    given = {"mpp": 0.4, "epochs": (1, 2, 3), "lr": 0.1, "aggregator__hidden": 16, "device": "cpu"}
    model = clone(mpmrecnet("a", "b", encoder="resnet18", encoder__input_px=64, **given))
    tiles, head = model[0], model[-1]
    assert (tiles.mpp, tiles.encoder, head.device) == (0.4, None, "cpu")
    assert (head.encoder.input_px, head.aggregator.hidden) == (64, 16)
    assert [(phase["epochs"], phase["lr"]) for phase in head.phases] == [
        (1, 0.1),
        (2, 0.1),
        (3, 0.1),
    ]
    own = mpmrecnet("a", "b", phases=[{"freeze": "encoder"}], epochs=4)[-1]
    assert (own.phases, own.epochs) == ([{"freeze": "encoder"}], 4)
    with pytest.raises(InputError, match="Did you mean 'sub_batch'"):
        mpmrecnet("a", "b", subbatch=4)
    with pytest.raises(InputError, match="three phases"):
        mpmrecnet("a", "b", epochs=(1, 2))


def test_fusion_beats_models_trained_on_either_modality(cohort):
    training, test = cohort[:32], cohort[32:]
    scores = held_out_scores(training, test, cache=False)
    aucs = {name: roc_auc_score(test["label"], score) for name, score in scores.items()}
    for rival in scores.keys() - {FUSED}:
        gap = stats.delong_test(test["label"], scores[FUSED], scores[rival])
        assert gap.statistic > 0 and gap.pvalue < 0.05, aucs
    # The rivals did learn their one sign, which allows 0.75.
    assert min(aucs["trained on tpef alone"], aucs["trained on shg alone"]) > 0.6


def test_the_explanation_is_that_of_the_prediction(fitted, cohort):
    X = cohort[8:12]
    found, head, bags = explain_modalities(fitted, X), fitted[-1], fitted[:-1].transform(X)
    np.testing.assert_allclose(
        found.probabilities["both"], fitted.predict_proba(X)[:, 1], atol=1e-6
    )
    np.testing.assert_allclose(found.embeddings["both"], head.embed(bags), atol=1e-5)
    pd.testing.assert_frame_equal(found.weights, modality_weights(fitted, X))
    assert found.predicted["both"].tolist() == fitted.predict(X).tolist()
    for patient, tiles in explain(fitted, X).items():
        for column, own in tiles.groupby("column"):
            np.testing.assert_allclose(found.attention[column][patient], own["attention"], 1e-5)
    other = explain_modalities(fitted, X, target=0).probabilities
    np.testing.assert_allclose(other, 1 - found.probabilities)
    assert found.attention_map(X.index[0], "shg").shape == (512, 512, 3)
    with pytest.raises(InputError, match="no field 1"):
        found.attention_map(X.index[0], "shg", 1)


def test_ablation_zeroes_the_pooled_vector_before_equations_4_to_7(fitted, cohort):
    bags, network = fitted[:-1].transform(cohort[:1]), fitted[-1].network_
    found, fusion = explain_modalities(fitted, cohort[:1]), network.pooling.fusion
    with torch.no_grad():
        a, b = network.pooling.pool_each(network.pack([[x.instances] for x in bags.iloc[0]]))[0]
        for variant, pair in {"tpef only": (a, 0 * b), "shg only": (0 * a, b)}.items():
            pair = torch.stack(pair)
            fused = torch.nn.functional.scaled_dot_product_attention(
                fusion.query(pair[:1]), fusion.key(pair), fusion.value(pair)
            )
            np.testing.assert_allclose(found.embeddings[variant], fused, atol=1e-5)
            expected = network.head(fused).softmax(1)[0, 1].item()
            assert found.probabilities[variant].iloc[0] == pytest.approx(expected, abs=1e-6)


def test_a_model_of_one_column_has_no_modalities():
    X, y = make_bags(8)
    with pytest.raises(InputError, match="cross_modal"):
        explain_modalities(MILClassifier(epochs=1).fit(X, y), X)


def test_a_map_puts_each_tile_and_its_colour_in_place():
    coords = pd.DataFrame({"slide": [0, 1, 1], "x_um": [0, 0, 5], "y_um": 0})
    tiles = np.stack([np.full((4, 4), level, np.uint16) for level in (0, 0, 900)])
    bag = Bag(tiles, coords, {"tile_um": 5, "modality": "shg"})
    picture = attention_map(bag, np.array([0.05, 0.9, 0.05]), 1).astype(int)
    dark_red, bright_blue = picture[100, 100], picture[100, 400]
    assert picture.shape == (256, 512, 3)
    assert dark_red[0] > dark_red[2] + 50 and bright_blue[2] > bright_blue[0] + 50
    assert dark_red.max() < bright_blue.min()


def test_the_flow_counts_each_variants_classes():
    y, predicted = list("nnnyyy"), {"a": list("yyyyyy"), "both": list("nnyyyy")}
    ax = report.plot_prediction_flow(y, predicted)
    assert [text.get_text() for text in ax.texts] == ["y: 6", "n: 2", "y: 4", "n: 3", "y: 3"]
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([6, 2, 4, 3, 3])
    assert not overlapping_labels(ax.figure)


def test_the_report_tests_the_variants_on_held_out_patients(cohort, tmp_path, without_umap):
    X = cohort[:24].assign(site=["east", "west"] * 12)
    y = X["label"].map({1: "relapse", 0: "without"})
    model = mpmrecnet("tpef", "shg", "cea", cross_fit=False, alpha=None, **BRIEF)
    result = radmil.evaluate({"net": model}, X, y, holdout=0.5)
    page = Page(result.write_report(tmp_path / "report.html", subgroups=["site"]))
    held_out = result.cohorts["holdout"]
    scores = explain_modalities(result.models["net"], held_out.X, "relapse").probabilities
    tests = page.table("holdout_ablation_delong")
    assert len(tests) == 3
    for one, other, p in tests[["Variant", "Against", "p"]].to_numpy():
        expected = stats.delong_test(held_out.y == "relapse", scores[one], scores[other])
        assert p == pytest.approx(expected.pvalue)
    auc = roc_auc_score(held_out.y == "relapse", scores["both"])
    assert page.table("holdout_ablation")["AUC"][0] == pytest.approx(auc)
    assert page.table("holdout_prediction_flow")["Patients"].sum() == 12
    assert page.has_figures("holdout_modality_weights", "holdout_prediction_flow", "net_nomogram")
    assert (page.folder / "holdout_attention_1.png").exists()
    assert 'pip install ".[umap]"' in page.text
    east = result.predictions[result.predictions["patient"].isin(X.index[::2])]
    rates, relapsed = page.table("holdout_subgroup_rates").iloc[0], east["outcome"] == "relapse"
    assert rates["PR AUC"] == pytest.approx(average_precision_score(relapsed, east["score"]))
    assert rates["Sensitivity"] == pytest.approx((east["predicted"][relapsed] == "relapse").mean())


def test_training_patients_get_no_tests(cohort, tmp_path):
    model, X = mpmrecnet("tpef", "shg", **BRIEF), cohort[:10]
    result = radmil.evaluate({"net": model}, X, X["label"], cv=2)
    page = Page(result.write_report(tmp_path / "report.html"))
    assert "Modalities: net (training patients)" in page.text
    assert not list(page.folder.glob("*ablation*"))


@pytest.mark.skipif(not importlib.util.find_spec("umap"), reason="needs the extra umap")
def test_umap_keeps_planted_clusters_apart():
    y = np.arange(24) % 2
    layout = report.umap_layout(np.random.default_rng(0).normal(size=(24, 16)) + 9 * y[:, None])
    gaps = np.linalg.norm(layout[:, None] - layout, axis=-1) + np.diag([np.inf] * 24)
    assert (y[gaps.argmin(axis=1)] == y).all()
    assert [len(dots.get_offsets()) for dots in report.plot_embedding(y, layout).collections] == [
        12,
        12,
    ]


def test_the_demo_runs(tmp_path, monkeypatch, without_umap):
    brief = multiphoton._STUDY.replace("[1, 1, 8]", "1")
    monkeypatch.setattr(multiphoton, "_STUDY", brief)
    monkeypatch.setattr(
        radmil.datasets,
        "make_multiphoton_cohort",
        lambda out: make_multiphoton_cohort(out, 20, n_fields=1, size=96),
    )
    demo("mpmrecnet", tmp_path / "demo", 1)
    results = tmp_path / "demo" / "results"
    assert Page(results / "report.html").has_figures("holdout_ablation_roc", "nomogram_nomogram")
    X = radmil.read_cohort(tmp_path / "demo" / "cohort.csv")[:2]
    saved = radmil.load(results / "models" / "nomogram.radmil")
    assert explain_modalities(saved, X).weights.sum(axis=1).tolist() == pytest.approx([1, 1])
