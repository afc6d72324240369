import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import radmil
from radmil import stats

small = st.integers(0, 5)


def binary(n=200, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.4
    return y, (y + rng.normal(size=n)).round(1)


@given(st.lists(st.tuples(st.booleans(), small, small), min_size=1, max_size=40))
def test_concordance_counts_pairs_by_its_definition(rows):
    credit = [
        (risk > other_risk) + (risk == other_risk) / 2
        for event, time, risk in rows
        for other_event, other_time, other_risk in rows
        if event and (other_time > time or (other_time == time and not other_event))
    ]
    event, time, risk = zip(*rows, strict=True)
    expected = np.mean(credit) if credit else np.nan
    found = stats.concordance_index(radmil.survival(event, time), risk)
    assert found == pytest.approx(expected, nan_ok=True)


@given(st.lists(st.tuples(st.booleans(), small), max_size=40))
def test_areas_curves_and_cut_equal_scikit_learns(rows):
    y, score = map(np.array, zip((True, 2), (False, 3), *rows, strict=True))
    area = metrics.roc_auc_score(y, score)
    assert stats.roc_auc(y, score).value == pytest.approx(area)
    assert np.trapezoid(*stats.roc_curve(y, score).to_numpy().T[::-1]) == pytest.approx(area)
    precision = metrics.average_precision_score(y, score)
    assert stats.average_precision(y, score).value == pytest.approx(precision)
    curve = stats.precision_recall_curve(y, score)
    assert curve["precision"].mean() == pytest.approx(precision, abs=0.02)
    false, true, _ = metrics.roc_curve(y, score, drop_intermediate=False)
    called = score >= stats.youden_threshold(y, score)
    assert called[y].mean() - called[~y].mean() == pytest.approx((true - false)[1:-1].max())


def test_folds_are_averaged_and_their_offsets_do_not_matter():
    y, score = binary()
    fold = np.arange(len(y)) % 4
    expected = np.mean([metrics.roc_auc_score(y[fold == k], score[fold == k]) for k in range(4)])
    assert stats.cross_validated_auc(y, score + 9 * fold, fold=fold).value == pytest.approx(
        expected
    )
    curve = stats.roc_curve(y, score + 9 * fold, fold)
    assert np.trapezoid(*curve.to_numpy().T[::-1]) == pytest.approx(expected, abs=0.003)
    assert stats.cross_validated_auc(y, 1.0 * fold, fold=fold).value == 0.5


@pytest.mark.parametrize("measure", ["auc", "c", "ap", "mae", "sensitivity", "macro_f1"])
def test_repeats_add_no_certainty(measure):
    y, score = binary()
    time = np.random.default_rng(1).random(len(y))

    def estimate(repeats):
        rows = np.tile(np.arange(len(y)), repeats)
        keys = (rows, rows % 5, np.repeat(np.arange(repeats), len(y)))
        if measure == "c":
            outcome = radmil.survival(y, time)[rows]
            return stats.cross_validated_concordance(outcome, score[rows], *keys)
        if measure == "mae":
            return stats.cross_validated_errors(time[rows], score[rows], *keys)["mae"]
        if measure in ("auc", "ap"):
            area = stats.cross_validated_auc if measure == "auc" else stats.average_precision
            return area(y[rows], score[rows], *keys)
        return stats.classification_metrics(y[rows], score[rows] > 0.5, rows)[measure]

    once, often = estimate(1), estimate(10)
    assert [often.low, often.high] == pytest.approx([once.low, once.high])


def test_intervals_are_as_wide_as_the_spread_over_new_cohorts():
    found = []
    for seed in range(150):
        y, score = binary(150, seed)
        rates = stats.classification_metrics(y, score > 0.5)
        errors = stats.cross_validated_errors(score + np.sin(np.arange(150) * (seed + 1.3)), score)
        precision = stats.average_precision(y, score)
        row = [
            stats.roc_auc(y, score),
            precision,
            rates["macro_f1"],
            rates["weighted_f1"],
            errors["r2"],
        ]
        found.append([(one.value, one.standard_error) for one in row])
    values, errors = np.transpose(found, (2, 0, 1))
    assert errors.mean(axis=0) == pytest.approx(values.std(axis=0), rel=0.25)


def test_cross_validated_intervals_hold_chance_when_models_learn_noise():
    y, fold, rng, held = np.arange(100) % 2 == 1, np.arange(100) % 5, np.random.default_rng(0), []
    for _ in range(300):
        X = rng.normal(size=(100, 10))
        weights = np.array([(y[fold != k] - 0.5) @ X[fold != k] for k in range(5)])
        auc = stats.cross_validated_auc(y, (X * weights[fold]).sum(axis=1), fold=fold)
        held.append(auc.low <= 0.5 <= auc.high)
    assert 0.92 < np.mean(held) < 0.995


def test_noise_in_small_folds_has_a_precision_near_the_prevalence():
    y, fold = np.arange(100) < 30, np.arange(100) % 10
    noise = np.random.default_rng(0).random((50, 100))
    found = [stats.average_precision(y, score, fold=fold).value for score in noise]
    assert np.mean(found) == pytest.approx(0.3, abs=0.04)
    assert stats.average_precision(y, 1.0 * fold, fold=fold).value == pytest.approx(0.3)


def test_three_classes_equal_scikit_learn():
    rng = np.random.default_rng(0)
    y = rng.choice(["a", "b", "c"], 120, p=[0.5, 0.3, 0.2])
    p = rng.dirichlet([1, 1, 1], 120)
    expected = metrics.roc_auc_score(y, p, multi_class="ovr")
    assert stats.cross_validated_auc(y, p).value == pytest.approx(expected)
    called = np.array(["a", "b", "c"])[p.argmax(axis=1)]
    rates = stats.classification_metrics(y, called)
    for mean in ("macro", "weighted"):
        assert rates[f"{mean}_f1"].value == pytest.approx(metrics.f1_score(y, called, average=mean))
    assert (stats.confusion_matrix(y, called) == metrics.confusion_matrix(y, called)).all(axis=None)


def test_errors_equal_scikit_learn():
    y, predicted = np.random.default_rng(0).normal(size=(2, 50))
    found = {k: v.value for k, v in stats.cross_validated_errors(y, predicted).items()}
    peers = (metrics.mean_absolute_error, metrics.root_mean_squared_error, metrics.r2_score)
    assert list(found.values()) == pytest.approx([peer(y, predicted) for peer in peers])


def test_subgroups_hold_everyone_and_find_where_a_model_fails():
    y, score = binary(400)
    site = np.where(np.arange(400) < 200, "north", "south").astype(object)
    score[200:], site[:3] = -score[200:], None
    table = stats.subgroup_table(y, score, pd.DataFrame({"site": site, "age": np.arange(400)}))
    assert list(table["subgroup"]) == ["north", "south", "Missing", "≤ 199.5", "> 199.5"]
    assert list(table["n"]) == [197, 200, 3, 200, 200]
    assert table["value"][1] == pytest.approx(metrics.roc_auc_score(y[200:], score[200:]))


def test_many_groups_are_the_units_and_a_few_sites_are_not():
    rows = np.arange(100)
    assert len(set(stats.independent_units(rows, rows // 5))) == 20
    assert len(set(stats.independent_units(rows, rows // 50))) == 100


def test_nothing_to_compare_is_nan_and_equal_models_do_not_differ():
    assert np.isnan(stats.roc_auc([1, 1, 1], [1, 2, 3]).value)
    assert np.isnan(stats.cross_validated_concordance(radmil.survival([0, 0], [1, 2]), [1, 2]).low)
    y, score = binary()
    assert stats.delong_test(y, score, 2 * score).pvalue == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: stats.roc_auc([0, 1], pd.Series([1, np.nan], ["P1", "P2"])), "P2.*missing"),
        (lambda: stats.roc_auc([0, 1, 2], [1, 2, 3]), "two classes"),
        (lambda: stats.roc_auc([0, 1, 1], [1, 2]), "inconsistent"),
        (lambda: stats.brier_score([0, 1], [-2, 3]), "probabilities"),
        (lambda: stats.net_benefit([0, 1], [0.1, 0.9], [20]), "0.2 for 20%"),
        (lambda: stats.net_benefit(radmil.survival([1], [1]), [0.1], [0.2]), "horizon"),
        (lambda: stats.classification_metrics(["no", "yes"], [0, 1]), "same way"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(radmil.InputError, match=message):
        call()
