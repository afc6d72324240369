import zipfile

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import radmil
from radmil.core.errors import InputError
from radmil.datasets import make_rectal_cohort
from radmil.extractors import SuperResolution
from radmil.report.scan_pictures import scan_sections
from radmil.studies import rectal_comparison, rectal_pni, slice_mil

pytest.importorskip("timm")

IMAGES = {"t2": "mask", "dwi": "mask"}
ENCODER = {"test_resnet": {"weights": "random", "input_px": 32}}
TINY = {
    "rings_mm": [3],
    "params": {"featureClass": {"firstorder": ["Median", "InterquartileRange"]}},
    "classifier": "logistic",
    "encoder": ENCODER,
    "epochs": 3,
    "cv": 2,
    "radiomics": {"lasso_cv": 2, "grid": {"C": [1]}},
    "mil": {"size_px": 32, "classifier": "logistic", "lasso_cv": 2, "grid": {"C": [1]}},
}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return make_rectal_cohort(tmp_path_factory.mktemp("rectal"), 72, signal=2)


@pytest.fixture(scope="module")
def result(cohort):
    models = rectal_comparison(IMAGES, ["cea", "age"], second_mask="second_mask", **TINY)
    return radmil.evaluate(models, cohort, cohort["pni"], holdout=0.3)


def test_each_part_finds_its_signal_and_the_nomogram_joins_them(result):
    auc = result.summary["auc"]
    assert list(auc.index) == ["clinical", "tumor", "ring3mm", "radiomics", "mil", "combined"]
    assert auc.drop("tumor").min() > 0.75 > auc["tumor"]
    nomogram = result.models["combined"][-1]
    assert set(nomogram.variables_) == {"cea", "radiomics_signature", "mil_signature"}


def test_the_report_shows_the_nomogram_the_rings_and_grad_cam(result, tmp_path):
    result.write_report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for words in ("The nomogram.", "Tumour and rings", "Grad-CAM", "median ICC"):
        assert words in page


def assert_survives_a_model_file(model, X, folder):
    radmil.save(model, folder / "model.radmil")
    loaded = radmil.load(folder / "model.radmil")
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X))
    with zipfile.ZipFile(folder / "model.radmil") as file:
        content = b"".join(map(file.read, file.namelist()))
    for private in ('"P0', ".nii", str(folder)):
        assert private.encode() not in content


def test_the_model_file_needs_no_second_reader_and_names_no_patient(result, cohort, tmp_path):
    X = cohort[:4].drop(columns=["second_mask", "pni"])
    assert_survives_a_model_file(result.models["combined"], X, tmp_path)


def test_inner_cv_chooses_the_ring_and_the_classifier(cohort, tmp_path):
    settings = TINY | {"rings_mm": [1, 4], "classifier": ["svm", "logistic"], "choose_ring": True}
    model = rectal_pni({"t2": "mask"}, only="radiomics", **settings).fit(cohort, cohort["pni"])
    assert len(model[-1].scores_) == 4 and model[-1].best_name_.startswith("ring4mm")
    assert_survives_a_model_file(model, cohort[:3], tmp_path)
    assert scan_sections(model, cohort)[-1].parts[0].frame.shape == (4, 2)


def test_super_resolution_trains_on_the_training_patients_alone(cohort, tmp_path):
    pytest.importorskip("monai")
    upscaling = {"steps": 2, "scale": 2}
    model = rectal_pni({"dwi": "mask"}, super_resolution=upscaling, **TINY | {"epochs": 1})
    result = radmil.evaluate(model, cohort[:16], cohort["pni"][:16], holdout=0.25)
    fitted = result.models["model"]
    alone = SuperResolution("dwi", cache=False, **upscaling).fit(result.cohorts["training"].X)
    np.testing.assert_equal(fitted[0].weights_, alone.weights_)
    assert_survives_a_model_file(fitted, cohort[:2], tmp_path)
    assert len(scan_sections(fitted, cohort[:1])) == 2

    alone.save_weights(tmp_path / "generator.safetensors")
    upscaling["weights"] = tmp_path / "generator.safetensors"
    given = rectal_pni({"dwi": "mask"}, super_resolution=upscaling, only="tumor", **TINY)
    assert_survives_a_model_file(given.fit(cohort[:8], cohort["pni"][:8]), cohort[:2], tmp_path)


@pytest.mark.parametrize("pooling", ["max", "mean"])
def test_the_baselines_pool_the_slices_probabilities(cohort, pooling):
    model = slice_mil(IMAGES, encoder=ENCODER, epochs=3, size_px=32, pooling=pooling)
    training, held_out = cohort[:50], cohort[50:]
    chances = model.fit(training, training["pni"]).predict_proba(held_out)[:, 1]
    bags = model[:2].transform(held_out).iloc[:, 0]
    np.testing.assert_allclose(chances, [getattr(np, pooling)(bag.instances) for bag in bags])
    assert roc_auc_score(held_out["pni"], chances) > 0.8


@pytest.mark.parametrize("name", ["resnet101", "vgg19", "densenet201"])
def test_the_papers_backbones_train_and_predict(cohort, name):
    encoder = {name: {"weights": "random", "input_px": 64}}
    model = slice_mil(IMAGES, encoder=encoder, epochs=1, offsets=[0], pooling="mean", lr=1e-4)
    X = cohort.groupby("pni").head(1)
    chances = model.fit(X, X["pni"]).predict_proba(X[:1])
    assert chances.shape == (1, 2) and chances.sum() == pytest.approx(1)


def test_the_defaults_are_the_papers_and_can_be_changed():
    model = slice_mil(IMAGES, margin_mm=5, lr=0.1)
    assert list(model.named_steps)[:-1] == [
        *("slices", "instance_scorer", "union", "univariate", "correlation", "lasso")
    ]
    assert (model[0].margin_mm, model[1].lr, model[1].epochs) == (5, 0.1, 30)
    assert model[-1].smote and model[-1].estimator == "extra_trees"
    settings = clone(rectal_pni(IMAGES, params={"t2": "mr", "dwi": "ct"}, random_state=7))
    values = [(name.split("__")[-1], value) for name, value in settings.get_params().items()]
    assert [value for name, value in values if name == "params"] == ["mr", "ct"]
    assert {value for name, value in values if name == "random_state"} == {7}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"only": "tumour"}, "Did you mean 'tumor'"),
        ({"mil": {"epoch": 3}}, "Did you mean 'epochs'"),
        ({"params": {"t2": "mr"}}, "each of these"),
        ({"super_resolution": "yes please"}, "super_resolution is True"),
        ({"choose_ring": True, "rings_mm": []}, "choose_ring"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        rectal_pni(IMAGES, **settings)


def test_tfidf_worked_example_with_an_unseen_value():
    words = radmil.make_pipeline("tfidf").fit([np.array([[0.1], [0.8]]), np.array([[0.8]])])
    row = words.transform([np.array([[0.1], [0.33], [0.8]])]).iloc[0]
    rare = 1 + np.log(3 / 2)  # the smoothed IDF of a word in one of two bags; in both, it is 1
    weights = {"label0": 2 * rare, "label1": 1, "p0.10": rare, "p0.80": 1}
    length = np.linalg.norm(list(weights.values()))
    expected = {f"bag_tfidf_{word}": weight / length for word, weight in weights.items()}
    assert row.to_dict() == pytest.approx(expected)
