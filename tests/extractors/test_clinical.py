import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import radmil
from radmil import InputError
from radmil.extractors import Clinical

COHORT = pd.DataFrame(
    {
        "age": [50, 60, np.nan, 90] * 6,
        "sex": ["M", "F", "M", None] * 6,
        "stage": [1, 2, 3] * 8,
        "smoker": [True, False] * 12,
        "died": [0, 0, 1] * 8,
    },
    [f"p{n}" for n in range(24)],
)


def test_numbers_keep_their_units_and_categories_become_indicators():
    table = Clinical(["age", "sex", "stage", "smoker"], categorical=["stage"]).fit_transform(COHORT)
    assert table.index.equals(COHORT.index)
    assert table.iloc[:4].to_dict("list") == {
        "age": [50, 60, 60, 90],
        "sex_M": [1, 0, 1, 1],
        "stage_2": [0, 1, 0, 0],
        "stage_3": [0, 0, 1, 0],
        "smoker": [1, 0, 1, 0],
    }


@given(st.lists(st.floats(-1e6, 1e6) | st.just(np.nan), min_size=2))
def test_gaps_take_the_training_median_alone(values):
    train, test = pd.DataFrame({"v": [1.0, *values]}), pd.DataFrame({"v": [np.nan, 1e9, 1e9]})
    expected = SimpleImputer(strategy="median").fit(train).transform(test)
    np.testing.assert_allclose(Clinical("v").fit(train).transform(test), expected)


def test_another_hospitals_spelling_and_types():
    step = Clinical(["age", "sex", "stage"], categorical=["stage"]).fit(COHORT)
    other = pd.DataFrame({"stage": [2.0, "3"], "sex": [" f", "m"], "age": ["41", "NA"]})
    assert step.transform(other).to_numpy().tolist() == [[41, 0, 1, 0], [60, 1, 0, 1]]
    with pytest.raises(InputError, match="Patients 0: 'age' is '>89'"):
        step.transform(other.assign(age=[">89", "50"]))


def test_a_pandas_categorical_names_the_reference():
    cohort = COHORT.assign(sex=pd.Categorical(COHORT["sex"], ["M", "F"]))
    assert Clinical(["sex"]).fit(cohort).get_feature_names_out().tolist() == ["sex_F"]


def test_unseen_categories_are_caught():
    step, odd = Clinical(["sex"]).fit(COHORT), COHORT.copy()
    odd.loc["p1", "sex"] = "X"
    with pytest.warns(UserWarning, match="Patients p1: 'sex' is 'X'.*knows: F, M.*as missing"):
        assert step.transform(odd).loc["p1", "sex_M"] == 1
    for cohort in (odd.loc[["p1"]], COHORT.replace({"sex": {"F": "Female"}})):
        with pytest.raises(InputError, match="does not know"):
            step.transform(cohort)
    with pytest.raises(InputError, match="Patients p1"):
        step.set_params(unseen="raise").transform(odd)


def test_cross_validation_survives_the_one_fibrosarcoma(real_data):
    cohort = radmil.read_cohort(real_data / "sarcoma/cohort.csv")
    model = radmil.make_pipeline(Clinical(["sex", "grade", "histology"]), LogisticRegression())
    with pytest.warns(UserWarning, match="STS_012.*Fibrosarcoma"):
        assert np.isfinite(cross_val_score(model, cohort, cohort["died"])).all()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"Name {n}" for n in range(24)], "seems to hold IDs"),
        (["/data/a.nii.gz", "/data/b.nii.gz"] * 12, "seems to hold IDs, paths"),
        (pd.date_range("2020-01-01", periods=24), "dates"),
        ([*map(str, range(23)), "<5"], "Patients p23: 'v' is '<5'"),
        ([np.inf, *range(23)], "Patients p0: 'v' is 'inf'"),
        (np.nan, "empty for all 24"),
        (COHORT["died"] == 1, "the outcome or a copy"),
    ],
)
def test_columns_that_are_no_predictors(cells, message):
    with pytest.raises(InputError, match=message):
        Clinical(["v"]).fit(COHORT.assign(v=cells), COHORT["died"])


def test_neither_part_of_a_survival_outcome_is_a_predictor():
    cohort = COHORT.assign(months=range(24))
    outcome = radmil.survival(event=cohort["died"], time=cohort["months"])
    for name in ("died", "months"):
        with pytest.raises(InputError, match=f"'{name}' is the outcome"):
            Clinical(["age", name]).fit(cohort, outcome)


def test_a_misspelt_column():
    with pytest.raises(InputError, match="Did you mean 'age'"):
        Clinical(["Age"]).fit(COHORT)
