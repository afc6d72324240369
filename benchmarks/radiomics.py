"""Radiomics from files on one thread, beside PyRadiomics and pictologics.

The work is the `mr` preset: 1 mm voxels; the original, 8 wavelet and 3 LoG images.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import SimpleITK as sitk

import radmil
from benchmarks import harness
from benchmarks.peers import peer_python
from radmil.extractors import Radiomics
from radmil.radiomics.presets import PRESETS

PATIENTS = ["STS_019", "STS_024", "STS_001"]
RINGS = [1, 2, 3, 4, 5]


def with_radmil(patient: pd.DataFrame, rings: list[int]) -> pd.Series:
    return Radiomics("t1", rings_mm=rings, params="mr", cache=False).transform(patient).iloc[0]


def with_pyradiomics(patient: pd.DataFrame, rings: list[int]) -> dict[str, float]:
    """As a careful user would: the rings share one resampled crop."""
    from tests.radiomics import oracle

    image, mask = (sitk.ReadImage(patient[column].iloc[0]) for column in ("t1", "t1_mask"))
    params = {key: value for key, value in PRESETS["mr"].items() if key != "featureClass"}
    regions = {"tumor": oracle.theirs(image, mask > 0, params)}
    if rings:
        regions |= oracle.theirs_for_rings(image, mask > 0, params, rings)
    return {f"t1_{r}_{name}": v for r, values in regions.items() for name, v in values.items()}


@contextmanager
def pictologics() -> Iterator[Callable[[pd.DataFrame, list[int]], None]]:
    python = peer_python("pictologics", ["pictologics==0.9.0"], "python3.12")
    script = Path(__file__).parent / "peers" / "pictologics_worker.py"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([python, script], text=True, **pipes) as worker:

        def extract(patient: pd.DataFrame, rings: list[int]) -> None:
            print(json.dumps([*patient[["t1", "t1_mask"]].iloc[0], rings]), file=worker.stdin)
            worker.stdin.flush()
            if int(worker.stdout.readline()) < 1000 * (1 + len(rings)):
                raise RuntimeError("pictologics left features out.")

        yield extract


def speed(cohort: pd.DataFrame, quick: bool) -> None:
    rows = []
    with pictologics() as with_pictologics:
        for name in PATIENTS[: 1 if quick else None]:
            patient = cohort.loc[[name]]
            for rings in ([], RINGS[: 1 if quick else None]):
                found, expected = with_radmil(patient, rings), {}
                with_pictologics(patient, rings)
                rivals = {
                    "radmil": partial(with_radmil, patient, rings),
                    "pictologics": partial(with_pictologics, patient, rings),
                }
                seconds = harness.best_seconds(rivals, 1 if quick else 5)
                slow = {"PyRadiomics": lambda: expected.update(with_pyradiomics(patient, rings))}  # noqa: B023
                seconds |= harness.best_seconds(slow, 1 if quick or rings else 2)
                error = (found / pd.Series(expected) - 1).abs().where(found.abs() > 1e-10)
                volume = found["t1_tumor_original_shape_VoxelVolume"]
                rows.append(
                    {
                        "tumour": f"{name}, {volume / 1e3:.0f} mL",
                        "rings": len(rings),
                        "radmil, s": seconds["radmil"],
                        "× PyRadiomics": seconds["PyRadiomics"] / seconds["radmil"],
                        "× pictologics": seconds["pictologics"] / seconds["radmil"],
                        "largest relative difference": error.max(),
                    }
                )
    harness.print_table(rows)


def scaling(cohort: pd.DataFrame, quick: bool) -> None:
    rows = []
    for name in ["STS_024", "STS_013"][: 1 if quick else None]:
        patient = cohort.loc[[name]]
        voxels = with_radmil(patient, RINGS).filter(like="shape_VoxelVolume").sum()
        seconds = harness.best_seconds({name: partial(with_radmil, patient, RINGS)}, 2)[name]
        rows.append(
            {
                "tumour and five rings": name,
                "million voxels": voxels / 1e6,
                "µs a voxel": seconds / voxels * 1e6,
                "peak GB": harness.peak_gigabytes(with_radmil, patient, RINGS),
            }
        )
    harness.print_table(rows)


def start(cohort: pd.DataFrame, quick: bool) -> None:
    files = cohort.loc[PATIENTS[0], ["t1", "t1_mask"]].to_dict()
    extract = (
        "import pandas, radmil; radmil.extractors.Radiomics('t1', rings_mm=[1], params='mr', "
        f"cache=False).transform(pandas.DataFrame([{files!r}]))"
    )
    scripts = {"import radmil": "import radmil", "first scan, compiling": extract}
    scripts["first scan of a later process"] = extract
    with tempfile.TemporaryDirectory() as compiled:
        environment = os.environ | {"NUMBA_CACHE_DIR": compiled}
        runs = {
            name: partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
            for name, code in scripts.items()
        }
        harness.print_table([harness.best_seconds(runs, 1)])


if __name__ == "__main__":
    parts = {"speed": speed, "scaling": scaling, "start": start}
    options = harness.options(__doc__, list(parts))
    harness.use_one_thread()
    sarcoma = radmil.read_cohort(harness.real_data() / "sarcoma" / "cohort.csv")
    for part in options.parts:
        parts[part](sarcoma, options.quick)
