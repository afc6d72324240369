import csv
import os
import shutil
import subprocess
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC

import radmil
from radmil import stats
from radmil.evaluation.new_patients import validate
from radmil.extractors import Clinical
from radmil.heads import Nomogram
from radmil.report import Figure, Picture, Section, Table, check_columns
from tests.report.reading import Page
from tests.stats import reference_data
from tests.stats.reference_data import synthetic_survival

colon = reference_data.colon
MARKUP, FORMULA, DOLLARS = "<b>x</b>", "=1+1", r"_$\nope$"


def synthetic(patients=120, seed=0):
    rng = np.random.default_rng(seed)
    ids = [f"P{seed}-{row}" for row in range(patients)]
    X = pd.DataFrame(rng.normal(size=(patients, 3)), ids, ["signal", "noise", "age"])
    X["site"] = rng.choice(["north", "south"], patients)
    X["ctdna"] = rng.choice(["detected", "undetected"], patients)
    X["chemo"] = rng.choice(["chemo", "none"], patients)
    return X, rng.random(patients) < expit(2.5 * X["signal"].to_numpy())


def model_of(columns, *steps):
    return radmil.make_pipeline(Clinical(columns), *(steps or [LogisticRegression()]))


def test_two_classes_with_baseline_holdout_and_external_cohort(tmp_path):
    X, y = synthetic(200)
    y = np.where(y, "case", "control")  # the positive class does not sort last
    far_X, far_y = synthetic(80, seed=1)
    models = {
        "ours": model_of(["signal", "noise"], "lasso", Nomogram()),
        "age": model_of(["age"], LinearSVC()),
    }
    external = {"far": (far_X.drop(columns="chemo"), np.where(far_y, "case", "control"))}
    result = radmil.evaluate(models, X, y, cv=3, repeats=2, holdout=0.3, external=external)
    options = {"baselines": ["age"], "subgroups": ["site"], "treatment": "chemo"}
    page = Page(result.write_report(tmp_path / "my report.html", **options))

    assert page.text.index("It beats the baseline “age”") < page.text.index("ROC curves")
    performance = page.table("performance").set_index(["Held-out patients", "Model"])
    for column in ("", " low", " high"):
        expected = result.summary["auc" + column.replace(" ", "_")]["ours"]
        assert performance["AUC" + column]["Cross-validation", "ours"] == pytest.approx(expected)
    rows = result.predictions.query("cohort == 'far'")
    test = stats.delong_test(far_y, *(rows[rows["model"] == name]["score"] for name in models))
    assert page.table("comparisons")["p"].iloc[-1] == pytest.approx(test.pvalue)
    rates = page.table("cv_error_rates")
    assert rates["Sensitivity"][0] == pytest.approx(result.summary["sensitivity"]["ours"])
    adjusted = page.table("holdout_multivariable")
    assert adjusted["OR low"][0] > 1
    assert list(adjusted["Variable"][1:]) == ["age", "site", "chemo"]
    assert page.table("ours_selection").iloc[0].tolist() == ["signal", 6]
    assert page.has_figures("cv_roc", "holdout_calibration", "far_decision_curve", "cv_treatment")
    assert page.has_figures("ours_lasso_path", "patient_flow", "far_subgroups")
    assert "Training patients" in (page.folder / "ours_nomogram.svg").read_text(encoding="utf-8")
    for phrase in ("none from age", "no values of chemo", "repeated 2 times", "LinearSVC(C=1.0"):
        assert phrase in page.text
    assert f"numpy {np.__version__}" in page.text
    assert "P0-1" not in page.text
    assert all(source.startswith("data:image/") for source in page.sources)
    assert all(link[0] == "#" or (tmp_path / unquote(link)).exists() for link in page.links)


