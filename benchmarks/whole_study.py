"""`radmil run` in a new process and with an empty cache, on the sarcoma MRI scans.

script: `radmil run` (five rings, 5 folds, report and model file) against a plain script of
PyRadiomics, mrmr-selection and scikit-learn that extracts once. The script needs hours for all
51 patients, so both get the first five of each class; fixed costs then count against
radmil. cores: `radmil run` on all patients, on two cores against one.
"""

import os
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import pandas as pd
import yaml
from sklearn.model_selection import StratifiedKFold

import radmil
from benchmarks import harness
from benchmarks.radiomics import RINGS, with_pyradiomics
from benchmarks.tables import plain_script

OUTCOME = "lung_metastasis"
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"], "1"
)


def command(*words, program=(sys.executable, "-m", "radmil.cli")):
    """Run it with an empty cache, and give its peak memory in GB."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | ONE_THREAD | {"RADMIL_CACHE": cache}
        return harness.peak_gigabytes_of_command([*program, *map(str, words)], environment)


def write_study(folder, cohort, folds, rings=RINGS):
    cohort.to_csv(folder / "cohort.csv")
    extractor = {"radiomics": {"image": "t1", "rings_mm": rings, "params": "mr"}}
    study = {
        "cohort": "cohort.csv",
        "outcome": OUTCOME,
        "validation": {"folds": folds},
        "models": {"rings": [extractor, "radiomics_selection", "svm"]},
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    return folder / "study.yaml"


def run_study(folder, cohort, jobs, folds=5):
    study = write_study(folder, cohort, folds)
    return command("run", study, "--out", folder / "out", "--overwrite", "--jobs", jobs)


def plain_study(cohort, folds):
    X = pd.DataFrame([with_pyradiomics(cohort.loc[[name]], RINGS) for name in cohort.index])
    y = cohort[OUTCOME].reset_index(drop=True)
    with warnings.catch_warnings(action="ignore"):
        for train, _ in StratifiedKFold(folds).split(X, y):
            labels = y.iloc[train]
            plain_script(X.iloc[train], labels, "svm", min(5, labels.value_counts().min()))


def some_of(cohort, quick):
    if quick:
        cohort = cohort.loc[cohort["t1"].map(os.path.getsize).sort_values().index]
    return cohort.groupby(OUTCOME).head(4 if quick else 5)


def script(folder, cohort, quick):
    cohort, folds = some_of(cohort, quick), 2 if quick else 5
    rivals = {
        "radmil, s": partial(run_study, folder, cohort, 1, folds),
        "script, s": partial(plain_study, cohort, folds),
    }
    seconds = harness.best_seconds(rivals, 1)
    ratio = seconds["script, s"] / seconds["radmil, s"]
    harness.print_table([{"patients": len(cohort), **seconds, "ratio": ratio}])


def cores(folder, cohort, quick):
    cohort = some_of(cohort, quick) if quick else cohort
    rivals = {
        name: partial(run_study, folder, cohort, jobs, 2 if quick else 5)
        for jobs, name in enumerate(["one core, s", "two cores, s"], start=1)
    }
    seconds = harness.best_seconds(rivals, 1)
    ratio = seconds["one core, s"] / seconds["two cores, s"]
    harness.print_table([{"patients": len(cohort), **seconds, "ratio": ratio}])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (script, cores)}
    options = harness.options(__doc__, list(parts))
    harness.use_one_thread()
    sarcoma = radmil.read_cohort(harness.real_data() / "sarcoma" / "cohort.csv")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch), sarcoma, options.quick)
