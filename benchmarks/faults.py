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
from contextlib import redirect_stderr, suppress
from multiprocessing import get_context, set_forkserver_preload
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import radmil
from benchmarks.harness import options, print_table
from radmil.cli.main import main

FAILURES = ("files lost", "wrong tables at the kill", "changed results")
_POLL_SECONDS = 0.005
# Commands start from a process that has imported these, so that kills land in real work.
_PRELOADED = [
    *(
        "radmil.cli.main",
        "radmil.cli.study",
        "radmil.evaluation.evaluate",
        "radmil.report.document",
    ),
    *(
        "radmil.radiomics.engine",
        "radmil.heads.mil_classifier",
        "radmil.nn.mil_network",
        "torch._dynamo",
    ),
]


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


def _command_line(command, study, folder):
    os.setsid()
    os.environ["RADMIL_CACHE"] = str(folder / "cache")
    with (folder.parent / "log").open("w") as sys.stdout, redirect_stderr(sys.stdout):
        main([command, str(study), "-o", str(folder / "out"), "-j1"])


def kills(command, study, count):
    folder, log = study.parent / "attempt", study.parent / "log"

    def launch():
        process = get_context("forkserver").Process(
            None, _command_line, args=(command, study, folder)
        )
        process.start()
        return process

    process = launch()
    while process.is_alive() and not folder.exists():
        time.sleep(_POLL_SECONDS)
    began = time.monotonic()
    process.join()
    seconds, expected = time.monotonic() - began, tables_in(folder)
    tally = dict.fromkeys(["kills", "with work done", "files kept", *FAILURES], 0)
    rng = np.random.default_rng(0)
    while tally["kills"] < count:
        if process.exitcode and not expected:
            sys.exit(log.read_text())
        shutil.rmtree(folder)
        process = launch()
        process.join(rng.uniform(0, seconds))
        process.kill()
        process.join()
        if process.exitcode == 0:
            continue
        if process.exitcode != -signal.SIGKILL:
            sys.exit(log.read_text())
        before, shown = finished_work(folder), tables_in(folder)
        after, process = dict(before), launch()
        while process.is_alive():
            after |= finished_work(folder)  # the folds' files go when the run ends
            process.join(10 * _POLL_SECONDS)
        has_ended = not process.exitcode or (shown == expected and "already" in log.read_text())
        lost = sum(after[p] != before[p] or not (p.exists() or p.suffix == ".gz") for p in before)
        tally["kills"] += 1
        tally["with work done"] += bool(before)
        tally["files kept"] += len(before) - lost
        tally["files lost"] += lost
        tally["wrong tables at the kill"] += any(shown[name] != expected[name] for name in shown)
        tally["changed results"] += not has_ended or tables_in(folder) != expected
        print(command, tally, file=sys.stderr)
    return {"command": f"radmil {command}", **tally}


if __name__ == "__main__":
    parts = {"extraction": ("extract", ring_study), "training": ("run", bag_study)}
    chosen, rows = options(__doc__, list(parts)), []
    set_forkserver_preload(_PRELOADED)
    for command, make_study in (parts[part] for part in chosen.parts):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append(kills(command, make_study(Path(scratch), 24), 1 if chosen.quick else 20))
    print_table(rows)
    sys.exit(any(row[failure] for row in rows for failure in FAILURES))
