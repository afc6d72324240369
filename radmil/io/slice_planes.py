"""A scan's voxels as slices in the patient's orientation, however its file stores the axes."""

import numpy as np
import SimpleITK as sitk

_BODY_AXIS = {"L": 0, "R": 0, "P": 1, "A": 1, "S": 2, "I": 2}
_SAME_SPACING = 0.01


def in_three_axes(image: sitk.Image) -> sitk.Image:
    """The image itself, or a 2-D one as a volume of one slice."""
    return image if image.GetDimension() == 3 else sitk.JoinSeries(image)


def axial_axis(image: sitk.Image) -> int:
    """The axis (x is 0) of a 3-D image that runs most nearly from foot to head."""
    return [_BODY_AXIS[letter] for letter in _orientation(image)].index(2)


def acquired_axis(image: sitk.Image) -> int:
    """The axis (x is 0) along which a 3-D image's slices were stacked.

    It is the one whose spacing differs from the other two's. With cubic voxels it is the one
    nearest to head–foot, and with three different spacings the coarsest.
    """
    if 1 in image.GetSize():
        return image.GetSize().index(1)
    spacing = np.array(image.GetSpacing())
    square = np.isclose(np.roll(spacing, 1), np.roll(spacing, 2), rtol=_SAME_SPACING)
    if square.sum() > 1:
        return axial_axis(image)
    return int(square.argmax() if square.any() else spacing.argmax())


def as_slices(voxels: np.ndarray, image: sitk.Image, axis: int) -> np.ndarray:
    """A view of (z, y, x) voxels laid out like `image`, as slices across `axis`, in LPS order."""
    letters = _orientation(image)
    forwards = np.flip(
        voxels, tuple(2 - at for at, letter in enumerate(letters) if letter in "RAI")
    )
    order = sorted(range(3), key=lambda at: (at != axis, -_BODY_AXIS[letters[at]]))
    return forwards.transpose([2 - at for at in order])


def largest_slice(mask: np.ndarray) -> int:
    """The slice with the most of a (slices, rows, columns) mask; of equals, the middle one."""
    areas = np.array([np.count_nonzero(plane) for plane in mask])
    largest = np.flatnonzero(areas == areas.max())
    return int(largest[(len(largest) - 1) // 2])


def _orientation(image: sitk.Image) -> str:
    return sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(image.GetDirection())
