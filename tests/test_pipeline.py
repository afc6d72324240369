import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import radmil
from radmil.extractors import Clinical


@pytest.fixture
def cohort():
    rng = np.random.default_rng(0)
    label = np.arange(60) % 3 == 0
    columns = {"age": rng.normal(size=60) + 3 * label, "size": rng.normal(size=60), "label": label}
    return pd.DataFrame(columns, index=[f"{row:03}" for row in range(60)])


def test_a_list_joins_columns_and_steps_are_named_after_plugins(cohort):
    model = radmil.make_pipeline(
        [Clinical(["age"]), {"clinical": {"columns": ["size"]}}], "logistic"
    )
    assert type(model) is Pipeline
    assert list(model.named_steps) == ["union", "logistic"]
    assert list(model[0].named_transformers) == ["clinical-1", "clinical-2"]
    table = clone(model)[:-1].fit_transform(cohort)
    assert (list(table.columns), list(table.index)) == (["age", "size"], list(cohort.index))
    assert cross_val_score(model, cohort, cohort["label"], scoring="roc_auc").mean() > 0.9


def test_nested_pipelines_are_spliced_so_that_samplers_work(cohort):
    inner = radmil.make_pipeline(Clinical(["age", "size"]), StandardScaler())
    model = radmil.make_pipeline(inner, SMOTE(), "logistic", random_state=7)
    assert list(model.named_steps) == ["clinical", "standardscaler", "smote", "logistic"]
    assert model["smote"].random_state == model["logistic"].random_state == 7
    assert len(model.fit(cohort, cohort["label"]).predict(cohort)) == len(cohort)


@pytest.mark.parametrize("steps", [(), ([],), (StandardScaler,), (3,)])
def test_what_is_not_a_step_is_refused(steps):
    with pytest.raises(radmil.InputError):
        radmil.make_pipeline(*steps)


def test_importing_is_light_and_radiomics_needs_no_extra():
    script = """
import sys, radmil
assert not {"numpy", "sklearn", "numba"} & set(sys.modules)
radmil.studies.peritumoral_radiomics({"t2": "t2_mask"})
import radmil.radiomics.engine, radmil.cli.main
radmil.evaluate, radmil.save, radmil.Signature, radmil.report.write_report
assert not {"torch", "openslide", "h5py", "cv2"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_neural_aggregator_as_a_step_points_to_its_head():
    pytest.importorskip("torch")
    with pytest.raises(radmil.InputError, match=r"use MILClassifier\('attention'\)"):
        radmil.make_pipeline("attention", "logistic")
