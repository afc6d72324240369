"""PyRadiomics' image types. Each gives named images of a box within a crop."""

from collections.abc import Callable, Iterator

import numpy as np
import SimpleITK as sitk

from radmil.radiomics.boxes import Box, relative_to, widened
from radmil.radiomics.grid import Crop, as_volume
from radmil.radiomics.laplacian import log_images
from radmil.radiomics.local_patterns import lbp_2d_images, lbp_3d_images
from radmil.radiomics.settings import ImageSettings
from radmil.radiomics.wavelet import wavelet_images

NamedImages = Iterator[tuple[str, np.ndarray]]

# Each maps the crop's range onto itself; `peak` is the crop's largest magnitude.
_POINTWISE: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "Square": lambda x, peak: (1 / np.sqrt(peak) * x) ** 2,
    "SquareRoot": lambda x, peak: np.sign(x) * np.sqrt(np.abs(x) * peak),
    "Logarithm": lambda x, peak: np.sign(x) * np.log(np.abs(x) + 1) * (peak / np.log(peak + 1)),
    "Exponential": lambda x, peak: np.exp(np.log(peak) / peak * x),
}


def filtered_images(
    image_type: str, crop: Crop, box: Box, wanted: np.ndarray, settings: ImageSettings
) -> NamedImages:
    """The images of one type within the box. Only the `wanted` voxels of it are sure to be set."""
    if image_type == "Original":
        yield "original", crop.voxels[box]
    elif image_type in _POINTWISE:
        peak = max(abs(float(crop.voxels.min())), abs(float(crop.voxels.max()))) or 1.0
        yield image_type.lower(), _POINTWISE[image_type](crop.voxels[box].astype(float), peak)
    elif image_type == "Gradient":
        yield "gradient", _gradient_magnitude(crop, box, settings.gradient_use_spacing)
    elif image_type == "LBP3D":
        yield from lbp_3d_images(crop, box, wanted, settings)
    else:
        by_type = {"Wavelet": wavelet_images, "LoG": log_images, "LBP2D": lbp_2d_images}
        yield from by_type[image_type](crop, box, settings)


def _gradient_magnitude(crop: Crop, box: Box, use_spacing: bool) -> np.ndarray:
    around = widened(box, np.ones(3), crop.voxels.shape)
    image = sitk.GetImageFromArray(crop.voxels[around])
    image.SetSpacing(crop.spacing[::-1].tolist())
    gradient = sitk.GradientMagnitude(image, use_spacing)
    return as_volume(gradient)[relative_to(box, around)].copy()
