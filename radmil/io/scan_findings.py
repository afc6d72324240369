"""What `radmil.check` notes of any scan and mask, whatever is then measured in them."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from radmil.core.findings import Findings
from radmil.io.outlines import outlined
from radmil.io.slice_planes import acquired_axis, as_slices, in_three_axes, largest_slice

_RESAMPLED_TOLERANCE = 5  # hospitals' protocols differ by less, and wrong units by more
_SMALLEST_MASK_VOXELS = 27


def note_scan(found: Findings, column: str, image: sitk.Image, is_resampled: bool = True) -> None:
    """Its voxel size, and its voxels in the patient's orientation, to know a copy in any format."""
    volume = in_three_axes(image)
    across = acquired_axis(volume)
    tolerance = _RESAMPLED_TOLERANCE if is_resampled else 1.25
    in_plane = np.delete(volume.GetSpacing(), across)
    found.measure(f"{column}: pixel size (mm)", in_plane.max(), tolerance)
    if volume.GetSize()[across] > 1:
        found.measure(f"{column}: slice spacing (mm)", volume.GetSpacing()[across], tolerance)
    voxels = sitk.GetArrayViewFromImage(volume)
    if voxels.min() == voxels.max():
        found.warnings.append(
            f"{column}: the scan is {voxels.min():g} everywhere. Export it again."
        )
    found.once(("scan", column), lambda: found.scan(column, as_slices(voxels, volume, across)))


def note_masks(
    found: Findings, column: str, image: sitk.Image, masks: Sequence[tuple[str, sitk.Image]]
) -> None:
    """The first mask's size, and a picture of the slice on which it is largest."""
    volume = in_three_axes(image)
    across = acquired_axis(volume)
    grids = [volume, *(in_three_axes(mask) for _, mask in masks)]
    scan, *outlines = (as_slices(sitk.GetArrayViewFromImage(g), volume, across) for g in grids)
    name, count = masks[0][0], int(np.count_nonzero(sitk.GetArrayViewFromImage(grids[1])))
    found.measure(f"{column}: voxels in {name}", count)
    if count < _SMALLEST_MASK_VOXELS:
        found.warnings.append(
            f"{name}: the mask covers only {count} voxels of {column}. Check the outline."
        )
    if found.pictures is not None:
        level = largest_slice(outlines[0])
        # A box of 1 × 2 × 3 voxels shows where each axis goes.
        axes = as_slices(np.empty((3, 2, 1)), volume, across).shape
        _, down, along = (volume.GetSpacing()[size - 1] for size in axes)
        caption = f"{column} with {' and '.join(name for name, _ in masks)}"
        found.pictures[caption] = outlined(scan[level], [o[level] for o in outlines], down / along)
