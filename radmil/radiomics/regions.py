"""The regions to measure: the tumour, and rings and shells about it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from radmil.core.errors import InputError
from radmil.radiomics.boxes import Box, bounding_box, box_shape, widened, within
from radmil.radiomics.grid import Crop
from radmil.radiomics.settings import ScanSettings

LARGEST_REACH_MM = 100
_HEADER_PRECISION = 1e-6  # headers keep spacing in single precision


@dataclass(frozen=True)
class Band:
    """The voxels more than `inner_mm` and at most `outer_mm` from the tumour; 0 is the tumour."""

    name: str
    inner_mm: float = 0
    outer_mm: float = 0


@dataclass(frozen=True)
class Region:
    """A band's voxels within `box`: those to measure, and those that give its shape."""

    name: str
    box: Box
    mask: np.ndarray
    outline: np.ndarray


def bands_for(
    tumor: bool, rings_mm: Iterable[float], shells_mm: Iterable[Iterable[float]]
) -> list[Band]:
    try:
        rings = [float(outer) for outer in np.atleast_1d(np.asarray(rings_mm))]
        shells = [(float(inner), float(outer)) for inner, outer in map(tuple, shells_mm)]
    except (TypeError, ValueError):
        raise InputError(
            "rings_mm takes distances such as [1, 2], and shells_mm pairs such as [(2, 5)]."
        ) from None
    bands = [Band(f"ring{outer:g}mm", 0, outer) for outer in rings]
    bands += [Band(f"shell{inner:g}to{outer:g}mm", inner, outer) for inner, outer in shells]
    for band in bands:
        if not 0 <= band.inner_mm < band.outer_mm <= LARGEST_REACH_MM:
            raise InputError(
                f"{band.name} cannot be drawn: distances must grow outwards from 0 to at most "
                f"{LARGEST_REACH_MM} mm."
            )
    if not tumor and not bands:
        raise InputError("With tumor=False, give rings_mm or shells_mm.")
    return list(dict.fromkeys([Band("tumor")] * bool(tumor) + bands))


def draw_regions(
    bands: list[Band],
    tumor: np.ndarray,
    organ: np.ndarray | None,
    crop: Crop,
    settings: ScanSettings,
) -> list[Region]:
    """Each band's voxels in the crop. Rings stay inside the scan, and inside the organ if given."""
    if not tumor.any():
        raise InputError(
            "The mask is too small to survive resampling. Choose a finer resampledPixelSpacing."
        )
    reach = max(band.outer_mm for band in bands) * (1 + _HEADER_PRECISION)
    steps = (reach / crop.spacing).astype(int)
    near = widened(bounding_box(tumor), steps, tuple(side.stop for side in crop.scanned))
    distance = _squared_distance(tumor[near], crop.spacing, steps) if reach else np.zeros(())
    regions = []
    for band in bands:
        mask = tumor[near]
        if band.outer_mm:
            inner, outer = (np.array([band.inner_mm, band.outer_mm]) * (1 + _HEADER_PRECISION)) ** 2
            mask = (distance > np.float32(inner)) & (distance <= np.float32(outer))
            if organ is not None:
                mask &= organ[near]
            _require_ring(band, mask, crop.spacing[int(crop.is_2d) :], organ is not None)
        kept = _resegmented(band.name, mask, crop.voxels[near], settings)
        box = bounding_box(kept)
        _require_extent(band.name, box, int(np.count_nonzero(kept)), settings)
        outline = kept if settings.resegment_shape else mask
        regions.append(Region(band.name, within(box, near), kept[box], outline[box]))
    return regions


def _squared_distance(tumor: np.ndarray, spacing: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Squared mm to the nearest tumour voxel, exact within `steps` voxels along each axis."""
    distance = np.where(tumor, np.float32(0), np.float32(np.inf))
    for axis in range(3):
        before, after = distance.swapaxes(0, axis), distance.copy().swapaxes(0, axis)
        for step in range(1, min(steps[axis], len(before) - 1) + 1):
            moved = before + np.float32((step * spacing[axis]) ** 2)
            np.minimum(after[step:], moved[:-step], out=after[step:])
            np.minimum(after[:-step], moved[step:], out=after[:-step])
        distance = after.swapaxes(0, axis)
    return distance


def _resegmented(
    name: str, mask: np.ndarray, voxels: np.ndarray, settings: ScanSettings
) -> np.ndarray:
    if settings.resegment_range is None:
        return mask
    values, bounds = voxels[mask], sorted(settings.resegment_range)
    if settings.resegment_mode == "relative":
        bounds = [values.max() * bound for bound in bounds]
    elif settings.resegment_mode == "sigma":
        bounds = [values.mean() + values.std() * bound for bound in bounds]
    low, high = (*bounds, np.inf)[:2]
    kept = mask & ~((voxels < low) | (voxels > high))  # NaN stays, to be reported
    if np.count_nonzero(kept) < 2:
        raise InputError(
            f"resegmentRange keeps values from {low:g} to {high:g}, which leaves nothing of the "
            f"{name}: its values run from {values.min():g} to {values.max():g}. Widen the range."
        )
    return kept


def _require_ring(band: Band, mask: np.ndarray, spacing: np.ndarray, has_organ: bool) -> None:
    if not mask.any():
        size = " × ".join(f"{length:.3g}" for length in spacing[::-1])
        raise InputError(
            f"{band.name} is empty: no voxel of {size} mm lies that near the tumour, within the "
            f"{'organ mask' if has_organ else 'image'}. Choose a wider ring, or a finer "
            "resampledPixelSpacing."
        )


def _require_extent(name: str, box: Box, voxels: int, settings: ScanSettings) -> None:
    dimensions = sum(size > 1 for size in box_shape(box))
    if voxels == 1:
        raise InputError(f"The {name} is a single voxel, which has no texture. Outline it again.")
    if dimensions < settings.least_dimensions:
        raise InputError(
            f"The {name} spans {dimensions} dimension(s), under minimumROIDimensions "
            f"({settings.least_dimensions}). Outline it again, or lower that setting."
        )
    if settings.least_size is not None and voxels <= settings.least_size:
        raise InputError(
            f"The {name} has {voxels} voxels, no more than minimumROISize ({settings.least_size}). "
            "Outline it again, or lower that setting."
        )
