"""The 2.5D view of a tumour: its largest axial cross-section and the slices about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.io.mask_alignment import index_to_point
from radmil.io.scans import require_finite
from radmil.io.slice_planes import in_three_axes, largest_slice

_MOST_SAMPLES_A_PIXEL = 4


@dataclass(frozen=True)
class Window:
    """A square on some axial slices of a grid whose axes run left, posterior and superior."""

    grid: sitk.Image
    slices: np.ndarray
    corner: np.ndarray
    """The top-left corner, in voxels (x, y)."""
    edge_mm: float

    def heights_mm(self) -> np.ndarray:
        """The head–foot position of each slice's centre."""
        middle = self.corner + self.edge_mm / 2 / np.array(self.grid.GetSpacing()[:2])
        matrix = index_to_point(self.grid)
        return np.array([matrix[2] @ [*middle, index, 1] for index in self.slices])


def window_about(mask: sitk.Image, offsets: Sequence[int], margin_mm: float) -> Window:
    """The slices at `offsets` from the largest, and the square that holds the tumour in all."""
    grid = sitk.DICOMOrient(in_three_axes(mask), "LPS")
    tumor = sitk.GetArrayViewFromImage(grid)
    centre = largest_slice(tumor)
    slices = np.clip(centre + np.asarray(offsets), 0, len(tumor) - 1)
    covered = np.nonzero(tumor[[centre, *slices]].any(axis=0))[::-1]
    low, high = np.min(covered, axis=1), np.max(covered, axis=1)
    spacing = np.array(grid.GetSpacing()[:2])
    edge_mm = float(((high - low + 1) * spacing).max() + 2 * margin_mm)
    return Window(grid, slices, (low + high - edge_mm / spacing) / 2, edge_mm)


def window_pixels(image: sitk.Image, window: Window, size_px: int, name: str) -> np.ndarray:
    """(slices, size_px, size_px) values, min–max scaled together; 0 where the scan ends."""
    image = in_three_axes(image)
    voxels_a_pixel = window.edge_mm / size_px / min(image.GetSpacing())
    samples = min(math.ceil(voxels_a_pixel), _MOST_SAMPLES_A_PIXEL)  # averaged, against aliasing
    values = _sampled(image, window, size_px * samples, outside=np.nan)
    scanned = np.isfinite(values)
    if not scanned.all() and "float" in image.GetPixelIDTypeAsString():
        inside = _sampled(image, window, size_px * samples, outside=0)
        require_finite(inside, name, where="in the slices about the tumour, once resized")
    if not scanned.any():
        raise InputError(f"{name} does not reach these slices. Choose offsets nearer to 0.")
    low, high = np.nanmin(values), np.nanmax(values)
    scaled = np.where(scanned, (values - low) / ((high - low) or 1), 0)
    return scaled.reshape(-1, size_px, samples, size_px, samples).mean(axis=(2, 4))


def _sampled(image: sitk.Image, window: Window, size_px: int, outside: float) -> np.ndarray:
    spacing = np.array(window.grid.GetSpacing())
    pixel_mm = window.edge_mm / size_px
    first = window.corner + pixel_mm / 2 / spacing[:2]
    planes = {
        index: sitk.Resample(
            image,
            [size_px, size_px, 1],
            interpolator=sitk.sitkLinear,
            outputOrigin=window.grid.TransformContinuousIndexToPhysicalPoint(
                [*first, float(index)]
            ),
            outputSpacing=[pixel_mm, pixel_mm, spacing[2]],
            outputDirection=window.grid.GetDirection(),
            defaultPixelValue=outside,
            outputPixelType=sitk.sitkFloat32,
        )
        for index in set(window.slices)
    }
    return np.concatenate([sitk.GetArrayViewFromImage(planes[index]) for index in window.slices])
