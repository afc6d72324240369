"""Lung metastasis in the sarcoma cohort, from scans to cross-validated predictions.

study: `radmil run` on tumour and ring models of PET and MRI, from an empty cache.
shuffles: the PET ring model on shuffled labels, where an honest validation averages an AUC of 0.5.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import radmil
from benchmarks.harness import options, print_table, real_data, use_one_thread
from radmil.cli.run import run
from radmil.extractors import Radiomics

OUTCOME = "lung_metastasis"
PRESETS = {"pet": "pet", "t1": "mr"}
RINGS_MM = [1, 2, 3, 4, 5]


def study(folder, quick):
    models = {
        f"{image} {name}": [
            {"radiomics": {"image": image, "params": PRESETS[image], "rings_mm": rings}},
            "radiomics_selection",
            "svm",
        ]
        for image in (["pet"] if quick else PRESETS)
        for name, rings in (("tumour", []), ("rings", RINGS_MM))
    }
    content = {
        "cohort": str(real_data() / "sarcoma" / "cohort.csv"),
        "outcome": OUTCOME,
        "clinical": ["age", "sex", "grade"],
        "validation": {"folds": 5, "repeats": 1 if quick else 3},
        "models": models,
    }
    (folder / "study.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
    run(folder / "study.yaml", folder / "results", jobs=1)
    summary = pd.read_csv(folder / "results" / "summary.csv")
    print_table(summary[["model", "auc", "auc_low", "auc_high"]].to_dict("records"))


def shuffles(folder, quick):
    cohort = radmil.read_cohort(real_data() / "sarcoma" / "cohort.csv")
    extractor = Radiomics("pet", rings_mm=RINGS_MM, params="pet")
    model = radmil.make_pipeline(extractor, "radiomics_selection", "svm")
    labels = [np.random.default_rng(seed).permutation(cohort[OUTCOME]) for seed in range(20)]
    aucs = [
        radmil.evaluate(model, cohort, y).summary["auc"].item()
        for y in labels[: 2 if quick else 20]
    ]
    print_table([{"shuffles": len(aucs), "mean AUC": np.mean(aucs), "SD": np.std(aucs, ddof=1)}])


if __name__ == "__main__":
    parts = {"study": study, "shuffles": shuffles}
    chosen = options(__doc__, list(parts))
    use_one_thread()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RADMIL_CACHE"] = scratch
        for part in chosen.parts:
            parts[part](Path(scratch), chosen.quick)
