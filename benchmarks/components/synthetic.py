"""The synthetic tables and bags that the cases share."""

import numpy as np
import pandas as pd
from scipy.special import expit

import radmil


def outcomes(risk, rng):
    """Classes and survival that both follow `risk`. Times are whole days, so some are tied."""
    due, lost = rng.exponential(1200 / np.exp(risk)), rng.uniform(360, 2900, len(risk))
    classes = (rng.random(len(risk)) < expit(risk)).astype(int)
    return classes, radmil.survival(due < lost, np.ceil(np.minimum(due, lost)))


def feature_table(patients, features):
    """Features in correlated fives, as radiomics gives them; the first fives carry the risk."""
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(patients, features // 5))
    values = causes.repeat(5, axis=1) + 0.3 * rng.normal(size=(patients, features))
    risk = causes[:, 0] + causes[:, 1] / 2
    X = pd.DataFrame(values, columns=[f"f{number:05}" for number in range(features)])
    return X, risk, *outcomes(risk, rng)


def clinical_table(patients):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(patients, 6)), columns=[f"lab{k}" for k in range(6)])
    X["site"], X["sex"] = rng.choice(list("ABCD"), patients), rng.choice(["F", "M"], patients)
    X["treated"] = rng.integers(0, 2, patients)
    risk = (X["lab0"] + X["lab1"] / 2 - X["treated"] / 2).to_numpy()
    return X, risk, *outcomes(risk, rng)


def bags(patients, instances, features):
    """Bags of uneven size. A tenth of each bag's instances show its patient's risk."""
    rng = np.random.default_rng(0)
    risk = rng.normal(size=patients)
    sizes = rng.lognormal(np.log(instances), 0.5, patients).astype(int) + 1
    X = [rng.standard_normal((size, features), np.float32) for size in sizes]
    for bag, shift in zip(X, risk, strict=True):
        bag[::10, :8] += shift
    return X, risk, *outcomes(risk, rng)
