import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import radmil
from radmil.core.outcomes import check_outcome
from radmil.core.splits import patient_folds


@pytest.mark.parametrize("event", [[1, 0], [True, False], [" Yes", "no"], ["1", "0"], [1.0, 0.0]])
def test_events_may_be_spelt_in_several_ways(event):
    assert radmil.survival(event=event, time=[3, 4]).tolist() == [(True, 3), (False, 4)]


@pytest.mark.parametrize(
    ("event", "time", "message"),
    [
        ([1, 2], [3, 4], "Patients b: the event is 2.*event == 2"),
        ([1, None], [3, 4], "Patients b: the event"),
        ([1, 0], [-3, 4], "Patients a: the time is -3"),
        ([1, 0], [3, None], "Patients b: the time"),
    ],
)
def test_impossible_survival_outcomes_name_the_patient(event, time, message):
    table = pd.DataFrame({"event": event, "time": time}, index=["a", "b"])
    with pytest.raises(radmil.InputError, match=message):
        radmil.survival(event=table["event"], time=table["time"])


def test_a_missing_label_names_the_patient():
    table = pd.DataFrame({"label": ["yes", None]}, index=["a", "b"])
    with pytest.raises(radmil.InputError, match="Patients b: the outcome is missing"):
        check_outcome(table, table["label"])


@given(seed=st.integers(0, 999), size=st.integers(8, 60), sites=st.integers(2, 8))
def test_folds_hold_out_everyone_once_and_keep_groups_whole(seed, size, sites):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(size) % sites)
    X = pd.DataFrame(index=pd.MultiIndex.from_arrays([np.arange(size), groups]))
    folds = patient_folds(X, rng.integers(0, 2, size), 5, seed)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(size))
    assert all(len(train) and not {*groups[train]} & {*groups[test]} for train, test in folds)


def test_equal_sized_bags_are_not_stacked():
    assert np.array([radmil.Bag(np.ones((3, 2)))] * 4).shape == (4,)
