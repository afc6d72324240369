"""Each command on one thread, in a new process and with an empty cache, on the sarcoma MRI scans.

each: with five rings, on the 8 smallest scans and on all 51. peer: `radmil extract` beside
PyRadiomics' own command, on the tumours of the first 8 patients.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import yaml

import radmil
from benchmarks import harness
from benchmarks.whole_study import command, run_study, some_of, write_study
from radmil.extractors import SuperResolution
from radmil.radiomics.presets import PRESETS


def measured(name, patients, call, repeats=1):
    peaks = []
    seconds = harness.best_seconds({"seconds": lambda: peaks.append(call())}, repeats)
    return {"command": f"`radmil {name}`", "patients": patients, **seconds, "peak GB": max(peaks)}


def each(folder, cohort, quick):
    few, repeats = some_of(cohort, quick=True), 1 if quick else 3
    model, weights = folder / "out/models/rings.radmil", folder / "generator.safetensors"
    SuperResolution("t1", steps=1, denoise=False, cache=False).fit(few).save_weights(weights)
    rows = [measured(n, "", partial(command, n), repeats) for n in ("--help", "plugins", "cache")]
    if not quick:
        rows.append(measured("demo", 60, partial(command, "demo", "--out", folder / "demo")))
    for patients in [few] if quick else [few, cohort]:
        folds = 2 if patients is few else 5
        rows.append(measured("run", len(patients), partial(run_study, folder, patients, 1, folds)))
        study, table = folder / "study.yaml", folder / "cohort.csv"
        for name, *words in (
            ("check", study, "--jobs", 1),
            ("extract", study, "--jobs", 1, "--overwrite"),
            ("predict", model, table, "--jobs", 1, "--overwrite"),
            ("upscale", table, "--images", "t1", "--weights", weights, "--overwrite"),
        ):
            call = partial(command, name, *words, "--out", folder / name)
            rows.append(measured(name, len(patients), call))
    cohort.loc[["STS_024"], ["t1", "t1_mask"]].to_csv(table)
    call = partial(command, "predict", model, table, "--overwrite", "--out", folder / "one")
    rows.append(measured("predict", 1, call, repeats))
    harness.print_table(sorted(rows, key=lambda row: (row["command"], row["patients"])))


def peer(folder, cohort, quick):
    cohort = some_of(cohort, quick)[:4] if quick else cohort[:8]
    study = write_study(folder, cohort, 2, rings=[])
    batch, params = folder / "batch.csv", folder / "params.yaml"
    cohort[["t1", "t1_mask"]].set_axis(["Image", "Mask"], axis=1).to_csv(batch)
    params.write_text(
        yaml.safe_dump({k: v for k, v in PRESETS["mr"].items() if k != "featureClass"})
    )
    theirs = batch, "--param", params, "--out", folder / "theirs.csv", "--format", "csv"
    rivals = {
        "`radmil extract`, s": partial(
            command, "extract", study, "-o", folder / "ours", "--jobs", 1
        ),
        "`pyradiomics`, s": partial(
            command, *theirs, program=[Path(sys.executable).with_name("pyradiomics")]
        ),
    }
    seconds = harness.best_seconds(rivals, 1)
    if pd.read_csv(folder / "theirs.csv")["original_glcm_Contrast"].count() != len(cohort):
        raise RuntimeError("PyRadiomics left patients out.")
    ours, other = seconds.values()
    harness.print_table([{"patients": len(cohort), **seconds, "ratio": other / ours}])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (each, peer)}
    options = harness.options(__doc__, list(parts))
    sarcoma = radmil.read_cohort(harness.real_data() / "sarcoma" / "cohort.csv")
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch), sarcoma, options.quick)
