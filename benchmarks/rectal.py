"""The rectal study's combined model: on the sarcoma cohort, on planted signals, and on noise."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

import radmil
from benchmarks.harness import options, print_table, real_data
from radmil.datasets import make_rectal_cohort
from radmil.stats import cross_validated_auc
from radmil.studies import rectal_comparison, rectal_pni

TINY = {
    "images": {"t2": "mask", "dwi": "mask"},
    "clinical": ["cea", "age", "sex"],
    "rings_mm": [3],
    "params": "default",
    "classifier": "logistic",
    "encoder": {"test_resnet": {"weights": "random", "input_px": 32}},
    "epochs": 5,
    "cv": 3,
    "mil": {"size_px": 32, "classifier": "logistic"},
}
SARCOMA = {
    "images": {"t1": "t1_mask", "pet": "pet_mask"},
    "clinical": ["age", "sex", "grade"],
    "params": {"t1": "mr", "pet": "pet"},
    "encoder": "resnet18",
    "epochs": 5,
}


def auc_rows(result: Any) -> list[dict[str, Any]]:
    return result.summary[["auc", "auc_low", "auc_high"]].reset_index().to_dict("records")


def sarcoma(folder: Path, quick: bool) -> None:
    """One fit from scans with an empty cache; then its parts, a report and a model file."""
    cohort = radmil.read_cohort(real_data() / "sarcoma" / "cohort.csv")
    settings = SARCOMA | {"radiomics": {"n_jobs": 1 if quick else 2}}
    if quick:
        cohort = cohort.groupby("lung_metastasis").head(7)
        settings |= {key: TINY[key] for key in ("rings_mm", "params", "classifier", "cv", "mil")}
        settings |= {"encoder": {"resnet18": {"input_px": 32}}, "epochs": 1}
    y, models = cohort["lung_metastasis"], rectal_comparison(**settings)

    start = time.perf_counter()
    result = radmil.evaluate({"combined": models.pop("combined")}, cohort, y, holdout=0.3)
    minutes = (time.perf_counter() - start) / 60
    print_table([{"extraction, one fit and prediction on two cores, minutes": minutes}])
    model, held_out = result.models["combined"], result.cohorts["holdout"]
    # The MIL model is the one within the combined model, which spares training it again.
    del models["mil"]
    mil = model[:-1].transform(held_out.X)["mil_signature"]
    auc = cross_validated_auc(held_out.y == 1, mil.to_numpy())
    rows = auc_rows(radmil.evaluate(models, cohort, y, holdout=0.3))
    rows.append({"model": "mil", "auc": auc.value, "auc_low": auc.low, "auc_high": auc.high})
    print_table(rows + auc_rows(result))

    result.write_report(folder / "report.html")
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(part in page for part in ("The nomogram.", "Tumour and rings", "Grad-CAM"))
    radmil.save(model, folder / "combined.radmil")
    again = radmil.load(folder / "combined.radmil").predict_proba(held_out.X)
    change = np.abs(again - model.predict_proba(held_out.X)).max()
    print(f"The report has its nomogram. Saving and loading moved predictions by {change:.1g}.\n")


def signals(folder: Path, quick: bool) -> None:
    cohort = make_rectal_cohort(folder, 40 if quick else 300)
    result = radmil.evaluate(rectal_comparison(**TINY), cohort, cohort["pni"], holdout=0.5)
    print_table(auc_rows(result))


def noise(folder: Path, quick: bool) -> None:
    """Each seed draws new labels, a new split and new networks, for scans without a signal."""
    cohort, aucs = make_rectal_cohort(folder, 40 if quick else 100, signal=0), []
    for seed in range(2 if quick else 20):
        X = cohort.sample(frac=1, random_state=seed).drop(columns="pni")
        y, half = np.arange(len(X)) % 2, len(X) // 2
        model = rectal_pni(**TINY, random_state=seed).fit(X[:half], y[:half])
        aucs.append(roc_auc_score(y[half:], model.predict_proba(X[half:])[:, 1]))
    print_table([{"seeds": len(aucs), "mean AUC": float(np.mean(aucs)), "SD": float(np.std(aucs))}])


def main() -> None:
    parts = {part.__name__: part for part in (signals, noise, sarcoma)}
    chosen = options(__doc__, list(parts))
    for name in chosen.parts:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["RADMIL_CACHE"] = str(Path(folder) / "cache")
            print(f"## {name}\n", flush=True)
            parts[name](Path(folder), chosen.quick)


if __name__ == "__main__":
    main()
