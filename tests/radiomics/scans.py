"""Small synthetic scans."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage


def as_image(voxels, spacing):
    image = sitk.GetImageFromArray(voxels.astype(np.uint8) if voxels.dtype == bool else voxels)
    image.SetSpacing([float(length) for length in spacing])
    return image


def blob_scan(seed=0, shape=(14, 30, 28), spacing=(0.9, 1.1, 2.3), dtype=np.int16):
    """Smooth noise, and a ragged ball in the middle of it."""
    rng = np.random.default_rng(seed)
    voxels = 100 + 600 * ndimage.gaussian_filter(rng.normal(size=shape), 1)
    axes = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    radius = np.sqrt(sum(axis**2 for axis in axes))
    mask = radius + rng.normal(0, 0.06, shape) < 0.45
    return as_image(voxels.astype(dtype), spacing), as_image(mask, spacing)
