"""Every built-in plugin predicts the same at another hospital: a new process, without our files."""

import importlib.util
import os
import pickle
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import radmil
from radmil import create, datasets, make_pipeline
from radmil.core.builtin_plugins import BUILTIN_PLUGINS

torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
pytest.importorskip("openslide")

ELSEWHERE = """
import pathlib, pickle, sys, numpy, radmil
for path in pathlib.Path(sys.argv[1]).glob("*.radmil"):
    method, X = pickle.loads(path.with_suffix(".input").read_bytes())
    numpy.save(path.with_suffix(".npy"), getattr(radmil.load(path), method)(X))
"""
SURVIVAL = ("cox", "mil_survival", "hibrid")


def table_cases():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(30, 4)), [f"MRN{n}" for n in range(30)], list("abcd"))
    y = (X["a"] + rng.normal(size=30) > 0).to_numpy()
    trees = {"grid": {"n_estimators": [5]}}
    settings = {"extra_trees": trees, "random_forest": trees, "lightgbm": trees, "xgboost": trees}
    settings |= {
        "ensemble": {"n_estimators": 5},
        "inner_choice": {"candidates": ["svm", "logistic"]},
    }
    settings |= {"tuned_classifier": {"smote": True}, "mrmr": {"k": 2}}
    settings |= {"signature": {"estimator": make_pipeline("lasso", "svm"), "cv": 2}}
    for name in [*BUILTIN_PLUGINS["head"], *BUILTIN_PLUGINS["selector"]]:
        if name.startswith("mil_") or name in ("icc", "regions"):
            continue
        if name == "xgboost" and not importlib.util.find_spec(name):
            continue
        steps = [create(name, **settings.get(name, {}))]
        steps += [LogisticRegression()] * (name in [*BUILTIN_PLUGINS["selector"], "signature"])
        outcome = radmil.survival(y, np.exp(-X["a"].to_numpy())) if name in SURVIVAL else y
        yield [name], make_pipeline(*steps), X, outcome
    sexes = X.assign(sex=["F", "M"] * 15)
    yield (
        ["clinical"],
        make_pipeline(create("clinical", columns=["a", "sex"]), "nomogram"),
        sexes,
        y,
    )


def bag_cases(folder):
    def head(name, aggregator, **settings):
        return create(name, aggregator={aggregator: {"hidden": 8, **settings}}, epochs=2)

    X, y = datasets.make_bags(24, columns=("one", "two"))
    times, numbers = radmil.survival(np.arange(24) % 4 > 0, np.arange(1, 25)), np.arange(24) / 7
    one = X[["one"]]
    yield ["mil_classifier", "attention"], head("mil_classifier", "attention"), one, y
    yield (
        ["mil_regressor", "gated_attention"],
        head("mil_regressor", "gated_attention"),
        one,
        numbers,
    )
    yield ["mil_survival", "transformer"], head("mil_survival", "transformer", heads=2), one, times
    yield ["cross_modal"], head("mil_classifier", "cross_modal"), X, y
    for name in ("plh", "tfidf"):
        scorer = create("instance_scorer", cv=2)
        yield [name, "instance_scorer"], make_pipeline(scorer, name, "svm"), one, y
    files = pd.DataFrame({"file": [str(folder / f"{name}.npy") for name in X.index]}, X.index)
    for path, bag in zip(files["file"], X["one"], strict=True):
        np.save(path, bag.instances)
    model = make_pipeline(create("feature_files", column="file"), "summary_stats", "svm")
    yield ["feature_files", "summary_stats"], model, files, y


