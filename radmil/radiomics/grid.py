"""The grid on which features are computed: normalising, resampling and cropping a scan.

Arrays are (z, y, x), and a 2-D image is one slice. SimpleITK's own order is (x, y, z).
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import psutil
import SimpleITK as sitk

from radmil.core.errors import InputError
from radmil.radiomics import bspline
from radmil.radiomics.boxes import Box, bounding_box, box_shape, relative_to, widened
from radmil.radiomics.settings import ScanSettings

_BYTES_PER_VOXEL = 100  # the filters' and regions' working arrays together
_ROUNDING_NOISE = 1e-9


@dataclass(frozen=True)
class Crop:
    """A box of the grid: its voxels, their size in mm, and which of them the scan covers."""

    voxels: np.ndarray
    spacing: np.ndarray
    is_2d: bool
    scanned: Box


class Grid:
    """PyRadiomics' corner-aligned grid for one scan, from which crops are cut."""

    def __init__(self, image: sitk.Image, mask: sitk.Image, settings: ScanSettings) -> None:
        self._image, self._mask, self._settings = image, mask, settings
        self.is_2d = image.GetDimension() == 2
        self._old_spacing = self._zyx(image.GetSpacing())
        old_mask = as_volume(mask)
        box = bounding_box(old_mask.view(bool))
        resample = settings.spacing is not None and settings.interpolator is not None
        self.spacing = self._new_spacing(box) if resample else self._old_spacing
        self._resampled = not np.allclose(self._old_spacing, self.spacing)
        if self._resampled:
            ratio = self._old_spacing / self.spacing
            self.shape = tuple(int(size) for size in np.ceil(old_mask.shape * ratio))
            low = np.floor((np.array([side.start for side in box]) - 0.5) * ratio - settings.pad)
            high = np.ceil((np.array([side.stop for side in box]) - 0.5) * ratio + settings.pad)
            self.tumor_box = widened(
                tuple(map(slice, map(int, low), map(int, high + 1))), np.zeros(3), self.shape
            )
        else:
            self.spacing, self.shape = self._old_spacing, old_mask.shape
            pad = settings.pad if resample or settings.pre_crop else max(self.shape)
            self.tumor_box = widened(box, np.full(3, pad), self.shape)
        self._require_room(self.tumor_box)
        if settings.cast_to_float and as_volume(image).dtype.kind != "f":
            self._image = sitk.Cast(image, sitk.sitkFloat32)
        if settings.normalize:
            self._image = _normalized(self._image, settings)

    @functools.cached_property
    def _tumor(self) -> np.ndarray:
        return self.mask_in(self._mask, self.tumor_box)

    def box_for(self, reach_mm: float) -> Box:
        """The tumour's crop, widened by a region's reach rounded up to a multiple of 5 mm."""
        margins = np.ceil(5 * math.ceil(reach_mm / 5) / self.spacing - 1e-6)
        return widened(self.tumor_box, margins, self.shape)

    def tumor_in(self, box: Box) -> np.ndarray:
        self._require_room(box)
        tumor = np.zeros(box_shape(box), dtype=bool)
        tumor[relative_to(self.tumor_box, box)] = self._tumor
        return tumor

    def mask_in(self, mask: sitk.Image, box: Box) -> np.ndarray:
        if self._resampled:
            return self._resample_with_itk(mask, box, "sitkNearestNeighbor") > 0
        return as_volume(mask)[box] > 0

    def crop(self, box: Box) -> Crop:
        if not self._resampled:
            cut = as_volume(self._image)[box].copy()
            return Crop(cut, self.spacing, self.is_2d, relative_to(box, box))
        step = self.spacing / self._old_spacing
        positions = [
            (np.arange(side.start, side.stop) + 0.5) * step[axis] - 0.5
            for axis, side in enumerate(box)
        ]
        # The grid's last voxel can lie past the end of the scan, where ITK writes zero.
        room = [
            size - 0.5 - at
            for size, at in zip(as_volume(self._image).shape, positions, strict=True)
        ]
        scanned = tuple(slice(0, int((left > _ROUNDING_NOISE).sum())) for left in room)
        on_the_edge = any((np.abs(left) <= _ROUNDING_NOISE).any() for left in room)
        voxels = None if on_the_edge else self._resample_separably(positions, scanned)
        if voxels is None:
            voxels = self._resample_with_itk(self._image, box, str(self._settings.interpolator))
        return Crop(voxels, self.spacing, self.is_2d, scanned)

    def _resample_separably(self, positions: list[np.ndarray], scanned: Box) -> np.ndarray | None:
        """The fast route, or None where only ITK's own rounding gives PyRadiomics' values."""
        if self._settings.interpolator != "sitkBSpline":
            return None
        old = as_volume(self._image)
        exact = bspline.interpolate(
            old, [at[side] for at, side in zip(positions, scanned, strict=True)]
        )
        # Next to a whole number, rounding noise decides the truncated value or the bin. Single
        # precision absorbs that noise, except about zero.
        gaps = (plane if old.dtype == np.float32 else plane - np.rint(plane) for plane in exact)
        if not self._settings.normalize and any(
            np.abs(gap).min() < _ROUNDING_NOISE for gap in gaps
        ):
            return None
        if old.dtype.kind in "iu":
            exact.clip(np.iinfo(old.dtype).min, np.iinfo(old.dtype).max, out=exact)
        if exact.shape == (shape := tuple(map(len, positions))):
            return exact.astype(old.dtype, copy=False)
        voxels = np.zeros(shape, dtype=old.dtype)
        voxels[scanned] = exact
        return voxels

    def _resample_with_itk(self, image: sitk.Image, box: Box, interpolator: str) -> np.ndarray:
        old, new = self._old_spacing, self.spacing
        corner = 0.5 * (new - old) / old + np.array([side.start for side in box]) / (old / new)
        axes = image.GetDimension()
        resampled = sitk.Resample(
            image,
            size=box_shape(box)[::-1][:axes],  # type: ignore[arg-type]
            interpolator=getattr(sitk, interpolator),
            outputOrigin=image.TransformContinuousIndexToPhysicalPoint(
                corner[::-1][:axes].tolist()
            ),
            outputSpacing=new[::-1][:axes].tolist(),
            outputDirection=image.GetDirection(),
        )
        return as_volume(resampled).copy()

    def _new_spacing(self, box: Box) -> np.ndarray:
        wanted = self._settings.spacing or ()
        if len(wanted) < self._image.GetDimension():
            raise InputError(
                f"The image is 3-D, but resampledPixelSpacing is {list(wanted)}. "
                "Give three values; 0 keeps an axis as it is."
            )
        spacing = self._zyx(wanted[: self._image.GetDimension()])
        return np.where(
            (spacing == 0) | (np.array(box_shape(box)) == 1), self._old_spacing, spacing
        )

    def _zyx(self, lengths: tuple[float, ...]) -> np.ndarray:
        return np.array((*lengths, 1.0)[:3][::-1], dtype=float)

    def _require_room(self, box: Box) -> None:
        needed, present = (
            math.prod(box_shape(box)) * _BYTES_PER_VOXEL,
            psutil.virtual_memory().total,
        )
        if needed > present:
            raise InputError(
                f"A crop of {' × '.join(map(str, box_shape(box)))} voxels needs about "
                f"{needed / 1e9:.0f} GB, and there are {present / 1e9:.0f}. Check the image's "
                "pixel size, choose a larger resampledPixelSpacing, or set preCrop: true."
            )


def as_volume(image: sitk.Image) -> np.ndarray:
    """A 3-D view of the image, valid only while the image exists."""
    view = sitk.GetArrayViewFromImage(image)
    return view if view.ndim == 3 else view[None]


def _normalized(image: sitk.Image, settings: ScanSettings) -> sitk.Image:
    scores = sitk.Normalize(image)
    if settings.remove_outliers is not None:
        limit = settings.remove_outliers
        scores = sitk.Clamp(scores, lowerBound=-limit, upperBound=limit)
    scores *= settings.normalize_scale
    return scores
