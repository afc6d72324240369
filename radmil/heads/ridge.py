"""Ridge regression, for outcomes that are numbers."""

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline

from radmil.pipeline import make_pipeline
from radmil.selection.standardize import Standardize


def ridge() -> Pipeline:
    """Imputes and z-scores, then fits a ridge regression with a leave-one-out penalty."""
    return make_pipeline(Standardize(), RidgeCV(alphas=np.logspace(-2, 5, 15).tolist()))