def scan_cases(folder, private, encoder):
    X = datasets.make_rectal_cohort(folder / "rectal", 12)
    y, images = X["pni"], {"t2": "mask"}
    (params := private / "params.yaml").write_text(
        "imageType: {Original: {}}\nfeatureClass: {firstorder: []}\nsetting: {binCount: 8}\n"
    )
    settings = {"image": "t2", "mask": "mask", "params": str(params), "rings_mm": [2]}
    radiomics = create("radiomics", **settings)
    icc = create("icc", extractor=radiomics, second_mask="second_mask")
    yield ["icc", "regions"], make_pipeline(icc, "regions", "svm"), X, y
    step = radmil.Signature(make_pipeline(radiomics, "svm"), cv=2)
    yield ["radiomics"], make_pipeline(step, LogisticRegression()), X, y
    small = {"params": str(params), "rings_mm": [2], "classifier": "logistic", "cv": 2}
    yield ["peritumoral_radiomics"], create("peritumoral_radiomics", images=images, **small), X, y
    trained = {"encoder": encoder, "epochs": 1}
    yield ["slice_mil"], create("slice_mil", images=images, cv=2, **trained, **TINY_SLICES), X, y
    study = create("rectal_pni", images=images, clinical="cea", mil=TINY_SLICES, **small, **trained)
    yield ["rectal_pni"], study, X, y
    upscale = create("super_resolution", images="t2", scale=2, steps=1, denoise=False)
    slices = create("slices", images=images, encoder=encoder, offsets=[0], size_px=32)
    model = make_pipeline(upscale, slices, "summary_stats", "svm")
    yield ["super_resolution", "slices", "resnet18"], model, X[:4], [0, 1, 0, 1]


TINY_SLICES = {"offsets": (0,), "size_px": 32, "classifier": "logistic"}


def microscopy_cases(folder, encoder):
    X = datasets.make_multiphoton_cohort(folder / "fields", 6, n_fields=1, size=96)
    y = X["label"]
    yield (
        ["fiber_baseline", "fiber_stats"],
        create("fiber_baseline", shg="shg", classifier="svm"),
        X,
        y,
    )
    tiles = create("paired_tiles", tpef="tpef", shg="shg", encoder=encoder, tile_px=48, out_px=32)
    yield ["paired_tiles"], make_pipeline(tiles, "summary_stats", "svm"), X, y
    small = {"encoder": encoder, "out_px": 32, "epochs": 1, "aggregator__hidden": 8}
    yield ["mpmrecnet"], create("mpmrecnet", tpef="tpef", shg="shg", **small), X, y
    X = datasets.make_slide_cohort(folder / "slides", 6, tiles_across=2)
    aggregator = {"transformer": {"hidden": 8, "heads": 2}}
    study = create("hibrid", slide="slide", aggregator=aggregator, epochs=1)
    study.set_params(slide_tiles__encoder=encoder)
    yield ["hibrid", "slide_tiles"], study, X, radmil.survival([1] * 6, range(1, 7))


@pytest.mark.filterwarnings("ignore")
def test_every_plugin_predicts_the_same_in_a_new_process(tmp_path):
    (private := tmp_path / "private").mkdir()
    torch.save(timm.create_model("test_resnet").state_dict(), private / "weights.pt")
    encoder = create("resnet18", weights=str(private / "weights.pt"), input_px=32)
    encoder = encoder.replace(architecture="test_resnet", width=None)
    cases = [*table_cases(), *bag_cases(tmp_path), *microscopy_cases(tmp_path, encoder)]
    cases += scan_cases(tmp_path, private, encoder)
    covered = {"xgboost", *BUILTIN_PLUGINS["encoder"], *(n for names, *_ in cases for n in names)}
    assert not {name for kind in BUILTIN_PLUGINS.values() for name in kind} - covered

    expected = {}
    for (name, *_), model, X, y in cases:
        method = "predict_proba" if hasattr(model.fit(X, y), "predict_proba") else "predict"
        expected[name] = getattr(model, method)(X)
        radmil.save(model, tmp_path / f"{name}.radmil")
        (tmp_path / f"{name}.input").write_bytes(pickle.dumps((method, X)))
        with zipfile.ZipFile(tmp_path / f"{name}.radmil") as archive:
            text = archive.read("model.json").decode()
        assert tmp_path.name not in text, name
        assert not any(f'"{patient}"' in text for patient in X.index), name

    shutil.rmtree(private)
    environment = os.environ | {"RADMIL_CACHE": str(tmp_path / "other-cache")}
    subprocess.run([sys.executable, "-c", ELSEWHERE, tmp_path], env=environment, check=True)
    for name, predictions in expected.items():
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), predictions, err_msg=name)


@pytest.mark.parametrize("name", BUILTIN_PLUGINS["encoder"])
def test_an_encoder_with_published_weights_is_saved_as_its_description(name, tmp_path):
    radmil.save(create(name), tmp_path / "m")
    assert radmil.load(tmp_path / "m").get_params() == create(name).get_params()
