import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import radmil
from radmil.core.errors import InputError
from radmil.heads.inner_choice import InnerChoice
from radmil.selection.regions import RegionFilter

REGIONS = ["tumor", "ring1mm", "ring11mm"]


@pytest.fixture
def table():
    values = np.random.default_rng(0).normal(size=(60, 3))
    return pd.DataFrame(values, columns=[f"my_tumor_{r}_original_glcm_Idm" for r in REGIONS])


def test_finds_the_region_with_the_signal(table):
    y = np.where(table.iloc[:, 1] > 0, "yes", "no")
    candidates = {r: radmil.make_pipeline(RegionFilter(r), LogisticRegression()) for r in REGIONS}
    choice = InnerChoice(candidates).fit(table, y)
    assert choice.best_name_ == "ring1mm" and choice.scores_["ring1mm"] == 1
    assert choice.score(table, y) > 0.9
    assert not hasattr(candidates["ring1mm"][0], "columns_")


def test_groups_stay_whole(table):
    # Each row has two copies in its group, which a nearest neighbour would find.
    X = table.loc[table.index.repeat(3)]
    y = np.repeat(np.arange(60) % 2, 3)
    X.index = pd.MultiIndex.from_arrays([range(180), X.index])
    choice = InnerChoice({"near": KNeighborsClassifier(1)})
    assert choice.fit(X, y).scores_["near"] < 0.75
    assert choice.fit(X.droplevel(1), y).scores_["near"] > 0.9


def test_bad_input_is_named(table):
    with pytest.raises(InputError, match="ring2mm"):
        RegionFilter("ring2mm").fit(table)
    with pytest.raises(InputError, match="several classifiers"):
        InnerChoice([]).fit(table, np.arange(60) % 2)
