"""A synthetic cohort of H&E-like slides, in which one region decides the prognosis."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml
from scipy.ndimage import gaussian_filter

from radmil.core.atomic import atomic_path
from radmil.core.errors import needs_extra
from radmil.core.progress import show_progress
from radmil.io.cohort import read_cohort

_MPP = 2.0
_TILE_PX = 128  # 256 µm
_STAINS = np.array([[0.65, 0.70, 0.29], [0.15, 0.85, 0.50]], np.float32)
_GLASS = 243
_LARGEST_SHARE = 0.5
_LOG_HAZARD_OF_LARGEST = 4.0


def make_slide_cohort(
    folder: str | os.PathLike[str],
    n_patients: int = 160,
    tiles_across: int = 6,
    signal: float = 1.0,
    random_state: int = 0,
) -> pd.DataFrame:
    """Write synthetic slides, `cohort.csv` and a `study.yaml` that runs offline; return the cohort.

    Each slide has a round region of large, crowded nuclei. Its share of the tissue,
    `planted_share`, sets the hazard, and `planted_region` is its outline in GeoJSON. The outcome is
    `relapsed` and `months`. A positive `ctdna` triples the hazard, and `chemotherapy` halves it
    in patients with a large region.

    Parameters
    ----------
    tiles_across : int
        A slide's edge, in tiles of 256 µm.
    signal : float
        Scales the region's effect on the log hazard. With 0, the slides say nothing.
    """
    folder, rng = Path(folder), np.random.default_rng(random_state)
    ids = [f"P{number:03d}" for number in range(1, n_patients + 1)]
    shares = rng.uniform(0.02, _LARGEST_SHARE, n_patients)
    ctdna, treated = rng.random(n_patients) < 0.25, rng.random(n_patients) < 0.5
    size = shares / _LARGEST_SHARE - 0.5
    log_hazard = signal * (_LOG_HAZARD_OF_LARGEST * size - np.log(2) * treated * (size > 0))
    relapse = rng.exponential(36 * np.exp(-log_hazard - np.log(3) * ctdna))
    followed = rng.uniform(30, 72, n_patients)
    table = pd.DataFrame(
        {
            "patient": ids,
            "slide": [f"slides/{name}.ome.tif" for name in ids],
            "relapsed": (relapse <= followed).astype(int),
            "months": np.minimum(relapse, followed).round(2).clip(0.01),
            "ctdna": ctdna.astype(int),
            "chemotherapy": treated.astype(int),
            "age": rng.normal(66, 9, n_patients).round().astype(int),
            "planted_share": shares.round(3),
            "planted_region": [f"regions/{name}.geojson" for name in ids],
        }
    )
    for row in show_progress(table.itertuples(), "Drawing slides", n_patients):
        image, outline = _draw_slide(tiles_across * _TILE_PX, row.planted_share, rng)
        _write_slide(folder / row.slide, image)
        _write_text(folder / row.planted_region, json.dumps(outline))
    _write_text(folder / "cohort.csv", table.to_csv(index=False, lineterminator="\n"))
    _write_text(folder / "study.yaml", yaml.safe_dump(_study(), sort_keys=False))
    return read_cohort(folder / "cohort.csv")


def _study() -> dict[str, Any]:
    """HIBRID's study, scaled down to a CPU and to a small cohort."""
    settings = {
        "slide": "slide",
        "encoder": {"test_resnet": {"weights": "random", "input_px": 64}},  # nothing to download
        "aggregator": {"transformer": {"hidden": 64, "heads": 4}},
        "standardize": True,
        "validation_fraction": 0.25,
        "batch_size": 16,
        "epochs": 20,
        "lr": 1e-3,
        "monitor": "loss",
        "l1": 0.0,
    }
    return {
        "title": "HIBRID on synthetic slides",
        "cohort": "cohort.csv",
        "outcome": {"event": "relapsed", "time": "months"},
        "validation": {"holdout": 0.5},
        "models": {"hibrid": {"hibrid": settings}},
        "marker": "ctdna",
        "treatment": "chemotherapy",
        "covariates": ["age", "ctdna", "chemotherapy"],
        "landmarks": [3, 6],
        "times": [24, 36],
        "time_unit": "months",
    }


def _draw_slide(side: int, share: float, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
    """A disc of tissue on glass, and the outline of the region within it."""
    tissue_radius = 0.52 * side
    radius = tissue_radius * np.sqrt(share)
    turn = np.exp(2j * np.pi * rng.random())
    middle = side / 2 * (1 + 1j)
    centre = middle + turn * (side / 2 - radius) * np.sqrt(rng.random())
    place = np.arange(side) + 1j * np.arange(side)[:, None]

    def texture(grain_px: float) -> np.ndarray:
        field = gaussian_filter(rng.standard_normal((side, side), np.float32), grain_px, truncate=3)
        return field / field.std()

    nuclei = np.where(abs(place - centre) < radius, texture(2.5) - 0.1, texture(1.2) - 1.5)
    haematoxylin = np.clip(4 * nuclei, 0, 1)
    eosin = (0.5 + 0.15 * texture(2)).clip(0) * (1 - 0.8 * haematoxylin)
    stains = _STAINS * rng.uniform(0.85, 1.15, (2, 1)) + rng.normal(0, 0.02, (2, 3))
    density = np.dstack([1.3 * haematoxylin, eosin]) @ stains.astype(np.float32)
    density[abs(place - middle) > tissue_radius] = 0
    ring = centre + radius * np.exp(2j * np.pi * (np.arange(49) % 48) / 48)
    outline = {
        "type": "Feature",
        "geometry": {
            "type": "Polygon",
            "coordinates": [np.column_stack([ring.real, ring.imag]).round(1).tolist()],
        },
        "properties": {"objectType": "annotation"},
    }
    return (_GLASS * np.exp(-density)).astype(np.uint8), outline


def _write_slide(path: Path, image: np.ndarray) -> None:
    with needs_extra("slides"):
        import imagecodecs  # noqa: F401
        import tifffile

    size = {"PhysicalSizeX": _MPP, "PhysicalSizeY": _MPP}
    with atomic_path(path) as partial:
        tifffile.imwrite(
            partial, image, tile=(256, 256), compression="jpeg", ome=True, metadata=size
        )


def _write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")
