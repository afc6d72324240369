"""Multiphoton fields: one modality's grey image, with its pixel size."""

import math
import numbers
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from radmil.core.errors import InputError, did_you_mean, needs_extra
from radmil.microscopy.multiphoton_files import COLOURS, ImageFile, open_image

with needs_extra("slides"):
    import cv2

Channel = int | str | None

SAME_PIXEL_SIZE = 0.01
"""Pixel sizes that differ by less than this share count as equal."""

_USUAL_COLOUR = {"tpef": "green", "shg": "red"}
_MOST_VALUES = 2**31


@dataclass(frozen=True)
class Field:
    """`pixel_um` is along x and y; `bits` is the depth that the file declares, if it does.

    `stored` is the type of the pixels in the file, which averaging turns into floats.
    """

    pixels: np.ndarray
    pixel_um: tuple[float, float]
    name: str
    stored: np.dtype
    bits: int | None = None

    def resampled(self, mpp: float) -> Self:
        """The field with square pixels of `mpp` µm; itself, if it has them."""
        if np.allclose(self.pixel_um, mpp, rtol=SAME_PIXEL_SIZE):
            return self
        x, y = (size / mpp for size in self.pixel_um)
        shape = max(1, round(self.pixels.shape[1] * x)), max(1, round(self.pixels.shape[0] * y))
        if math.prod(shape) > _MOST_VALUES:
            raise InputError(
                f"{self.name}, at {self.pixel_um[0]:g} µm a pixel, would grow to {shape[0]} × "
                f"{shape[1]} pixels of {mpp:g} µm. Check its pixel size, and set it with mpp=."
            )
        method = cv2.INTER_AREA if max(x, y) <= 1 else cv2.INTER_LINEAR
        pixels = cv2.resize(self.pixels.astype(np.float32), shape, interpolation=method)
        return replace(self, pixels=pixels, pixel_um=(mpp, mpp))


def sources_in(cell: Any, column: str) -> list[Any]:
    """A cohort cell's fields: paths or arrays."""
    several = isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim == 1)
    sources = list(cell) if several else [cell]
    if not sources or not all(
        isinstance(source, np.ndarray) or (isinstance(source, str | os.PathLike) and source)
        for source in sources
    ):
        raise InputError(f"The column '{column}' holds {cell!r:.60}, not an image. Give its path.")
    return sources


def positive_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not (
        isinstance(value, numbers.Real) and 0 < float(value) < math.inf
    ):
        raise InputError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def read_fields(
    source: Any,
    channels: Mapping[str, Channel],
    mpp: float | None = None,
    axes: str | None = None,
    project: str | None = None,
) -> list[Field]:
    """The modalities that one image holds.

    Parameters
    ----------
    source : path or array
    channels : mapping
        From "tpef" or "shg" to a channel's name or number, or to None for the channel that is
        named after the modality, the usual colour, or the only channel.
    mpp : float, optional
        µm a pixel, in place of what the file says.
    axes : str, optional
        The letters C, Z, T, Y and X in the file's order, in place of what the file says.
    project : "mean" or "max", optional
        How depths and time points become one image.
    """
    with open_image(source) as image:
        if not 0 < math.prod(image.shape) <= _MOST_VALUES:
            raise InputError(
                f"{image.name} has shape {image.shape}, but an image must hold 1 to "
                f"{_MOST_VALUES:,} values. Save a larger one as several fields."
            )
        pixel_um = (mpp, mpp) if mpp else image.pixel_um
        if pixel_um is None:
            raise InputError(
                f"{image.name} does not state its pixel size. Give it in µm with mpp=."
            )
        letters = _axes_of(image, axes, None not in channels.values(), project)
        planes = _as_planes(image.read(), letters)
    chosen = [_channel_number(image, planes, *wanted) for wanted in channels.items()]
    if len(set(chosen)) < len(chosen):
        raise InputError(
            f"TPEF and SHG would both be channel {chosen[0]} of {image.name}, which has "
            f"{len(planes)}. Give two files, or two different channels=."
        )
    flat = (_flattened(planes[number], project, image.name) for number in chosen)
    return [Field(pixels, pixel_um, image.name, planes.dtype, image.bits) for pixels in flat]


