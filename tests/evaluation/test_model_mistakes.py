import numpy as np
import pandas as pd
import pytest

import radmil
from radmil.core.errors import InputError
from radmil.evaluation.new_patients import predict
from radmil.extractors import Clinical, Radiomics


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([Clinical(["age", "spread"]), "logistic"], "'spread' as a predictor"),
        ([Clinical(["age"]), "cox"], "predicts survival"),
        ([Radiomics("t2"), Clinical(["age"]), "logistic"], "inner list"),
    ],
)
def test_mistakes_in_a_model_are_refused_before_any_work(steps, message):
    X = pd.DataFrame({"age": range(20), "spread": np.arange(20) % 2, "t2": "a.nii"})
    X["mets"] = X["spread"].map({0: "no", 1: "yes"})
    with pytest.raises(InputError, match=message):
        radmil.evaluate(radmil.make_pipeline(*steps), X, X["mets"], cv=2)


def test_a_column_name_is_no_outcome():
    with pytest.raises(InputError, match=r"Pass X\['mets'\]"):
        radmil.evaluate("logistic", pd.DataFrame({"mets": [0, 1]}), "mets")


def test_predicting_refuses_an_unfitted_model_and_names_imputed_patients():
    X = pd.DataFrame({"age": np.arange(20.0)}).rename(index="P{}".format)
    model = radmil.make_pipeline(Clinical(["age"]), "nomogram")
    with pytest.raises(InputError, match="not fitted"):
        predict(model, X)
    model.fit(X, np.arange(20) % 3 == 0)
    X.loc["P3", "age"] = np.nan
    with pytest.warns(UserWarning, match="P3: 'age' is empty"):
        predict(model, X)