def test_survival_in_a_real_trial(tmp_path, colon):
    table, y = colon
    result = radmil.evaluate(model_of(["node4", "extent", "age"], "nomogram"), table, y, cv=3)
    options = {"marker": "obstruct", "treatment": "rx", "landmarks": [90], "times": [365, 730]}
    page = Page(result.write_report(tmp_path / "colon.html", time_unit="days", **options))
    high = (result.predictions["predicted"] == "high").sum()
    groups = page.table("cv_risk_survival").set_index("Group")
    assert groups["Patients"].to_dict() == {"Low risk": 929 - high, "High risk": high}
    assert groups["At 730 days"]["High risk"] < groups["At 730 days"]["Low risk"]
    assert page.table("cv_landmark_hazard_ratios")["Patients"][0] == (table["time"] > 90).sum()
    strata = page.table("cv_marker_survival").set_index("Group")["Patients"]
    assert strata[["Double low", "Either high", "Double high"]].sum() == 929
    overall = page.table("cv_treatment").iloc[1]
    assert (overall["Level"], overall["Against"]) == ("Lev+5FU", "Obs")
    assert overall["HR high"] < 1
    assert page.has_figures("cv_calibration", "cv_decision_curve", "model_nomogram")


def test_a_saved_model_on_few_patients_with_gaps(tmp_path):
    X, _ = synthetic()
    fitted = radmil.evaluate(model_of(["signal"], "cox"), X, synthetic_survival(X["signal"]), cv=2)
    new = synthetic(9, seed=2)[0]
    new.iloc[:2, 3:] = None
    result = validate(fitted.models["model"], new, synthetic_survival(new["signal"], seed=3))
    options = {"marker": "ctdna", "treatment": "chemo", "subgroups": "site", "landmarks": [2, 999]}
    page = Page(result.write_report(tmp_path / "new.html", **options))
    for phrase in (
        "A saved model",
        "ctdna is missing: 2",
        "chemo is missing: 2",
        "beyond time 999",
    ):
        assert phrase in page.text
    assert "Cross-validation" not in page.text


def test_an_external_cohort_without_events_or_of_one_class(tmp_path):
    (X, y), far = synthetic(40), synthetic(6, seed=1)[0]
    outcomes = {
        "logistic": (y, [False] * 6),
        "cox": (synthetic_survival(X["signal"]), radmil.survival([0] * 6, range(1, 7))),
    }
    for head, (known, new) in outcomes.items():
        result = radmil.evaluate(
            model_of(["signal"], head), X, known, 0, external={"b": (far, new)}
        )
        page = Page(result.write_report(tmp_path / "r.html", treatment="chemo", subgroups="site"))
        assert "no patients with different outcomes" in page.text


def test_three_classes(tmp_path):
    X, _ = synthetic()
    y = pd.qcut(X["signal"] + X["noise"], 3, ["mild", "moderate", "severe"]).astype(str)
    result = radmil.evaluate(model_of(["signal"]), X, y, cv=3)
    page = Page(result.write_report(tmp_path / "r.html", subgroups="site"))
    assert page.table("performance")["AUC"][0] == pytest.approx(result.summary["auc"]["model"])
    assert page.has_figures("cv_severe_roc", "cv_confusion_model", "cv_subgroups")
    assert 0.4 < page.table("cv_error_rates")["Macro F1"][0] < 0.8


class ExplainedRegression(LinearRegression):
    def report_sections(self, model, X):
        return [Section("Slopes", [f"Of {len(X)} patients."])]


@pytest.fixture(scope="module")
def numbers():
    X, _ = synthetic()
    model = model_of(["signal"], ExplainedRegression())
    return radmil.evaluate(model, X, X["signal"] + X["noise"], cv=2, groups="site")


