"""A synthetic multiphoton cohort whose label needs both modalities."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import distance_transform_edt, gaussian_filter

from radmil.core.atomic import atomic_path
from radmil.core.errors import InputError, needs_extra
from radmil.datasets.fibers import draw_fibers
from radmil.io.cohort import read_cohort

_FIELD_UM = 512 * 0.8303  # one of PairedTiles' tiles
_SMALLEST_SIZE = 96
_STUDY = """\
# A synthetic cohort. The label is 1 where cells are crowded (TPEF) and fibres are dense (SHG).
# The small untrained encoder and brief training keep this quick: for a study, keep tpef and shg.
cohort: cohort.csv
outcome: label
validation: {holdout: 0.4}
covariates: [cea, age]
baselines: false
models:
  mpmrecnet:
    - mpmrecnet: &network
        tpef: tpef
        shg: shg
        encoder:
          test_resnet:
            {weights: random, input_px: 32, mean: [0.2, 0.2, 0.2], std: [0.02, 0.02, 0.02]}
        aggregator__hidden: 96
        tile_px: 256
        out_px: 32
        batch_size: 2
        epochs: [1, 1, 8]
        lr: 0.0003
  nomogram: [mpmrecnet: {<<: *network, clinical: [cea, age], cv: 2}]
  fibres: [fiber_baseline: {shg: shg, classifier: svm, target_mpp: null}]
"""


def make_multiphoton_cohort(
    folder: str | os.PathLike[str],
    n_patients: int = 40,
    *,
    n_fields: int = 2,
    size: int = 192,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Write synthetic TPEF and SHG fields, `cohort.csv` and `study.yaml`; give the cohort.

    Half the patients have `label` 1: their TPEF shows crowded cells *and* their SHG shows dense,
    aligned fibres. Each of the others has just one of the two signs, so one modality alone can
    reach an AUC of 0.75, and both together 1. `cea` tends to be higher with label 1, and `age`
    says nothing.

    Parameters
    ----------
    folder : path
    n_patients : int
    n_fields : int
        Fields a patient, listed in the columns `tpef` and `shg`.
    size : int
        A field's edge in pixels. It spans 425 µm, as its OME-TIFF states.
    """
    with needs_extra("slides"):
        import tifffile

    if n_patients < 1 or n_fields < 1 or size < _SMALLEST_SIZE:
        raise InputError(f"n_patients and n_fields must be 1 or more, and size {_SMALLEST_SIZE}.")
    folder = Path(folder)
    rng = np.random.default_rng(random_state)
    signs = rng.permutation(np.resize([(1, 1), (1, 0), (1, 1), (0, 1)], (n_patients, 2)))
    scale = dict.fromkeys(("PhysicalSizeX", "PhysicalSizeY"), _FIELD_UM / size)
    rows = []
    for number, (crowded, dense) in enumerate(signs, start=1):
        row = {"patient": f"P{number:03d}", "label": crowded * dense}
        for modality, draw, sign in (("tpef", _draw_cells, crowded), ("shg", _draw_stroma, dense)):
            names = [f"fields/P{number:03d}_{k}_{modality}.ome.tif" for k in range(n_fields)]
            for name in names:
                with atomic_path(folder / name) as partial:
                    tifffile.imwrite(partial, draw(sign, size, rng), ome=True, metadata=scale)
            row[modality] = ";".join(names)
        rows.append(row)
    table = pd.DataFrame(rows)
    table["cea"] = rng.normal(5 + 1.5 * table["label"]).round(1)
    table["age"] = rng.integers(45, 80, n_patients)
    with atomic_path(folder / "cohort.csv") as partial:
        table.to_csv(partial, index=False)
    with atomic_path(folder / "study.yaml") as partial:
        partial.write_text(_STUDY, encoding="utf-8")
    return read_cohort(folder / "cohort.csv")


def _draw_cells(crowded: bool, size: int, rng: np.random.Generator) -> np.ndarray:
    """Bright cytoplasm round dark nuclei."""
    elsewhere = np.ones((size, size), bool)
    count = rng.integers(70, 110) if crowded else rng.integers(15, 35)
    elsewhere[tuple(rng.integers(size, size=(2, count)))] = False
    from_nucleus_um = distance_transform_edt(elsewhere) * _FIELD_UM / size
    glow = rng.uniform(110, 170) * ((from_nucleus_um > 6) & (from_nucleus_um < 16))
    image = 20 + gaussian_filter(glow, 0.8) + rng.normal(0, 8, (size, size))
    return np.clip(image, 0, 255).astype(np.uint8)


def _draw_stroma(dense: bool, size: int, rng: np.random.Generator) -> np.ndarray:
    image, _ = draw_fibers(
        int(rng.integers(22, 32) if dense else rng.integers(5, 11)),
        size,
        angle=rng.uniform(0, 180),
        spread=12 if dense else 60,
        length=(0.35 * size, 0.7 * size),
        width=(2.5, 4),
        noise=8,
        random_state=rng,
    )
    return image
