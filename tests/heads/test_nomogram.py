import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.model_selection import KFold, cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import radmil
from radmil.heads import Nomogram
from tests.stats import reference_data
from tests.stats.reference_data import like_r, synthetic_survival

asah, colon, r = reference_data.asah, reference_data.colon, reference_data.r


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=["size", "noise", "signature"])
    X["echo"] = X["size"] + rng.normal(size=400)
    X["stage"] = rng.choice(["I", "II", "III"], 400)
    X.index = [f"P{row}" for row in range(400)]
    risk = X["size"] + X["stage"].map({"I": 0, "II": -0.7, "III": 1.2})
    return X, pd.Series(rng.random(400) < expit(risk)), risk


def test_points_equal_rms(r, asah):
    expected, names = r["aSAH_nomogram"], ["age", "wfns", "s100b"]
    model = Nomogram(alpha=None).fit(asah[names], asah["poor"])
    assert model.predict_proba(asah[names])[:, 1] == like_r(r["aSAH_logistic"]["fitted"])
    for name in names:
        patients = asah[names].head(len(expected[name]["value"]))
        points = model.points(patients.assign(**{name: expected[name]["value"]}))
        assert list(points[name]) == like_r(expected[name]["points"])
    risks, totals = expected["risk"]["risk"], expected["risk"]["total_points"]
    assert model.points_for_risk(risks) == pytest.approx(totals, rel=3e-6)
    # rms inverts the logistic curve by interpolating in this table, which is the whole difference.
    grid = np.linspace(-3, 4.5, 1000)
    assert model.points_for_risk(expit(np.interp(risks, expit(grid), grid))) == like_r(totals)


def test_cox_coefficients_equal_r(r, colon):
    table, y = colon
    X = table[["rx", "age", "sex", "node4", "extent"]]
    model = Nomogram(alpha=None, reference={"rx": "Obs"}).fit(X, y)
    expected = r["colon_recurrence"]
    assert list(model.coefficient_table()["coef"]) == like_r([c["coef"] for c in expected["coef"]])
    assert model.score(X, y) == like_r(expected["concordance"]["C"])


def test_screening_drops_noise_then_echoes_and_spares_what_is_kept(cohort):
    X, y, _ = cohort
    model = Nomogram(keep=["signature"]).fit(X, y)
    assert model.variables_ == ["signature", "size", "stage"]
    screening = model.screening_table().set_index("variable")
    assert screening["univariable"]["echo"] < 0.05 < screening["multivariable"]["echo"]
    assert np.isnan(screening["multivariable"]["noise"])
    assert len(Nomogram(alpha=1e-300).fit(X, y).variables_) == 1


def test_total_points_give_the_predicted_risk(cohort):
    X, y, risk = cohort
    model = Nomogram().fit(X, y)
    points = model.points(X)
    assert points.iloc[:, :-1].min().tolist() == pytest.approx([0, 0])
    assert points.iloc[:, :-1].max(axis=None) == pytest.approx(100)
    totals = model.points_for_risk(model.predict_proba(X)[:, 1])
    assert totals == pytest.approx(points["Total points"].to_numpy())
    model.fit(X, synthetic_survival(risk))
    totals = model.points_for_risk(1 - model.predict_survival_function(X, [2])[2], time=2)
    assert totals == pytest.approx(model.points(X)["Total points"].to_numpy())
    assert not hasattr(model, "predict_proba")


def test_survival_curves_equal_statsmodels(cohort):
    X, _, risk = cohort
    X, y = X[["size", "noise"]], synthetic_survival(risk)
    peer = sm.PHReg(y["time"], X, y["event"]).fit()
    times, hazard_before, _ = peer.baseline_cumulative_hazard[0]
    found = Nomogram(alpha=None).fit(X, y).predict_survival_function(X, times - 1e-9)
    expected = np.exp(-np.outer(np.exp(X @ peer.params), hazard_before))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_perfect_predictor_and_its_copy_give_a_usable_model(cohort):
    X = cohort[0].head(40).assign(copy=lambda table: 2 * table["size"])
    model = Nomogram().fit(X, X["size"] > 0)
    assert model.firth_
    assert model.variables_ == ["size"]
    assert model.score(X, X["size"] > 0) > 0.9
    kept = Nomogram(keep=["size", "copy"]).fit(X, X["size"] > 0)
    assert kept.coefficient_table()["note"][1] == "constant or collinear"


def test_new_patients_with_odd_values_are_named(cohort):
    X, y, _ = cohort
    model = Nomogram().fit(X, y)
    respelt = X.assign(stage=X["stage"].str.lower() + " ")[["stage", "size"]]
    assert model.decision_function(respelt) == pytest.approx(model.decision_function(X))
    with pytest.raises(radmil.InputError, match=r"Patients P0.*'stage' is IV.*knows I, II, III"):
        model.predict(X.assign(stage="IV"))
    with pytest.raises(radmil.InputError, match=r"Patients P0.*'size' is nan"):
        model.predict(X.assign(size=np.nan))
    average = model.set_params(unknown="average").decision_function(X.assign(stage="IV"))
    assert average.mean() == pytest.approx(model.decision_function(X).mean())
    with pytest.raises(radmil.InputError, match="Did you mean 'signature'"):
        Nomogram(keep="signatur").fit(X, y)


def test_it_cross_validates_on_both_kinds_of_outcome(cohort):
    X, y, risk = cohort
    model = radmil.make_pipeline("nomogram")
    assert cross_val_score(model, X, y, cv=3, scoring="roc_auc").mean() > 0.7
    assert cross_val_score(model, X, synthetic_survival(risk), cv=KFold(3)).mean() > 0.7


@parametrize_with_checks([Nomogram(alpha=None)])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_points_and_odds_are_for_the_positive_class_wherever_it_sorts(cohort):
    X, y, _ = cohort
    words = y.map({True: "mets", False: "no mets"})
    plain, worded = Nomogram().fit(X, y), Nomogram().fit(X, words)
    pd.testing.assert_frame_equal(worded.coefficient_table(), plain.coefficient_table())
    pd.testing.assert_frame_equal(worded.points(X), plain.points(X))
    np.testing.assert_allclose(worded.predict_proba(X), plain.predict_proba(X)[:, ::-1])
    assert ((worded.predict(X) == "mets") == plain.predict(X)).all()
    chosen = radmil.evaluate(Nomogram(), X, words, cv=2, positive="no mets")
    assert chosen.models["model"].scales_["size"]["slope"] < 0 < plain.scales_["size"]["slope"]
    assert chosen.summary["auc"].item() > 0.7
