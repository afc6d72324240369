import numpy as np
import pytest

pytest.importorskip("openslide")
pytest.importorskip("torch")

import yaml
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import radmil
from radmil.core.errors import InputError
from radmil.datasets import make_slide_cohort
from radmil.extractors.slide_export import export_features
from radmil.extractors.slide_tiles import tile_boxes, tile_images
from radmil.report import Picture
from radmil.report.slide_heatmaps import explain_slides
from radmil.report.slide_parts import slide_sections
from radmil.stats import concordance_index
from radmil.studies import hibrid
from tests.slide_files import planted_tiles

TINY = {"test_resnet": {"weights": "random", "input_px": 64}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("hibrid")


@pytest.fixture(scope="module")
def cohort(folder):
    return make_slide_cohort(folder, n_patients=80, tiles_across=4, signal=1.5)


@pytest.fixture(scope="module")
def y(cohort):
    return radmil.survival(cohort["relapsed"], cohort["months"])


@pytest.fixture(scope="module")
def study(folder, cohort):
    return yaml.safe_load((folder / "study.yaml").read_text())


@pytest.fixture(scope="module")
def model(study, cohort, y):
    return hibrid(**study["models"]["hibrid"]["hibrid"]).fit(cohort[:50], y[:50])


def test_the_papers_settings_can_each_be_replaced():
    tiles, head = clone(hibrid("slide"))
    assert (tiles.encoder, tiles.tile_um, tiles.stain) == ("uni", 256, "macenko")
    assert (head.aggregator, head.max_instances, head.batch_size) == ("transformer", 512, 64)
    assert (head.lr, head.l1, head.l2, head.weight_decay) == (1e-4, 1e-3, 1e-3, 0)
    assert (head.epochs, head.patience, head.validation_fraction) == (50, 15, 0.5)
    tiles, head = hibrid("slide", stain=None, device="cpu", aggregator__hidden=32)
    assert (tiles.stain, tiles.device, head.device) == (None, "cpu", "cpu")
    assert head.aggregator.hidden == 32
    with pytest.raises(InputError, match="Did you mean 'epochs'"):
        hibrid("slide", epoch=3)
    with pytest.raises(InputError, match="Name one column"):
        hibrid()


def test_held_out_scores_show_the_signal(model, cohort, y):
    assert concordance_index(y[50:], model.predict(cohort[50:])) > 0.7
    groups = model[-1].predict_risk_group(model[0].transform(cohort[:50]))
    assert (groups == "high").sum() == 25


def test_the_heatmap_lands_on_the_planted_region(model, cohort):
    large = cohort[50:].query("planted_share > 0.2")
    aucs, redness = [], []
    for patient, explanation in explain_slides(model, large).items():
        inside = planted_tiles(explanation.bag, large.loc[patient, "planted_region"])
        aucs.append(roc_auc_score(inside, explanation.tiles["score"]))
        picture = explanation.heatmap().astype(int)
        boxes = tile_boxes(explanation.bag)
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 * len(picture)).astype(int).T
        red = picture[y, x, 0] - picture[y, x, 2]
        redness.append((red[inside].mean(), red[~inside].mean()))
    assert np.mean(aucs) > 0.9
    assert np.mean(redness, axis=0)[0] > 20 > 0 > np.mean(redness, axis=0)[1]


def test_top_tiles_are_the_best_scored(model, cohort):
    (explanation,) = explain_slides(model, cohort[-1:]).values()
    images, scores = tile_images(explanation.bag).instances, explanation.tiles["score"]
    assert np.array_equal(explanation.top_tiles(2)[0], images[scores.argmax()])
    assert np.array_equal(explanation.top_tiles(2, high=False)[0], images[scores.argmin()])


def test_feature_files_give_the_same_study(model, cohort, y, tmp_path):
    few = cohort[:12].copy()
    few["h5"] = export_features(model[0], few, tmp_path)
    settings = {"epochs": 2, "aggregator__hidden": 16}
    from_files = hibrid(features="h5", **settings).fit(few, y[:12])
    from_slides = hibrid("slide", encoder=TINY, **settings).fit(few, y[:12])
    np.testing.assert_allclose(from_files.predict(few), from_slides.predict(few), atol=0.01)
    (section,) = slide_sections(from_files, few)
    assert sum(isinstance(part, Picture) for part in section.parts) == 4
    with pytest.raises(InputError, match="no images"):
        explain_slides(from_files, few[:1])["P001"].top_tiles()


def test_the_report_has_heatmaps_and_the_papers_analyses(model, study, cohort, y, tmp_path):
    result = radmil.evaluate({"hibrid": model}, cohort, y, holdout=0.5)
    keys = ("marker", "treatment", "covariates", "landmarks", "times", "time_unit")
    result.write_report(tmp_path / "report.html", **{key: study[key] for key in keys})
    page = (tmp_path / "report.html").read_text()
    for text in (
        "Heatmaps and top tiles",
        "most raise it",
        "Double high",
        "Landmark",
        "chemotherapy",
    ):
        assert text in page


def test_the_model_survives_saving(model, cohort, tmp_path):
    radmil.save(model, tmp_path / "hibrid.radmil")
    loaded = radmil.load(tmp_path / "hibrid.radmil")
    assert np.array_equal(loaded.predict(cohort[-3:]), model.predict(cohort[-3:]))
