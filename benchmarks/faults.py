"""Kill `radmil extract` and `radmil run` at random moments, and compare with unbroken runs.

extraction: radiomics of a synthetic cohort. training: folds of a network on synthetic bags.
After each kill the command runs to its end. Work counts as lost if a file that held a finished
patient or fold at the kill is gone or has been written again when the results arrive.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import radmil
from benchmarks.harness import options, print_table

_POLL_SECONDS = 0.005


def start(command, study, folder, *more, **popen):
    """The real command, with its cache and results in `folder`, in a process group of its own."""
    arguments = [sys.executable, "-m", "radmil.cli", command, study, "-o", folder / "out", *more]
    environment = os.environ | {"RADMIL_CACHE": str(folder / "cache")}
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(arguments, env=environment, start_new_session=True, **streams | popen)


def finished_work(folder):
    """The files of finished patients and folds. One that is written again has a new inode."""
    files = {}
    for pattern in ("cache/features/[!.]*", "out/.finished-folds/[!.]*"):
        with suppress(FileNotFoundError):
            files |= {path: path.stat().st_ino for path in folder.glob(pattern)}
    return files


def wait_for_work(process, folder, count=1):
    while process.poll() is None and len(finished_work(folder)) < count:
        time.sleep(_POLL_SECONDS)


def kill(process, how=signal.SIGKILL):
    """Signal the command and its workers, as a scheduler or a terminal does; give its messages."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, how)
    return process.communicate()[1]


def tables_in(folder):
    return {path.name: path.read_bytes() for path in (folder / "out").glob("*.csv")}


def ring_study(folder, patients):
    radmil.datasets.make_ring_cohort(folder, patients)
    steps = [{"radiomics": {"image": "scan", "rings_mm": [3], "params": "mr"}}]
    return _study(folder, {"models": {"rings": steps}})


def bag_study(folder, patients):
    rng, labels = np.random.default_rng(0), np.arange(patients) % 2
    for number, label in enumerate(labels):
        np.save(folder / f"{number}.npy", rng.normal(label / 4, 1, (30, 16)).astype("f4"))
    table = {"bag": [f"{number}.npy" for number in range(patients)], "ill": labels}
    pd.DataFrame(table).to_csv(folder / "cohort.csv", index_label="patient")
    head = {"mil_classifier": {"aggregator": "attention", "epochs": 20, "checkpoint_seconds": 0.05}}
    steps = [{"feature_files": {"column": "bag"}}, head]
    return _study(folder, {"outcome": "ill", "validation": {"folds": 3}, "models": {"mil": steps}})


def _study(folder, content):
    (folder / "study.yaml").write_text(yaml.safe_dump({"cohort": "cohort.csv", **content}))
    return folder / "study.yaml"


def kills(command, study, count, jobs):
    folder = study.parent / "attempt"
    process = start(command, study, folder, jobs)
    wait_for_work(process, folder)
    began = time.monotonic()
    if (said := process.communicate()[1]) and process.returncode:
        sys.exit(said)
    seconds, expected = time.monotonic() - began, tables_in(folder)
    tally = dict.fromkeys(["finished files kept", "lost", "wrong tables at kill", "changed"], 0)
    rng, hits = np.random.default_rng(0), 0
    while hits < count:
        shutil.rmtree(folder)
        process = start(command, study, folder, jobs)
        wait_for_work(process, folder)  # a kill while Python is still importing proves little
        time.sleep(rng.uniform(0, seconds))
        kill(process)
        if process.returncode == 0:
            continue
        hits += 1
        before, shown = finished_work(folder), tables_in(folder)
        tally["wrong tables at kill"] += any(shown[name] != expected[name] for name in shown)
        after, process = dict(before), start(command, study, folder, jobs)
        while process.poll() is None:
            after |= finished_work(folder)  # the folds' files go when the run ends
            time.sleep(10 * _POLL_SECONDS)
        said = process.communicate()[1]
        has_ended = process.returncode == 0 or (shown == expected and "already holds" in said)
        lost = sum(after[p] != before[p] or not (p.exists() or "out" in p.parts) for p in before)
        tally["lost"] += lost
        tally["finished files kept"] += len(before) - lost
        tally["changed"] += not has_ended or tables_in(folder) != expected
    return {"command": f"radmil {command} {jobs}", "kills": hits, **tally}


if __name__ == "__main__":
    parts = {"extraction": ("extract", ring_study, "-j2"), "training": ("run", bag_study, "-j1")}
    chosen, rows = options(__doc__, list(parts)), []
    for command, make_study, jobs in (parts[part] for part in chosen.parts):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(
                kills(command, make_study(Path(scratch), 24), 1 if chosen.quick else 20, jobs)
            )
    print_table(rows)
    sys.exit(any(row["lost"] or row["changed"] or row["wrong tables at kill"] for row in rows))
