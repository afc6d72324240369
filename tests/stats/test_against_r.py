import numpy as np
import pandas as pd
import pytest

import radmil
from radmil import stats
from tests.stats.reference_data import like_r

COX_COLUMNS = ["rx", "age", "sex", "node4", "extent"]


@pytest.mark.parametrize("marker", ["s100b", "ndka", "wfns"])
def test_auc_and_youden(r, asah, marker):
    expected, found = r["aSAH_roc"][marker], stats.roc_auc(asah["outcome"], asah[marker])
    assert [found.value, found.standard_error**2] == like_r(
        [expected["auc"], expected["delong_var"]]
    )
    assert [found.low, found.high] == like_r(expected["delong_ci95"])
    cut = stats.youden_threshold(asah["poor"], asah[marker])
    rates = stats.classification_metrics(asah["poor"], asah[marker] >= cut)
    at_cut = {name: rates[name].value for name in ("sensitivity", "specificity")}
    assert {"threshold": cut, **at_cut} == like_r(expected["youden"])


def test_paired_delong(r, asah):
    for expected in r["aSAH_delong_paired"]:
        found = stats.delong_test(asah["poor"], *(asah[name] for name in expected["pair"]))
        assert [found.statistic, found.pvalue] == like_r([expected["z"], expected["p"]])


def test_logistic_fit_and_its_calibration(r, asah):
    expected, names = r["aSAH_logistic"], ["age", "wfns", "s100b"]
    fitted = stats.fit_regression(asah[names], asah["poor"])
    assert [fitted.intercept, *fitted.table["coef"]] == like_r(list(expected["coef"].values()))
    # R's glm takes standard errors from its last step but one, which moves the fifth digit.
    assert list(fitted.table["se"]) == pytest.approx([expected["se"][n] for n in names], rel=1e-4)
    p = 1 / (1 + np.exp(-fitted.linear_predictor))
    assert p == like_r(expected["fitted"])
    test = stats.hosmer_lemeshow(asah["poor"], p)
    found = {"chisq": test.statistic, "df": test.df, "p": test.pvalue}
    assert found == like_r(expected["hosmer_lemeshow_g10"])
    assert stats.brier_score(asah["poor"], p).value == like_r(expected["brier"])


def test_icc(r, real_data):
    table = stats.icc_table(pd.read_csv(real_data / "statistics/shrout_fleiss.csv", index_col=0))
    keys = ["ICC", "lower bound", "upper bound", "F", "df1", "df2", "p"]
    for expected in r["shrout_fleiss_icc"]:
        assert list(table.loc[expected["type"]]) == like_r([expected[key] for key in keys])


def test_cox_and_concordance(r, colon):
    (table, y), expected = colon, r["colon_recurrence"]
    fitted = stats.fit_regression(table[COX_COLUMNS], y, reference={"rx": "Obs"})
    for row, known in zip(fitted.table.itertuples(), expected["coef"], strict=True):
        assert row.variable + row.level == known["_row"]
        assert (row.n, row.events) == (expected["n"], expected["events"])
        keys = ["coef", "exp(coef)", "se(coef)", "Pr(>|z|)"]
        assert [row.coef, row.ratio, row.se, row.pvalue] == like_r([known[key] for key in keys])
    found = stats.cross_validated_concordance(y, fitted.linear_predictor)
    assert {"C": found.value, "se(C)": found.standard_error} == like_r(expected["concordance"])
    assert stats.concordance_index(y, fitted.linear_predictor) == like_r(found.value)


def test_kaplan_meier_and_logrank(r, colon):
    (table, y), expected = colon, r["colon_recurrence"]
    test = stats.logrank_test(y, table["rx"])
    assert {"chisq": test.statistic, "p": test.pvalue} == like_r(expected["logrank_rx"])
    found = stats.survival_at(y, [365, 730, 1825], table["rx"]).set_index(["group", "time"])
    for known in expected["km_rx"]:
        arm = known["group"].removeprefix("rx=")
        at_risk = ((table["rx"] == arm) & (table["time"] >= known["time"])).sum()
        row = [known["surv"], known["lower"], known["upper"], at_risk]
        assert list(found.loc[arm, known["time"]]) == like_r(row)


@pytest.mark.parametrize(
    ("file", "variable", "horizon", "fitted"),
    [
        ("case1_results", "famhistory", None, False),
        ("case2_results", "cancerpredmarker", 1, False),
        ("case3_results", "marker", None, True),
        ("simple_binary_dca_result_df", "age", None, True),
        ("simple_surv_dca_result_df", "famhistory", 1.5, False),
    ],
)
def test_decision_curves(real_data, file, variable, horizon, fitted):
    folder = real_data / "statistics/dcurves"
    data = pd.read_csv(folder / ("df_surv.csv" if horizon else "df_binary.csv"))
    y = radmil.survival(data["cancer"], data["ttcancer"]) if horizon else data["cancer"]
    p = data[variable]
    if fitted:
        p = 1 / (1 + np.exp(-stats.fit_regression(data[[variable]], y).linear_predictor))
    curves = pd.read_csv(folder / f"r_{file}.csv")
    for name, risk in {variable: p, "all": np.ones(len(p))}.items():
        known = curves[curves["variable"] == name]
        cuts, harm = known["threshold"].to_numpy(), known["harm"].max()
        found = stats.net_benefit(y, risk, cuts, horizon=horizon, harm=harm)
        assert found == like_r(known["net_benefit"].to_numpy())