def test_numbers_sites_and_added_sections(tmp_path, numbers):
    pixels = np.full((8, 8, 3), 200, np.uint8)
    parts = [
        Picture("../tile", pixels, "A tile."),
        Figure("line", lambda ax: ax.plot([0, 1]), "A line."),
        Table("line", pd.DataFrame({"a": [0.123456]}), "A number."),
    ]
    path = numbers.write_report(tmp_path / "r.html", sections=[Section("Mine", parts)])
    page = Page(path)
    assert page.table("cv_errors")["R²"][0] == pytest.approx(numbers.summary["r2"]["model"])
    assert list(page.table("cv_subgroups")["Subgroup"]) == ["north", "south"]
    assert "Slopes: model (training patients) Of 120 patients." in page.text
    assert (np.asarray(Image.open(page.folder / "tile.png")) == pixels).all()
    assert page.table("line")["a"][0] == 0.123456

    (page.folder / "notes.svg").write_text("mine")
    numbers.write_report(path, figure_format="pdf")
    assert [file.name for file in page.folder.glob("*.svg")] == ["notes.svg"]
    assert (page.folder / "performance.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subgroups": ["sight"]}, "subgroup 'sight' is not a column.*Did you mean 'site'"),
        ({"landmarks": [3]}, "need a survival outcome"),
        ({"treatment": "chemo"}, "name the columns as subgroups"),
        ({"model": "modle"}, "Did you mean 'model'"),
        ({"figure_format": "eps"}, "svg, pdf or png"),
    ],
)
def test_bad_options_are_named_and_write_nothing(tmp_path, numbers, options, message):
    with pytest.raises(radmil.InputError, match=message):
        numbers.write_report(tmp_path / "r.html", **options)
    assert not list(tmp_path.iterdir())


def test_columns_are_checked_across_cohorts():
    X, _ = synthetic()
    check_columns(X[["age"]], X, marker="ctdna", treatment="chemo")
    check_columns(X, marker="site", reference={"site": "south"})
    with pytest.raises(radmil.InputError, match="not clear which is negative"):
        check_columns(X, marker="site")
    with pytest.raises(radmil.InputError, match="2 to 5 different values"):
        check_columns(X, treatment="age")


@pytest.fixture(scope="module")
def odd_names(tmp_path_factory):
    X, y = synthetic()
    X = X.rename(columns={"signal": MARKUP, "noise": FORMULA, "site": DOLLARS})
    X[DOLLARS] = X[DOLLARS].map({"north": "<script>", "south": "@SUM(1)"})
    models = {
        FORMULA: model_of([MARKUP, FORMULA], "univariate", Nomogram()),
        DOLLARS: model_of([FORMULA]),
    }
    result = radmil.evaluate(models, X, y, cv=2)
    result.record["extraction_errors"] = {MARKUP: "No mask.", FORMULA: "No scan."}
    path = tmp_path_factory.mktemp("report") / "r.html"
    return result.write_report(path, title=MARKUP, subgroups=[DOLLARS], covariates=[FORMULA])


def test_users_text_stays_text(odd_names):
    page = Page(odd_names)
    assert MARKUP not in odd_names.read_text(encoding="utf-8")
    assert all(text in page.text for text in (f"{MARKUP} No mask.", FORMULA, "<script>"))
    assert not page.tags["script"]
    drawn = {
        text
        for f in page.folder.glob("*.svg")
        for text in ElementTree.parse(f).getroot().itertext()
    }
    assert {MARKUP, FORMULA, DOLLARS} <= drawn
    cells = {
        cell
        for file in page.folder.glob("*.csv")
        for row in csv.reader(file.read_text(encoding="utf-8").splitlines())
        for cell in row
    }
    assert f"'{FORMULA}" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


def test_a_browser_shows_the_page_without_its_folder(odd_names, tmp_path):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        pytest.skip("put chromium on PATH to open the report in a browser")
    alone = shutil.copy(odd_names, tmp_path / "alone.html")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = [browser, "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)]
    command += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1200,1800"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    command += ["--dump-dom", f"--screenshot={tmp_path / 'page.png'}", alone.as_uri()]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=180, encoding="utf-8")
    page = Page(alone, shown.stdout)
    assert f"{MARKUP} 120 patients" in page.text
    assert not page.tags["script"]
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB")).astype(int)
    second_curve = np.abs(pixels - (0xD5, 0x5E, 0x00)).max(axis=2) < 30  # only figures have it
    assert second_curve.sum() > 100
