"""The undecimated, periodic wavelet transform, computed only where it is needed."""

from collections.abc import Iterator

import numpy as np
import pywt

from radmil.core.kernel import exact_kernel
from radmil.radiomics.boxes import Box, box_shape
from radmil.radiomics.grid import Crop
from radmil.radiomics.settings import ImageSettings

_BLOCK = 1024  # stays in the first-level cache across the taps


def wavelet_images(
    crop: Crop, box: Box, settings: ImageSettings
) -> Iterator[tuple[str, np.ndarray]]:
    """Each band within the box. A band's letters are for x, y and z, in that order."""
    axes = [2, 1] if crop.is_2d else [2, 1, 0]
    if settings.force_2d:
        axes = [axis for axis in axes if axis != settings.force_2d_axis + crop.is_2d]
    dtype = np.float32 if crop.voxels.dtype == np.float32 else np.float64
    wavelet = pywt.Wavelet(settings.wavelet)
    bank = _filter_bank(wavelet, dtype)
    levels = settings.start_level + settings.level
    # Each level looks this far back and ahead, and moves the result back by as much.
    back, ahead = wavelet.dec_len // 2 - 1, wavelet.dec_len // 2
    smooth = crop.voxels
    for axis, side in enumerate(box):
        size, wide = smooth.shape[axis], levels * (axis in axes)
        wrapped = np.arange(side.start - wide * back, side.stop + wide * ahead) % (size + size % 2)
        smooth = smooth.take(wrapped % size, axis=axis)
    smooth = np.ascontiguousarray(smooth, dtype=dtype)
    for level in range(1, levels + 1):
        starts = [(levels - level) * back * (axis in axes) for axis in range(3)]
        inside = tuple(
            slice(at, at + size) for at, size in zip(starts, box_shape(box), strict=True)
        )
        shown = level - settings.start_level
        prefix = f"wavelet{shown}-" if shown > 1 else "wavelet-"
        bands = _bands(smooth, axes, bank)
        letters, smooth = next(bands)
        if shown > 0:
            yield from ((prefix + name, band[inside]) for name, band in bands)
    yield prefix + letters, smooth[inside]


def _filter_bank(wavelet: pywt.Wavelet, dtype: type) -> dict[str, np.ndarray]:
    """The taps as an impulse shows them: in single precision they are not `dec_lo` rounded."""
    impulse: np.ndarray = np.zeros(wavelet.dec_len, dtype)
    impulse[wavelet.dec_len // 2] = 1
    return dict(zip("LH", pywt.swt(impulse, wavelet, level=1)[0], strict=True))


def _bands(
    voxels: np.ndarray, axes: list[int], bank: dict[str, np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    if not axes:
        yield "", voxels
        return
    for letter, taps in bank.items():
        band = np.empty_like(voxels)
        _convolve(voxels.ravel(), taps, voxels.strides[axes[0]] // voxels.itemsize, band.ravel())
        yield from ((letter + rest, deeper) for rest, deeper in _bands(band, axes[1:], bank))


@exact_kernel
def _convolve(voxels: np.ndarray, taps: np.ndarray, stride: int, out: np.ndarray) -> None:
    """Sum the taps in PyWavelets' order. The last `len(taps) - 1` entries on the axis are waste."""
    end = len(voxels) - (len(taps) - 1) * stride
    for start in range(0, len(voxels), _BLOCK):
        block = out[start : start + _BLOCK]
        for at in range(len(block)):
            block[at] = 0
        for tap in range(len(taps)):
            weight, source = taps[tap], voxels[start + (len(taps) - 1 - tap) * stride :]
            for at in range(min(_BLOCK, end - start)):
                block[at] += weight * source[at]