def _axes_of(image: ImageFile, given: str | None, channel_chosen: bool, project: str | None) -> str:
    """A letter for each axis: Y, X, C, or Z for one to project. Axes of length 1 count as Z."""
    described = f"{image.name} has shape {image.shape}"
    letters = image.axes if given is None else given.upper()
    if len(letters) != len(image.shape) or letters.count("Y") != 1 or letters.count("X") != 1:
        raise InputError(f"{described}, which the axes '{letters}' do not fit. Set axes=.")
    long = [k for k, letter in enumerate(letters) if letter not in "YX" and image.shape[k] > 1]
    # Whoever picks a channel has said what a lone unnamed axis is.
    if channel_chosen and len(long) == 1:
        letters = letters.replace("Q", "C").replace("I", "C")
    channel_axes = [k for k in long if letters[k] in "CS"]
    if len(channel_axes) > 1 or any(letters[k] not in "CSZT" for k in long):
        raise InputError(
            f"{described}, and its axes are ambiguous: it does not say which holds channels and "
            "which depth or time. Name them in order with axes=, such as axes='CYX' or 'CTYX'."
        )
    if len(long) > len(channel_axes) and project is None:
        raise InputError(
            f"{described}, with the axes {letters}: a stack in depth or time. Flatten it with "
            "project='mean' or 'max' or, if the file mislabels its channels, set axes=."
        )
    return "".join(
        "C" if k in channel_axes else letter if letter in "YX" else "Z"
        for k, letter in enumerate(letters)
    )


def _as_planes(pixels: np.ndarray, letters: str) -> np.ndarray:
    """A view with the axes (channel, …, y, x)."""
    if "C" not in letters:
        pixels, letters = pixels[None], "C" + letters
    return np.moveaxis(pixels, [letters.index(letter) for letter in "CYX"], [0, -2, -1])


def _channel_number(image: ImageFile, planes: np.ndarray, modality: str, channel: Channel) -> int:
    names = image.channel_names[: len(planes)]
    folded = [name.strip().casefold() for name in names]
    if isinstance(channel, str):
        if folded.count(channel.strip().casefold()) == 1:
            return folded.index(channel.strip().casefold())
        hint = did_you_mean(channel, names) if any(names) else "Its channels have no names."
        raise InputError(
            f"{image.name} has no single channel called '{channel}'. {hint} "
            f"Or give a number from 0 to {len(planes) - 1}."
        )
    if channel is not None:
        if isinstance(channel, numbers.Integral) and 0 <= channel < len(planes):
            return channel
        raise InputError(
            f"{image.name} has no channel {channel!r}. Its channels are 0 to {len(planes) - 1}."
        )
    named = [k for k, name in enumerate(folded) if modality in name]
    if len(planes) == 1 or len(named) == 1:
        return named[0] if named else 0
    if tuple(names) == COLOURS:
        return _colour_number(image, planes[:3], modality)
    listed = f" ({', '.join(names)})" if any(names) else ""
    raise InputError(
        f"{image.name} has {len(planes)} channels{listed} and does not say which is "
        f"{modality.upper()}. Choose by name or number, with channel= in FiberStats or "
        "channels=(tpef, shg) in PairedTiles."
    )


def _colour_number(image: ImageFile, colours: np.ndarray, modality: str) -> int:
    if np.array_equal(colours[0], colours[1]) and np.array_equal(colours[0], colours[2]):
        return 0  # grey, saved as colour
    usual = COLOURS.index(_USUAL_COLOUR[modality])
    if not colours[usual].any() and colours.any():
        raise InputError(
            f"{image.name} has nothing in {COLOURS[usual]}, where {modality.upper()} is expected. "
            "Name its colour, even if it is that one, with channel= in FiberStats or "
            "channels=(tpef, shg) in PairedTiles."
        )
    return usual


def _flattened(stack: np.ndarray, project: str | None, name: str) -> np.ndarray:
    stack = stack.reshape(-1, *stack.shape[-2:])
    if len(stack) == 1:
        pixels = stack[0]
    else:
        pixels = stack.max(axis=0) if project == "max" else stack.mean(axis=0, dtype=np.float32)
    if pixels.dtype.kind not in "buif" or not np.isfinite(pixels).all():
        raise InputError(f"{name} holds values that are not finite numbers. Export it again.")
    # Few types, in the machine's byte order, mean few compilations of the tracer.
    if pixels.dtype == bool:
        return pixels * np.uint8(255)
    small = pixels.dtype.kind == "u" and pixels.itemsize <= 2
    return np.ascontiguousarray(pixels, f"u{pixels.itemsize}" if small else np.float32)
