import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

import radmil
from radmil import stats
from tests.stats.reference_data import synthetic_survival


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), min_size=1, max_size=30))
def test_kaplan_meier_equals_scipy(rows):
    y = radmil.survival(*zip(*rows, strict=True))
    peer = scipy_stats.ecdf(scipy_stats.CensoredData.right_censored(y["time"], ~y["event"]))
    found = stats.kaplan_meier(y).at(y["time"])["survival"]
    assert list(found) == pytest.approx(peer.sf.evaluate(y["time"]))


def test_survival_is_unknown_beyond_follow_up_unless_nobody_is_left():
    assert np.isnan(stats.survival_at(radmil.survival([1, 0], [1, 2]), [3])["survival"][0])
    assert stats.survival_at(radmil.survival([1, 1], [1, 2]), [3])["survival"][0] == 0
    assert stats.kaplan_meier(radmil.survival([1] * 4, [1, 2, 3, 4])).median == 2.5
    assert stats.median_follow_up(radmil.survival([1, 0, 0, 0], [1, 5, 6, 7])) == 6


def test_a_landmark_keeps_the_event_free_and_restarts_the_clock():
    followed, later = stats.landmark(radmil.survival([1, 0, 1, 1, 0], [2, 2, 3, 5, 9]), 3)
    assert list(followed) == [False, False, False, True, True]
    assert later.tolist() == [(True, 2), (False, 6)]


def test_strata_cross_risk_with_the_marker():
    groups = stats.risk_groups([0, 1, 2, 3, 3], 1)
    marker = ["undetected", "detected", "undetected", "detected", None]
    expected = ["Double low", "Either high", "Either high", "Double high"]
    strata = stats.risk_marker_strata(groups, marker)
    assert list(strata[:4]) == expected
    assert pd.isna(strata[4])
    with pytest.raises(radmil.InputError, match="not clear which is negative"):
        stats.risk_marker_strata(groups, list("BABAA"))
    assert list(stats.risk_marker_strata(groups, list("BABAA"), "B")[:4]) == expected


def test_a_treatment_that_helps_one_subgroup_is_found_there():
    treated, high = np.random.default_rng(1).random((2, 600)) < 0.5
    y = synthetic_survival(high - 1.0 * treated * high)
    table = stats.treatment_effects(y, treated, pd.DataFrame({"high": high}))
    _, low_risk, high_risk = table.itertuples()
    assert low_risk.low < 1 < low_risk.high
    peer = sm.PHReg(y["time"][high], 1.0 * treated[high, None], y["event"][high]).fit()
    assert np.log([high_risk.low, high_risk.high]) == pytest.approx(peer.conf_int()[0])
    assert high_risk.high < 1
    terms = 1.0 * np.column_stack([treated, high, treated & high])
    small, full = (sm.PHReg(y["time"], terms[:, :k], y["event"]).fit().llf for k in (2, 3))
    assert high_risk.interaction == pytest.approx(scipy_stats.chi2.sf(2 * (full - small), 1))


def test_subgroups_without_controls_or_events_keep_their_rows():
    y = radmil.survival([1, 1, 0, 0, 1, 1], [1, 2, 3, 4, 5, 6])
    table = stats.treatment_effects(y, [0, 1, 0, 1, 1, 1], pd.Series(list("aabbcc"), name="site"))
    assert list(table["n"]) == [6, 2, 2, 2]
    assert list(table["subgroup"]) == ["", "a", "b", "c"]
    assert list(table["note"][2:]) == ["too few patients"] * 2
    assert np.isnan(stats.logrank_test(y[2:4], [0, 1]).pvalue)


def test_true_risks_are_calibrated_at_a_horizon():
    risk = np.random.default_rng(1).normal(size=3000)
    true = 1 - np.exp(-15 / 20 * np.exp(risk))
    curve = stats.calibration_curve(synthetic_survival(risk), true, 5, horizon=15)
    assert list(curve["observed"]) == pytest.approx(list(curve["predicted"]), abs=0.05)
