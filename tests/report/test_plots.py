import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot

from radmil import report, stats
from radmil.heads import Nomogram
from radmil.report import page, style
from radmil.report.nomogram_plot import nomogram_size
from tests.report.reading import overlapping_labels
from tests.stats.reference_data import synthetic_survival


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(2, 9), st.sampled_from([1e-6, 1, 1e6]))
def test_crowded_nomograms_keep_every_level_apart(seed, levels, unit):
    rng = np.random.default_rng(seed)
    names = [f"histological type {k}" for k in range(levels)]
    X = pd.DataFrame({"type": rng.choice(names, 150), "weak": rng.normal(size=150)})
    X["t2_ring3mm_wavelet-LLH_glszm_SizeZoneNonUniformityNormalized"] = unit * rng.normal(size=150)
    model = Nomogram(alpha=None).fit(X, synthetic_survival(X.iloc[:, 2] / unit, seed))

    def draw(ax):
        report.plot_nomogram(model, ax, times=[12, 24])

    canvas = page.drawn(report.Figure("nomogram", draw, "", nomogram_size(model, [12, 24])))
    assert not overlapping_labels(canvas)
    assert set(names) <= {text.get_text() for text in canvas.axes[0].texts}


def test_the_drawn_nomogram_reads_as_the_model_predicts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(30, 90, 300), "type": rng.choice(["A", "B"], 300)})
    model = Nomogram(alpha=None).fit(X, rng.logistic(size=300) > (X["age"] - 60) / 10)
    marks = [(text.get_text(), *text.xy) for text in report.plot_nomogram(model).texts]
    rulers = {name: y for name, _, y in marks if name.startswith(("age", "type", "Total", "Prob"))}
    age, kind, total, risk = (
        {name: x for name, x, y in marks if 0 < abs(y - level) < 1} for level in rulers.values()
    )
    points = age["50"] + kind["B"]
    place = points * total["100"] / 100
    read = np.interp(
        place, *zip(*sorted((x, float(name)) for name, x in risk.items()), strict=True)
    )
    patient = pd.DataFrame({"age": [50], "type": ["B"]})
    assert points == pytest.approx(model.points(patient)["Total points"][0])
    assert read == pytest.approx(model.predict_proba(patient)[0, 1], abs=0.01)


def test_kaplan_meier_shows_the_numbers_at_risk_and_thins_large_curves():
    y = synthetic_survival(np.zeros(20_000))
    ax = report.plot_kaplan_meier(y)
    counts = {text.xy[0]: int(text.get_text()) for text in ax.texts if text.get_text().isdigit()}
    assert len(counts) > 3
    assert counts == {time: (y["time"] >= time).sum() for time in counts}
    times, survival = ax.lines[-1].get_data()
    assert len(times) < 2500
    assert list(survival) == pytest.approx(list(stats.kaplan_meier(y).at(times)["survival"]))


def test_plots_make_their_own_axes_without_overlaps():
    rng = np.random.default_rng(0)
    y, p, group = rng.random(80) < 0.5, rng.random(80), rng.choice(["a", "b", "c"], 80)
    ratios = stats.multivariable_table(pd.DataFrame({"p": p, "y": y, "flat": 1, "g": group}), y)
    plots = [report.plot_roc, report.plot_calibration, report.plot_decision_curve]
    axes = [plot(y, p) for plot in plots]
    axes += [report.plot_forest(ratios), report.plot_kaplan_meier(synthetic_survival(p), group)]
    for ax in axes:
        assert not overlapping_labels(ax.figure)


def test_many_models_all_look_different():
    assert len({str(style.line_style(index)) for index in range(30)}) == 30
