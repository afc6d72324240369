"""Reading cohorts and scans, and saving models, beside the plain library calls.

Run with: python -m benchmarks.inputs
"""

import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import SimpleITK as sitk
from sklearn.ensemble import ExtraTreesClassifier

import radmil
from benchmarks.harness import (
    best_seconds,
    options,
    peak_gigabytes,
    print_table,
    real_data,
    use_one_thread,
)
from radmil.io.scans import load_image, load_scan
from radmil.io.table_output import write_table


def synthetic_cohort(rows, measurements):
    """Four paths, four other columns and the measurements, for each patient."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"{number:07}" for number in range(rows)], name="id")
    columns = {name: "scans/" + ids + f"_{name}.nii.gz" for name in ("t2", "adc", "mask", "organ")}
    columns |= {"sex": rng.choice(["F", "M"], rows), "site": rng.choice(list("ABCDE"), rows)}
    columns |= {"age": rng.integers(20, 90, rows), "died": rng.integers(0, 2, rows)}
    columns |= {f"value_{n}": rng.normal(size=rows).round(6) for n in range(measurements)}
    return pd.DataFrame(columns, ids)


def tables(folder, quick):
    size = 200 if quick else 10_000
    cases = [("csv", size, 12), ("csv", 10 * size, 12), ("csv", size, 500)]
    cases += [("xlsx", size, 12), ("parquet", size, 12)]
    (folder / "scans").mkdir()
    rows = []
    for suffix, patients, measurements in cases:
        cohort, path = synthetic_cohort(patients, measurements), folder / f"cohort.{suffix}"
        for file in cohort.iloc[:, :4].to_numpy().flat:
            (folder / file).touch()
        write_table(cohort, path)
        plain = {"csv": pd.read_csv, "xlsx": pd.read_excel, "parquet": pd.read_parquet}[suffix]
        rivals = {"radmil (s)": radmil.read_cohort, "pandas, no checks (s)": plain}
        seconds = best_seconds({name: partial(read, path) for name, read in rivals.items()}, 2)
        table = f"{suffix}, {patients:,} × {cohort.shape[1]}"
        rows.append({"table": table, **seconds, "peak GB": peak_gigabytes(count_patients, path)})
    print_table(rows)


def count_patients(path):
    return len(radmil.read_cohort(path))


def scans(folder, quick):
    cohort = radmil.read_cohort(real_data() / "sarcoma/cohort.csv")[: 2 if quick else None]
    pairs = [*cohort[["t1", "t1_mask"]].to_numpy(), *cohort[["pet", "pet_mask"]].to_numpy()]
    series = str(real_data() / "volumes/rtstruct/dicom/image")
    cases = {
        f"{len(pairs)} sarcoma scans and masks": (
            lambda: [load_scan(*pair) for pair in pairs],
            lambda: [sitk.ReadImage(path) for pair in pairs for path in pair],
        ),
        "one DICOM series": (
            lambda: load_image(series),
            lambda: sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(series)),
        ),
    }
    print_table(
        [
            {"files": name, **best_seconds({"radmil (s)": ours, "ITK, no checks (s)": theirs}, 3)}
            for name, (ours, theirs) in cases.items()
        ]
    )


def models(folder, quick):
    X = synthetic_cohort(100 if quick else 1000, 50)
    model = ExtraTreesClassifier(20 if quick else 500, random_state=0)
    model.fit(X.filter(like="value"), X["died"])
    rows = []
    for name, save, load in [
        ("radmil", radmil.save, radmil.load),
        ("joblib", joblib.dump, joblib.load),
    ]:
        path = folder / name
        steps = {"save (s)": partial(save, model, path), "load (s)": partial(load, path)}
        rows.append({"forest": name, **best_seconds(steps, 3), "MB": path.stat().st_size / 1e6})
    print_table(rows)


if __name__ == "__main__":
    parts = {"tables": tables, "scans": scans, "models": models}
    chosen = options(__doc__, list(parts))
    use_one_thread()
    for part in chosen.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch), chosen.quick)
