"""Public tables with the values that R gives for them, and a synthetic survival cohort."""

import json

import numpy as np
import pandas as pd
import pytest

import radmil


@pytest.fixture(scope="session")
def r(real_data):
    return json.loads((real_data / "statistics/r_reference.json").read_text())


@pytest.fixture
def asah(real_data):
    return pd.read_csv(real_data / "statistics/aSAH.csv")


@pytest.fixture
def colon(real_data):
    table = pd.read_csv(real_data / "statistics/colon_recurrence.csv", dtype={"id": str})
    table = table.set_index("id")
    return table, radmil.survival(table["status"], table["time"])


def like_r(expected):
    return pytest.approx(expected, rel=1e-6, abs=1e-9, nan_ok=True)


def synthetic_survival(log_hazard, seed=0, tied=False):
    rng = np.random.default_rng(seed)
    due = rng.exponential(20 / np.exp(np.asarray(log_hazard, dtype=float)))
    lost = rng.uniform(5, 60, len(due))
    time = np.minimum(due, lost)
    return radmil.survival(due <= lost, np.ceil(time / 4) if tied else time)
