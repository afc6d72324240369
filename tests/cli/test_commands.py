import gzip
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

import radmil
from radmil.cli.main import main
from radmil.core import registry
from radmil.evaluation.result import Evaluation

STUDY = """\
cohort: cohort.csv
outcome: ill
validation: {folds: 3}
models:
  one: [{clinical: {columns: [a, b]}}, logistic]
baselines: false
"""


@pytest.fixture
def radmil_command(capsys):
    def call(*args, fails=False):
        with pytest.raises(SystemExit) as stopped:
            main([str(arg) for arg in args])
        printed = capsys.readouterr()
        assert bool(stopped.value.code) == fails, printed.err
        return printed.out + printed.err

    return call


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.raises(SystemExit, match="0"):
        main(["demo", "--out", str(folder), "--jobs", "1"])
    return folder


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A study of clinical columns, with a stand-in for the slow report."""
    for name, seed in (("cohort", 0), ("north", 1)):
        rng = np.random.default_rng(seed)
        a, b = rng.normal(size=(2, 60))
        table = {
            "id": [f"={name}{number}" for number in range(60)],
            "a": a,
            "b": b,
            "ill": np.where(a + rng.normal(size=60) > 0, "yes", "no"),
            "months": rng.exponential(np.exp(-a)),
            "died": rng.integers(4, size=60).clip(max=1),
            "site": np.arange(60) % 6 + 10 * seed,
        }
        pd.DataFrame(table).to_csv(tmp_path / f"{name}.csv", index=False)
    monkeypatch.setattr(
        Evaluation, "write_report", lambda self, path, **options: path.write_text(repr(options))
    )
    (tmp_path / "study.yaml").write_text(STUDY)
    return tmp_path / "study.yaml"


def test_demo_finds_the_signal_in_the_ring_alone(demo):
    summary = pd.read_csv(demo / "results" / "summary.csv", index_col="model")
    assert list(summary.index) == ["tumor", "rings", "clinical alone", "volume alone"]
    assert summary.loc["rings", "auc"] > 0.85 and summary["auc"].drop("rings").max() < 0.72
    assert "volume alone" in (demo / "results" / "report.html").read_text(encoding="utf-8")
    assert not (demo / "results" / ".finished-folds").exists()


def test_predict_scores_new_patients_and_reports_on_known_outcomes(demo, tmp_path, radmil_command):
    radmil.datasets.make_ring_cohort(tmp_path, 16, random_state=1)
    table = pd.read_csv(tmp_path / "cohort.csv")
    table.assign(invasion=table["invasion"][1:]).to_csv(tmp_path / "cohort.csv", index=False)
    table.drop(columns="invasion")[:1].to_csv(tmp_path / "one.csv", index=False)
    model = demo / "results" / "models" / "rings.radmil"

    said = radmil_command("predict", model, tmp_path / "cohort.csv", "-o", tmp_path / "all", "-j1")
    assert "P001 have no outcome" in said and (tmp_path / "all" / "report.html").exists()
    scores = pd.read_csv(tmp_path / "all" / "predictions.csv")
    record = json.loads((demo / "results" / "record.json").read_text())
    assert scores["threshold"].tolist() == pytest.approx([record["thresholds"]["rings"]] * 16)
    assert (scores["predicted"] == table["invasion"]).mean() > 0.7

    radmil_command("predict", model, tmp_path / "one.csv", "-o", tmp_path / "scores.csv", "-j1")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "scores.csv"), scores[:1])
    assert not list(tmp_path.glob("*.html"))


def test_extract_finds_the_parameter_file_beside_the_study(demo, tmp_path, radmil_command):
    (tmp_path / "shape.yaml").write_text("featureClass: {shape: [VoxelVolume]}")
    models = {"../size": {"radiomics": {"image": "scan", "params": "shape.yaml"}}}
    content = {"cohort": str(demo / "cohort.csv"), "models": models}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(content))
    radmil_command("extract", tmp_path / "study.yaml", "-o", tmp_path / "out", "-j1")
    table = pd.read_csv(tmp_path / "out" / "___size.csv", index_col="patient")
    volumes = table["scan_tumor_original_shape_VoxelVolume"]
    assert len(volumes) == 60 and volumes.between(4 / 3 * 3.14 * 6**3, 4 / 3 * 3.14 * 11**3).all()


def test_extract_writes_a_feature_file_for_each_slide(tmp_path, radmil_command):
    for package in ("torch", "h5py", "cv2", "tifffile"):
        pytest.importorskip(package)
    radmil.datasets.make_slide_cohort(tmp_path, n_patients=2, tiles_across=3)
    radmil_command("extract", tmp_path / "study.yaml", "-o", tmp_path / "out")
    table = radmil.read_cohort(next((tmp_path / "out").glob("*.csv")))
    bags = radmil.extractors.FeatureFiles(table.columns[0]).fit_transform(table).iloc[:, 0]
    assert len(bags) == 2 and all(len(bag) for bag in bags)


def test_missing_scans_are_listed_and_leave_no_results(demo, tmp_path, radmil_command):
    copy = shutil.copytree(demo, tmp_path / "copy", ignore=shutil.ignore_patterns("P00[23].*"))
    said = radmil_command("run", copy / "study.yaml", "-o", tmp_path / "out", "-j1", fails=True)
    assert "Patient P002" in said and "Patient P003" in said and "Traceback" not in said
    assert not (tmp_path / "out" / "summary.csv").exists()


def test_earlier_results_are_replaced_only_on_request(study, radmil_command):
    out = study.parent / "out"
    radmil_command("run", study, "-o", out, "-j1")
    (out / "models" / "notes.txt").write_text("mine")
    study.write_text(STUDY.replace("one:", "two:"))
    assert "--overwrite" in radmil_command("run", study, "-o", out, fails=True)
    radmil_command("run", study, "-o", out, "-j1", "--overwrite")
    assert sorted(file.name for file in (out / "models").iterdir()) == ["notes.txt", "two.radmil"]
    assert pd.read_csv(out / "predictions.csv")["patient"].str.startswith("'=").all()


def test_an_interrupted_run_shows_no_results_and_keeps_its_folds(study, radmil_command):
    out = study.parent / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Evaluation, "write_report", lambda *args: open(out))  # noqa: PTH123, SIM115
        radmil_command("run", study, "-o", out, "-j1", fails=True)
    assert [file.name for file in out.iterdir()] == [".finished-folds"]
    folds = list((out / ".finished-folds").iterdir())
    assert len(folds) == 3
    for file in folds:  # a mark by which to know them again
        scores, *rest = json.loads(gzip.decompress(file.read_bytes()))
        file.write_bytes(gzip.compress(json.dumps([[0.25] * len(scores), *rest]).encode()))
    radmil_command("run", study, "-o", out, "-j1")
    assert set(pd.read_csv(out / "predictions.csv")["score"]) == {0.25}


def test_survival_with_groups_holdout_and_an_external_cohort(study, radmil_command):
    changes = {
        "outcome": {"event": "died", "time": "months"},
        "validation": {"holdout": 0.3, "external": "north.csv"},
        "models": {"one": [{"clinical": {"columns": ["a"]}}, "cox"]},
        "group_column": "site",
        "clinical": "b",
        "baselines": True,
        "landmarks": [0.5],
    }
    study.write_text(yaml.safe_dump(yaml.safe_load(STUDY) | changes))
    out = study.parent / "out"
    radmil_command("run", study, "-o", out, "-j1")
    summary = pd.read_csv(out / "summary.csv", index_col="model")
    assert (
        summary.loc["one", "north_c_index"] > 0.65 > summary.loc["clinical alone", "north_c_index"]
    )
    assert "'landmarks': [0.5]" in (out / "report.html").read_text()
    radmil_command(
        "predict", out / "models/one.radmil", study.parent / "north.csv", "-o", out / "p"
    )
    again = pd.read_csv(out / "p" / "summary.csv")["c_index"].item()
    assert again == pytest.approx(summary.loc["one", "north_c_index"])


def test_a_bare_no_can_be_the_positive_class(study, radmil_command):
    study.write_text(f"{STUDY}positive: no")
    assert "class is 'no'" in radmil_command("run", study, "-o", study.parent / "out", "-j1")
    out = study.parent / "out"
    radmil_command(
        "predict", out / "models/one.radmil", study.parent / "north.csv", "-o", out / "p"
    )
    for name in ("summary", "predictions", "p/summary", "p/predictions"):
        assert set(pd.read_csv(out / f"{name}.csv")["positive_class"]) == {"no"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("validation", "validaton", "Did you mean 'validation'"),
        ("folds", "fold", "validation: there is no key 'fold'. Did you mean 'folds'"),
        ("folds: 3", "folds: 1000000", "validation.folds"),
        ("folds: 3", "external: cohort.csv", "are in both"),
        ("logistic", "logistik", "Did you mean 'logistic'"),
        ("columns", "colums", "in the model 'one'"),
        ("[a, b]", "[a, ill]", "holds the outcome"),
        ("outcome: ill", "outcome: il", "Did you mean 'ill'"),
        ("outcome: ill", "outcome: {event: died}", "outcome.time"),
        ("outcome: ill", "", "names no outcome"),
        ("cohort.csv", "nowhere.csv", "nowhere.csv"),
        ("baselines: false", "subgroups: [sight]", "Did you mean 'site'"),
        ("baselines: false", "landmarks: [3]", "needs a survival outcome"),
        ("baselines: false", "title: " + "[" * 50 + "]" * 50, "nested"),
        (STUDY, "", "key: value"),
        ("outcome: ill", "outcome:\u00a0ill", "no-break spaces"),
    ],
)
def test_faults_in_the_study_file_are_named(study, radmil_command, old, new, message):
    study.write_text(STUDY.replace(old, new))
    assert message in radmil_command("run", study, "-o", study.parent / "out", fails=True)


def test_plugins_says_what_is_broken(radmil_command, monkeypatch):
    monkeypatch.setitem(registry._plugins, "odd", registry.Plugin("selector", "odd", "gone:Odd"))
    said = radmil_command("plugins", "selector")
    assert "mrmr" in said and "No module named 'gone'" in said


def test_cache_is_shown_and_cleared(empty_cache, radmil_command):
    from radmil.core.cache import FeatureCache

    FeatureCache(empty_cache).write("key", {"a": 1.0})
    assert "1 entries" in radmil_command("cache")
    radmil_command("cache", "--clear")
    assert "0 entries" in radmil_command("cache")


def test_demo_leaves_a_full_folder_alone(study, radmil_command):
    assert "not an empty folder" in radmil_command("demo", "-o", study.parent, fails=True)
    assert study.read_text() == STUDY


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "radmil.cli", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "predict" in done.stdout and not imported & {"numpy", "pandas", "pydantic"}


def test_check_refuses_a_model_without_a_head(study, radmil_command):
    study.write_text("cohort: cohort.csv\noutcome: ill\nmodels: {m: [clinical: {columns: [a]}]}\n")
    out = study.parent / "check"
    assert "predicts nothing" in radmil_command(
        "check", study, "--out", out, "--jobs", 1, fails=True
    )


def test_predict_never_replaces_the_cohort_table(study, radmil_command):
    table, model = study.parent / "cohort.csv", study.parent / "m.radmil"
    before, cohort = table.read_bytes(), radmil.read_cohort(table)
    radmil.save(radmil.make_pipeline("nomogram").fit(cohort[["a"]], cohort["ill"]), model)
    printed = radmil_command("predict", model, table, "--out", table, "--overwrite", fails=True)
    assert "would replace" in printed
    assert table.read_bytes() == before
