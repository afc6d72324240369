"""Bringing a mask onto an image's grid, by position in the patient."""

import numpy as np
import SimpleITK as sitk

from radmil.core.errors import InputError

_SAME_PLACE_VOXELS = 1e-2  # headers in single precision disagree by less
_MOST_OUTSIDE = 0.01


def index_to_point(image: sitk.Image) -> np.ndarray:
    """The affine matrix from (x, y, z, 1) in voxels to millimetres."""
    axes = image.GetDimension()
    matrix = np.eye(axes + 1)
    matrix[:axes, :axes] = np.reshape(image.GetDirection(), (axes, axes)) * image.GetSpacing()
    matrix[:axes, axes] = image.GetOrigin()
    return matrix


def align_mask(mask: sitk.Image, image: sitk.Image, name: str, may_overhang: bool) -> sitk.Image:
    """The 0/1 mask on exactly the image's grid, by nearest neighbour if it has another."""
    if mask.GetDimension() != image.GetDimension():
        mask = _with_axes_of(image, mask, name)
    to_image = np.linalg.solve(index_to_point(image), index_to_point(mask))
    drift = np.abs(to_image - np.eye(len(to_image))) @ [*mask.GetSize(), 1]
    if mask.GetSize() == image.GetSize() and drift.max() < _SAME_PLACE_VOXELS:
        mask.CopyInformation(image)
        return mask

    indices = np.array(np.nonzero(sitk.GetArrayViewFromImage(mask))[::-1])
    places = (to_image[:-1, :-1] @ indices).T + to_image[:-1, -1]
    outside = ((places < -0.5) | (places > np.subtract(image.GetSize(), 0.5))).any(axis=1)
    if outside.all() or (outside.mean() > _MOST_OUTSIDE and not may_overhang):
        if image.GetSize()[2:] == (1,) and np.ptp(indices[2]):
            raise InputError(
                f"{name} spans several slices, but the image is a single one. For DICOM, give the "
                "series' folder and not one of its files."
            )
        extent = "wholly" if outside.all() else f"{outside.mean():.0%}"
        raise InputError(
            f"{name} lies {extent} outside the image (its centre is at "
            f"{_millimetres(mask, indices.mean(axis=1))}, and the image's at "
            f"{_millimetres(image, np.subtract(image.GetSize(), 1) / 2)}). Check that it was drawn "
            "on this scan or one registered to it, and that it was saved with the scan's geometry."
        )
    aligned = sitk.Resample(mask, image, sitk.Transform(), sitk.sitkNearestNeighbor)
    if not sitk.GetArrayViewFromImage(aligned).any():
        raise InputError(
            f"{name} is empty on the image's grid: it is smaller than the image's voxels. "
            "Outline the region on this image."
        )
    return aligned


def _with_axes_of(image: sitk.Image, mask: sitk.Image, name: str) -> sitk.Image:
    """A single slice, stored once with a third axis and once without."""
    flat, deep = sorted([image, mask], key=sitk.Image.GetDimension)
    if deep.GetSize() != (*flat.GetSize(), 1):
        raise InputError(
            f"{name} has {' × '.join(map(str, mask.GetSize()))} voxels and the image "
            f"{' × '.join(map(str, image.GetSize()))}, so their slices cannot be matched. "
            "Save the mask with the image's geometry."
        )
    if deep is mask:
        return mask[:, :, 0]
    stacked = sitk.JoinSeries(mask)
    stacked.CopyInformation(image)
    return stacked


def _millimetres(image: sitk.Image, index: np.ndarray) -> str:
    point = image.TransformContinuousIndexToPhysicalPoint(index.tolist())
    return f"({', '.join(f'{value:.0f}' for value in point)}) mm"
