"""A mask as another reader might have drawn it."""

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt, gaussian_filter

_WAVE_MM = 4.0  # readers drift from each other over stretches of this order
_MOST_SHIFTS = 3


def perturbed_mask(mask: sitk.Image, shift_mm: float, rng: np.random.Generator) -> sitk.Image:
    """A box of the 0/1 mask, with its boundary moved in and out by a smooth random field.

    The field's SD is `shift_mm`, but at least half a voxel, as less would change nothing. The
    region as a whole also grows or shrinks, as it does between readers.
    """
    spacing = np.array(mask.GetSpacing())[::-1]
    shift_mm = max(shift_mm, spacing.min() / 2)
    voxels = sitk.GetArrayViewFromImage(mask)
    covered = np.nonzero(voxels)
    room = np.ceil(_MOST_SHIFTS * shift_mm / spacing).astype(int) + 1
    low = np.maximum(np.min(covered, axis=1) - room, 0)
    high = np.minimum(np.max(covered, axis=1) + room + 1, voxels.shape)
    box = tuple(map(slice, low.tolist(), high.tolist()))
    inside = voxels[box] > 0
    # Distances run between voxel centres, and the boundary lies half a voxel short of that.
    depth = distance_transform_edt(inside, spacing) + distance_transform_edt(~inside, spacing)
    depth = np.where(inside, 1, -1) * (depth - spacing.min() / 2)
    waves = gaussian_filter(rng.standard_normal(inside.shape), _WAVE_MM / spacing, mode="wrap")
    field = ((waves - waves.mean()) / waves.std() + rng.standard_normal() / 2) / np.hypot(1, 0.5)
    moved = depth + shift_mm * field.clip(-_MOST_SHIFTS, _MOST_SHIFTS) > 0
    core = depth >= depth.max() / 2  # no reader misses the middle of a lesion
    perturbed = sitk.GetImageFromArray((moved | core).astype(np.uint8))
    perturbed.CopyInformation(mask[box[::-1]])
    return perturbed
