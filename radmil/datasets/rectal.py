"""A synthetic two-sequence cohort with separate signals in the clinic, the ring and the slices."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt, gaussian_filter

from radmil.core.atomic import atomic_path
from radmil.core.errors import InputError
from radmil.io.cohort import read_cohort
from radmil.io.mask_perturbation import perturbed_mask
from radmil.io.table_output import write_table

_SHAPE = (14, 48, 48)
_SPACING_MM = np.array([2.5, 1.0, 1.0])  # z, y, x
_SEPARATION = 1.5  # between the classes, in SDs: an AUC of 0.86 for each sign, 0.97 for all three
_SPECKLE_MM = (1.5, 4.0)
_HALO_MM = (7.0, 11.0)  # beyond the widest ring, and within the slices' margin

_STUDY = """\
# A synthetic cohort. CEA, the ring on T2 and the slices on DWI each tell part of the outcome.
# The small untrained network and the few features keep this quick: remove those lines for a study.
cohort: cohort.csv
outcome: pni
validation: {holdout: 0.3}
baselines: false
models:
  clinical:
    - rectal_pni: &study
        only: clinical
        images: {t2: mask, dwi: mask}
        clinical: [cea, age, sex]
        second_mask: second_mask
        rings_mm: [1, 3, 5]
        params: default
        classifier: logistic
        encoder: {test_resnet: {weights: random, input_px: 32}}
        epochs: 5
        cv: 3
        mil: {size_px: 32, classifier: logistic}
  tumor: [rectal_pni: {<<: *study, only: tumor}]
  ring1mm: [rectal_pni: {<<: *study, only: ring1mm}]
  ring3mm: [rectal_pni: {<<: *study, only: ring3mm}]
  ring5mm: [rectal_pni: {<<: *study, only: ring5mm}]
  mil: [rectal_pni: {<<: *study, only: mil}]
  combined: [rectal_pni: {<<: *study, only: null}]
"""


def make_rectal_cohort(
    folder: str | os.PathLike[str],
    n_patients: int = 100,
    signal: float = 1.0,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Write synthetic scans, masks, `cohort.csv` and `study.yaml`; return the cohort.

    Half of the patients have `pni`. It shows in three noisy signs that are otherwise independent:
    a higher `cea`, speckle 1.5 to 4 mm from the tumour on `t2`, and a bright halo 7 to 11 mm from
    it on `dwi`. `age` and `sex` say nothing, and the tumour only what resampling blurs into it.
    `dwi` has coarser voxels and shares `mask`; every third patient also has a `second_mask`.

    Parameters
    ----------
    signal : float
        Scales the difference between the classes. With 0, there is none.
    """
    if n_patients < 1:
        raise InputError(f"n_patients must be 1 or more, not {n_patients}.")
    folder, rng = Path(folder), np.random.default_rng(random_state)
    rows = []
    for number, pni in enumerate(rng.permutation(n_patients) % 2):
        cea, speckle, halo = rng.standard_normal(3) + _SEPARATION * signal * (pni - 0.5)
        images = _draw_scans(speckle, halo, rng)
        if number % 3 == 0:
            second = perturbed_mask(images["mask"], 0.5, rng)
            images["second_mask"] = sitk.Resample(
                second, images["mask"], interpolator=sitk.sitkNearestNeighbor
            )
        patient = f"P{number + 1:03d}"
        files = {column: f"scans/{patient}_{column}.nii.gz" for column in images}
        for column, image in images.items():
            with atomic_path(folder / files[column]) as partial:
                sitk.WriteImage(image, partial)
        clinical = {
            "cea": round(max(8 + 2 * cea, 0.1), 1),
            "age": round(rng.normal(62, 10)),
            "sex": rng.choice(["female", "male"]),
        }
        rows.append({"patient": patient, **files, **clinical, "pni": pni})
    write_table(pd.DataFrame(rows), folder / "cohort.csv")
    with atomic_path(folder / "study.yaml") as partial:
        partial.write_text(_STUDY, encoding="utf-8")
    return read_cohort(folder / "cohort.csv")


def _draw_scans(speckle: float, halo: float, rng: np.random.Generator) -> dict[str, sitk.Image]:
    """`speckle` and `halo` are the two signs' strengths, as standard scores."""
    grains = gaussian_filter(rng.standard_normal((3, *_SHAPE)), [0, *(1.5 / _SPACING_MM)])
    tissue, lesion, diffusion = grains / grains.std()
    places = (np.moveaxis(np.indices(_SHAPE), 0, -1) - np.array(_SHAPE) / 2) * _SPACING_MM
    tumor = np.linalg.norm(places / rng.uniform(7, 10, 3), axis=-1) <= 1
    distance = distance_transform_edt(~tumor, _SPACING_MM)
    ring, band = ((distance > near) & (distance <= far) for near, far in (_SPECKLE_MM, _HALO_MM))
    noise = ring * 10 * np.exp(0.35 * speckle) * rng.standard_normal(_SHAPE)
    t2 = np.where(tumor, rng.uniform(200, 240) + rng.uniform(5, 15) * lesion, 100 + 4 * tissue)
    dwi = 50 + 5 * diffusion + 200 * tumor + band * np.clip(90 + 28 * halo, 0, 190)
    images = {}
    for name, voxels in {"t2": t2 + noise, "dwi": dwi, "mask": tumor}.items():
        stored = voxels.astype(np.uint8) if name == "mask" else voxels.round().astype(np.int16)
        images[name] = sitk.GetImageFromArray(stored)
        images[name].SetSpacing(_SPACING_MM[::-1].tolist())
    return images | {"dwi": sitk.BinShrink(images["dwi"], [2, 2, 1])}
