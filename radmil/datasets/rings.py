"""A synthetic cohort of scans whose outcome shows only in the tissue around the tumour."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt, gaussian_filter

from radmil.core.atomic import atomic_path
from radmil.io.cohort import read_cohort
from radmil.io.table_output import write_table

_SHAPE = (20, 40, 40)
_SPACING_MM = (2.0, 1.0, 1.0)  # z, y, x
# Resampling blurs by a voxel, which must not carry the signal into the tumour.
_SIGNAL_MM = (2.0, 5.0)

_STUDY = """\
# A synthetic cohort. The outcome shows around the tumour, and not within it.
cohort: cohort.csv
outcome: invasion
clinical: [age, sex]
validation: {folds: 5}
models:
  tumor:
    - radiomics: {image: scan, mask: scan_mask}
    - radiomics_selection
    - logistic
  rings:
    - radiomics: {image: scan, mask: scan_mask, rings_mm: [3, 5]}
    - radiomics_selection
    - logistic
"""


def make_ring_cohort(
    folder: str | os.PathLike[str], n_patients: int = 60, signal: float = 1.0, random_state: int = 0
) -> pd.DataFrame:
    """Write synthetic scans, masks, `cohort.csv` and `study.yaml`; return the cohort.

    Half of the patients have `invasion`, which makes the tissue 2 to 5 mm from the tumour more
    speckled. The columns `scan` and `scan_mask` hold the files. The tumour, `age`, `sex` and `site`
    say nothing of the outcome.

    Parameters
    ----------
    signal : float
        Scales the difference between the classes. With 0, there is none.
    """
    folder, rng = Path(folder), np.random.default_rng(random_state)
    ids = [f"P{number:03d}" for number in range(1, n_patients + 1)]
    table = pd.DataFrame(
        {
            "patient": ids,
            "scan": [f"scans/{name}.nii.gz" for name in ids],
            "scan_mask": [f"scans/{name}_mask.nii.gz" for name in ids],
            "invasion": rng.permutation(n_patients) % 2,
            "age": rng.normal(62, 10, n_patients).round().astype(int),
            "sex": rng.choice(["female", "male"], n_patients),
            "site": rng.choice(list("ABCDEF"), n_patients),
        }
    )
    for row in table.itertuples():
        speckle = 12 * np.exp(0.3 * rng.standard_normal() + 0.8 * signal * row.invasion)
        for name, voxels in zip((row.scan, row.scan_mask), _draw_scan(speckle, rng), strict=True):
            image = sitk.GetImageFromArray(voxels)
            image.SetSpacing(_SPACING_MM[::-1])
            with atomic_path(folder / name) as partial:
                sitk.WriteImage(image, partial)
    write_table(table, folder / "cohort.csv")
    with atomic_path(folder / "study.yaml") as partial:
        partial.write_text(_STUDY, encoding="utf-8")
    return read_cohort(folder / "cohort.csv")


def _draw_scan(speckle: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A bright ellipsoid in smooth tissue, with a speckled band around it; and its mask."""

    def texture(grain_mm: float) -> np.ndarray:
        field = gaussian_filter(rng.standard_normal(_SHAPE), grain_mm / np.array(_SPACING_MM))
        return field / field.std()

    places = (np.indices(_SHAPE).T - np.array(_SHAPE) / 2) * _SPACING_MM
    tumor = np.linalg.norm(places / rng.uniform(6, 11, 3), axis=-1).T <= 1
    distance = distance_transform_edt(~tumor, _SPACING_MM)
    band = (distance > _SIGNAL_MM[0]) & (distance <= _SIGNAL_MM[1])
    inside = rng.uniform(140, 170) + rng.uniform(8, 20) * texture(rng.uniform(1, 2))
    scan = np.where(tumor, inside, 100 + 8 * texture(2) + band * speckle * texture(0.5))
    return scan.round().astype(np.int16), tumor.astype(np.uint8)
