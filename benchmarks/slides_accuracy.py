"""Attention MIL beside mean pooling on real colon images, and HIBRID on a planted region."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import radmil
from benchmarks import harness
from radmil.core.splits import patient_folds
from radmil.datasets import make_slide_cohort
from radmil.extractors import SlideTiles
from radmil.heads import MILClassifier
from radmil.report.slide_heatmaps import explain_slides
from radmil.stats import concordance_index
from tests.slide_files import planted_tiles

# The best of six settings on split 0 of these same patients. The benchmark uses splits 1 to 3.
FEW_PATIENTS = {"max_instances": 8, "epochs": 40, "validation_fraction": None}


def colon_fields(quick: bool) -> tuple[pd.DataFrame, np.ndarray]:
    folder = harness.real_data() / "colon_he"
    fields = pd.read_csv(folder / "labels.csv").set_index(["name", "patient_id"])
    fields["slide"] = [str(folder / f"images/{name}.jpg") for name, _ in fields.index]
    fields = fields.iloc[::10] if quick else fields
    return fields[["slide"]], (fields["grade"] == "malignant").to_numpy()


def colon(quick: bool) -> None:
    fields, y = colon_fields(quick)
    bags = SlideTiles("slide", "resnet18", tile_um=64, mpp=0.62).fit_transform(fields)
    means = pd.DataFrame([bag.instances.mean(axis=0) for bag in bags["slide"]])
    logistic = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    rivals = {
        "mean pooling, logistic regression": (logistic, means),
        "attention MIL, defaults": (MILClassifier("attention"), bags),
        f"attention MIL, {FEW_PATIENTS}": (MILClassifier("attention", **FEW_PATIENTS), bags),
    }
    rows = []
    for name, (model, X) in rivals.items():
        within, pooled = [], []
        for repeat in range(1, 2 if quick else 4):
            scores = np.empty(len(y))
            for train, test in patient_folds(fields, y, 2 if quick else 5, repeat):
                model.fit(X.iloc[train], y[train])
                scores[test] = model.predict_proba(X.iloc[test])[:, 1]
                if len(set(y[test])) == 2:
                    within.append(roc_auc_score(y[test], scores[test]))
            pooled.append(roc_auc_score(y, scores))
        rows.append(
            {
                "model": name,
                "folds": len(within),
                "AUC within folds": float(np.mean(within)),
                "SD": float(np.std(within)),
                "AUC pooled": float(np.mean(pooled)),
            }
        )
    harness.print_table(rows)


def planted(quick: bool) -> None:
    rows = []
    for signal in (1, 0):
        with tempfile.TemporaryDirectory() as folder:
            cohort = make_slide_cohort(folder, 24 if quick else 160, signal=signal)
            study = yaml.safe_load(Path(folder, "study.yaml").read_text())
            demo = study["models"]["hibrid"]["hibrid"]
            paper = {"slide": "slide", "encoder": demo["encoder"]}
            trials = {"demo": demo} | ({"paper": paper} if signal and not quick else {})
            rows += [
                {"signal": signal, "training settings": name} | _trial(cohort, settings)
                for name, settings in trials.items()
            ]
    harness.print_table(rows)


def _trial(cohort: pd.DataFrame, settings: dict) -> dict[str, float]:
    """Train on half of the patients, and judge scores and heatmaps on the others."""
    y, half = radmil.survival(cohort["relapsed"], cohort["months"]), len(cohort) // 2
    model = radmil.studies.hibrid(**settings).fit(cohort[:half], y[:half])
    test, aucs, hits = cohort[half:], [], []
    for patient, explanation in explain_slides(model, test).items():
        inside = planted_tiles(explanation.bag, test.loc[patient, "planted_region"])
        if inside.any():
            aucs.append(roc_auc_score(inside, explanation.tiles["score"]))
            hits.append(inside[explanation.tiles["score"].argmax()])
    return {
        "C-index": float(concordance_index(y[half:], model.predict(test))),
        "C-index of the true share": float(concordance_index(y[half:], test["planted_share"])),
        "tile AUC for the region": float(np.mean(aucs)),
        "top tile in the region": float(np.mean(hits)),
    }


if __name__ == "__main__":
    parts = {part.__name__: part for part in (colon, planted)}
    options = harness.options(__doc__, list(parts))
    for part in options.parts:
        parts[part](options.quick)
