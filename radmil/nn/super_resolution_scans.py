"""Upscaling whole scans in their own geometry, and measuring how well that goes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from radmil.core.errors import InputError, needs_extra
from radmil.core.fingerprint import fingerprint
from radmil.io.mask_alignment import index_to_point
from radmil.io.scans import describe, load_image, require_finite
from radmil.io.slice_planes import acquired_axis, as_slices, in_three_axes
from radmil.io.volume_files import require_sane_size
from radmil.nn.super_resolution import Generator, bicubic, upscale_slices

with needs_extra("deep"):
    import torch

_SSIM_WINDOW_PX = 7


@dataclass(frozen=True, eq=False)
class Scan:
    """A cohort's cell, and which of its volumes is meant if it has several."""

    cell: Any
    volume: int | str | None = None

    def load(self) -> sitk.Image:
        image = load_image(self.cell, self.volume)
        require_finite(image, describe(self.cell, "image"), where="that upscaling would spread")
        return image

    def digest(self) -> str:
        try:
            return fingerprint([self.cell, self.volume])
        except OSError as error:
            raise InputError(f"'{error.filename}' cannot be read: {error.strerror}.") from None


def acquired_slices(image: sitk.Image) -> np.ndarray:
    """The image as (slices, rows, columns), in the plane in which it was acquired."""
    volume = in_three_axes(image)
    return as_slices(sitk.GetArrayFromImage(volume), volume, acquired_axis(volume))


def upscale_scan(generator: Generator, image: sitk.Image) -> sitk.Image:
    """A float32 image of the same field of view, with finer voxels within each slice."""
    axes = image.GetDimension()
    size, placed = _finer_grid(image, generator.scale)
    voxels = _upscaled_voxels(generator, image, size)
    upscaled = sitk.GetImageFromArray(voxels if axes == 3 else voxels[0])
    upscaled.SetSpacing(placed.GetSpacing()[:axes])
    upscaled.SetOrigin(placed.GetOrigin()[:axes])
    upscaled.SetDirection(image.GetDirection())
    return upscaled


def upscale_when_read(generator: Generator, image: sitk.Image, scan: Scan, digest: str) -> Any:
    """`upscale_scan` of a 3-D image, as a nibabel image that holds no voxels until asked."""
    import nibabel

    size, placed = _finer_grid(image, generator.scale)
    to_ras = np.diag([-1.0, -1.0, 1.0, 1.0]) @ index_to_point(placed)
    voxels: Any = _VoxelsOnDemand(generator, scan, size, digest)
    return nibabel.Nifti2Image(voxels, to_ras)


def restoration_quality(generator: Generator, image: sitk.Image) -> dict[str, float]:
    """PSNR (dB) and SSIM of the generator and of bicubic, restoring the downsampled image.

    Both are relative to the scan's range of intensities. Constant slices are left out.
    """
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    scale, slices = generator.scale, acquired_slices(image)
    height, width = (size // scale * scale for size in slices.shape[1:])
    if min(height, width) < _SSIM_WINDOW_PX:
        raise InputError(f"slices of {slices.shape[1:]} pixels are too small to be downsampled.")
    truth = np.ascontiguousarray(slices[:, :height, :width], dtype=np.float32)
    truth = truth[np.ptp(truth, axis=(1, 2)) > 0]
    if not len(truth):
        raise InputError("every slice is constant, so there is no detail to restore.")
    coarse = torch.nn.functional.avg_pool2d(torch.from_numpy(truth)[:, None], scale)
    restored = {
        "": upscale_slices(generator, coarse[:, 0].numpy()),
        "_bicubic": bicubic(coarse, scale)[:, 0].numpy(),
    }
    span, scores = float(np.ptp(truth)), {}
    for suffix, guess in restored.items():
        scores[f"psnr{suffix}"] = float(peak_signal_noise_ratio(truth, guess, data_range=span))
        scores[f"ssim{suffix}"] = float(
            structural_similarity(truth, guess, data_range=span, channel_axis=0)
        )
    return scores


@dataclass(frozen=True, eq=False)
class _VoxelsOnDemand:
    """nibabel's array proxy. `digest` stands for the voxels in cache keys."""

    generator: Generator
    scan: Scan
    shape: tuple[int, ...]
    digest: str

    is_proxy = True
    ndim = 3
    dtype = np.dtype(np.float32)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        voxels = _upscaled_voxels(self.generator, self.scan.load(), self.shape)
        return np.asarray(voxels.T, dtype=dtype)

    def __getitem__(self, where: Any) -> np.ndarray:
        return np.asarray(self)[where]


def _finer_grid(image: sitk.Image, scale: int) -> tuple[tuple[int, ...], sitk.Image]:
    """The upscaled size (x, y, z), and an image of one voxel with the upscaled geometry."""
    volume = in_three_axes(image)
    factors = np.where(np.arange(3) == acquired_axis(volume), 1, scale)
    size = tuple(map(int, factors * volume.GetSize()))
    require_sane_size(size, f"upscaled to {math.prod(size) * 4 / 1e9:.0f} GB, the image")
    placed = sitk.Image([1, 1, 1], sitk.sitkUInt8)
    placed.SetSpacing((volume.GetSpacing() / factors).tolist())
    placed.SetDirection(volume.GetDirection())
    placed.SetOrigin(volume.TransformContinuousIndexToPhysicalPoint((0.5 / factors - 0.5).tolist()))
    return size, placed


def _upscaled_voxels(generator: Generator, image: sitk.Image, size: tuple[int, ...]) -> np.ndarray:
    volume = in_three_axes(image)
    voxels = np.empty(size[::-1], dtype=np.float32)
    upscale_slices(
        generator, acquired_slices(volume), out=as_slices(voxels, volume, acquired_axis(volume))
    )
    return voxels
