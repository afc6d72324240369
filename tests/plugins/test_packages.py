import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import radmil
from radmil.cli.main import main
from radmil.core.errors import PluginError
from radmil.core.registry import outside_plugins
from radmil.testing import check_plugin

STUDY = """
cohort: cohort.csv
outcome: invasion
baselines: false
validation: {folds: 2}
models:
  mine:
    - tumor_intensity: {image: scan, mask: scan_mask}
    - nearest_mean
"""


def command(*words):
    with pytest.raises(SystemExit) as ending:
        main([str(word) for word in words])
    assert not ending.value.code


def test_the_templates_plugins_pass(install):
    pytest.importorskip("torch")
    install("radmil-template")
    radmil.list_plugins()
    assert len(outside_plugins()) == 5
    for name in outside_plugins():
        check_plugin(name)


def test_a_packaged_plugin_works_in_study_files_and_model_files(install, tmp_path):
    install("radmil-template")
    cohort = radmil.datasets.make_ring_cohort(tmp_path, 12)
    (tmp_path / "study.yaml").write_text(STUDY)
    command("run", tmp_path / "study.yaml", "--out", tmp_path / "out", "--jobs", 1)
    model = tmp_path / "out/models/mine.radmil"
    pd.read_csv(tmp_path / "cohort.csv").drop(columns="invasion").to_csv(
        tmp_path / "new.csv", index=False
    )
    words = [
        "predict",
        model,
        tmp_path / "new.csv",
        "--out",
        tmp_path / "new-scores.csv",
        "-j",
        "1",
    ]
    subprocess.run([sys.executable, "-m", "radmil.cli", *words], check=True)
    scores = pd.read_csv(tmp_path / "new-scores.csv")["score"]
    np.testing.assert_allclose(scores, radmil.load(model).predict_proba(cohort)[:, 1])


def test_packaged_networks_train_explain_and_are_saved(install, tmp_path):
    pytest.importorskip("torch")
    install("radmil-template")
    cohort = radmil.datasets.make_ring_cohort(tmp_path, 8)
    slices = radmil.create("slices", images={"scan": "scan_mask"}, encoder="colour_grid")
    head = radmil.create("mil_classifier", aggregator="soft_maximum", epochs=2)
    model = radmil.make_pipeline(slices, head).fit(cohort, cohort["invasion"])
    radmil.save(model, tmp_path / "model.radmil")
    loaded = radmil.load(tmp_path / "model.radmil")
    np.testing.assert_array_equal(loaded.predict_proba(cohort), model.predict_proba(cohort))
    assert radmil.heads.explain(model, cohort[:1])["P001"]["attention"].sum() == pytest.approx(1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "setting",
    [
        {"resampledPixelSpacing": [1.5, 1.5, 1.5], "normalize": True, "binCount": 16},
        {"binWidth": 10, "resegmentRange": [80, 170]},
    ],
)
def test_pyradiomics_gives_our_columns_and_values(install, tmp_path, setting):
    pytest.importorskip("radiomics")
    install("radmil-pyradiomics")
    cohort = radmil.datasets.make_ring_cohort(tmp_path, 1)
    params = {"setting": setting, "imageType": {"Original": {}, "LoG": {"sigma": [2.0]}}}
    regions = {"rings_mm": [3, 7], "shells_mm": [(2, 5)]}
    ours, theirs = (
        radmil.create(name, image="scan", params=params, **regions).fit_transform(cohort)
        for name in ("radiomics", "pyradiomics")
    )
    assert ours.shape[1] > 700
    pd.testing.assert_frame_equal(theirs, ours, rtol=1e-6, atol=1e-9, check_like=True)


def test_pyradiomics_passes(install):
    pytest.importorskip("radiomics")
    install("radmil-pyradiomics")
    check_plugin("pyradiomics", params={"featureClass": {"firstorder": None}})


def test_broken_plugins_are_explained_and_spare_the_rest(install, tmp_path, capsys):
    sources = {
        "typo": "def (",
        "quits": "raise SystemExit('no licence')",
        "silent": "",
        "clashes": "import radmil\nradmil.register('head', 'svm')('clashes:Svm')",
        "late": "import radmil\nradmil.register('head', 'later')('absent_library:Head')",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(source)
    install(tmp_path, {name: name for name in sources})
    install("radmil-template")
    command("plugins", "head")
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines()}
    reasons = {
        "typo": "SyntaxError",
        "quits": "no licence",
        "silent": "does not call radmil.register",
        "clashes": "'svm' is taken",
        "later": "No module named 'absent_library'",
        "nearest_mean": "Favours the class",
    }
    for name, reason in reasons.items():
        assert reason in lines[name]
    radmil.make_pipeline("nearest_mean")
    with pytest.raises(PluginError, match=r"'later' .* cannot be imported"):
        radmil.make_pipeline("later")
