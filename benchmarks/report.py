"""Statistics and the report on synthetic cohorts.

report: the whole report for 5,000 patients and five models, which should take under 30 s.
peers: the Cox model beside statsmodels'.
coverage: how often the interval of a cross-validated AUC holds the true value.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from statsmodels.duration.hazard_regression import PHReg

import radmil
from benchmarks.harness import best_seconds, options, print_table, use_one_thread
from radmil import stats
from radmil.extractors import Clinical

FEATURES = [f"feature_{k}" for k in range(12)]


def synthetic_cohort(patients):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(patients, len(FEATURES))), columns=FEATURES)
    X["age"] = rng.normal(65, 10, patients)
    X["site"] = rng.choice(list("ABCD"), patients)
    X["ctdna"], X["chemo"] = rng.random((2, patients)) < [[0.2], [0.5]]
    risk = X["feature_0"] + X["feature_1"] / 2 + X["ctdna"] - X["chemo"] / 2
    due, lost = rng.exponential(40 / np.exp(risk)), rng.uniform(12, 96, patients)
    outcomes = {
        "classes": rng.random(patients) < expit(risk.to_numpy()),
        "survival": radmil.survival(due < lost, np.minimum(due, lost)),
    }
    return X, outcomes


def report(quick):
    patients = 300 if quick else 5000
    X, outcomes = synthetic_cohort(patients)
    analyses = {"subgroups": ["site", "age"], "marker": "ctdna", "treatment": "chemo"}
    rows = []
    for kind, y in outcomes.items():
        head = "cox" if kind == "survival" else LogisticRegression()
        models = {
            "lasso": radmil.make_pipeline(Clinical(FEATURES), "lasso", head),
            "nomogram": radmil.make_pipeline(Clinical(FEATURES[:4]), "nomogram"),
            "all": radmil.make_pipeline(Clinical(FEATURES), head),
            "one": radmil.make_pipeline(Clinical(FEATURES[:1]), head),
            "clinical": radmil.make_pipeline(Clinical(["age", "ctdna"]), head),
        }
        result = radmil.evaluate(models, X, y, cv=5, repeats=1 if quick else 3)
        times = {"landmarks": [3, 6], "times": [24, 36]} if kind == "survival" else {}
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder) / "report.html"
            write = partial(result.write_report, page, baselines=["clinical"], **analyses, **times)
            rows.append(
                {
                    "outcome": kind,
                    "patients": patients,
                    "predictions": len(result.predictions),
                    **best_seconds({"seconds": write}, repeats=1),
                    "figures": len(list(Path(folder).glob("*/*.svg"))),
                    "page, MB": page.stat().st_size / 1e6,
                }
            )
    return rows


def peers(quick):
    X, outcomes = synthetic_cohort(300 if quick else 5000)
    X, y = X[FEATURES[:6]], outcomes["survival"]
    rivals = {
        "radmil, s": lambda: stats.fit_regression(X, y),
        "statsmodels, s": lambda: PHReg(y["time"], X, y["event"], ties="efron").fit(),
    }
    return [{"Cox model, patients": len(X), **best_seconds(rivals, 1 if quick else 3)}]


def coverage(quick):
    """Two unit Gaussians, so that each fold's model has a known AUC in new patients."""
    rng, rows, cohorts = np.random.default_rng(0), [], 10 if quick else 400
    for patients, gap in ((60, 0.0), (60, 1.0), (300, 0.0), (300, 1.0)):
        y, found = np.arange(patients) % 2 == 1, []
        splitter = RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0)
        trains, tests = zip(*splitter.split(y, y), strict=True)
        held = np.concatenate(tests)
        fold = np.repeat(np.arange(len(tests)), [len(test) for test in tests])
        for _ in range(cohorts):
            X = rng.normal(size=(patients, 10)) + gap * np.outer(y, np.eye(10)[0])
            weights = np.array([(y[train] - y[train].mean()) @ X[train] for train in trains])
            true = norm.cdf(gap * weights[:, 0] / np.linalg.norm(weights, axis=1) / 2**0.5).mean()
            auc = stats.cross_validated_auc(y[held], (X[held] * weights[fold]).sum(1), held, fold)
            found.append([true, auc.low <= true <= auc.high, auc.low > true])
        names = ["true AUC", "interval holds it", "interval lies above it"]
        rows.append({"patients": patients, **dict(zip(names, np.mean(found, axis=0), strict=True))})
    return rows


if __name__ == "__main__":
    parts = {"report": report, "peers": peers, "coverage": coverage}
    chosen = options(__doc__, list(parts))
    use_one_thread()
    for name in chosen.parts:
        print_table(parts[name](chosen.quick))
