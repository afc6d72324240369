"""`radmil check` on the sarcoma cohort's MRI and PET, with five rings and the contact sheet.

The command's time includes starting Python. The last rows are what the checks add to `radmil run`.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import yaml

import radmil
from benchmarks.harness import best_seconds, options, print_table, real_data, use_one_thread
from radmil.core.cache import FeatureCache
from radmil.io.table_output import write_table

EXTRACTORS = [
    {"radiomics": {"image": image, "params": preset, "rings_mm": [1, 2, 3, 4, 5]}}
    for image, preset in (("t1", "mr"), ("pet", "pet"))
]


def main(folder, quick):
    cohort = radmil.read_cohort(real_data() / "sarcoma" / "cohort.csv")[: 16 if quick else None]
    write_table(cohort, folder / "cohort.csv")
    steps = [EXTRACTORS, "radiomics_selection", "svm"]
    study = {"cohort": "cohort.csv", "outcome": "lung_metastasis", "validation": {"folds": 2}}
    (folder / "study.yaml").write_text(yaml.safe_dump(study | {"models": {"both": steps}}))
    command = [sys.executable, "-m", "radmil.cli", "check", folder / "study.yaml", "-o", folder]
    as_in_run = partial(radmil.check, radmil.make_pipeline(*steps), cohort, remember=True)
    radmil.check(radmil.make_pipeline(*steps), cohort[:1])  # imports what it needs
    use_one_thread()
    rivals = {
        f"radmil check --jobs {jobs}": partial(
            subprocess.run, [*command, "--jobs", jobs], check=True, stdout=subprocess.DEVNULL
        )
        for jobs in ("1", "2")
    }
    rivals["in a first run, one thread"] = lambda: (FeatureCache(folder).clear(), as_in_run())
    rivals["in a later run"] = as_in_run
    seconds = best_seconds(rivals, 1 if quick else 3)
    print_table([{"check": n, "patients": len(cohort), "seconds": s} for n, s in seconds.items()])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RADMIL_CACHE"] = scratch
        main(Path(scratch), options(__doc__).quick)
