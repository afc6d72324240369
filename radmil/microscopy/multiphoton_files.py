"""Opening a multiphoton image: its axes, channel names and pixel size, as the file states them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from radmil.core.errors import InputError, RadmilError, needs_extra

with needs_extra("slides"):
    import cv2
    import tifffile

COLOURS = ("red", "green", "blue")

_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")
_MICROMETRES_IN = {"nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6, "inch": 25400.0} | dict.fromkeys(
    ("\u00b5m", "\u03bcm", "\\u00b5m", "um", "micron", "microns", "micrometer"), 1.0
)
_TIFF_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
# A coarser resolution tag is a screen's or a printer's (1,200 dpi is 21 µm), not a microscope's.
_COARSEST_TAG_UM = 10


@dataclass(frozen=True)
class ImageFile:
    """An image whose pixels `read` gives.

    `axes` has tifffile's letters: Y, X, C (channel), S (colour), Z, T, and Q or I where the file
    does not say. `pixel_um` is along x and y.
    """

    name: str
    shape: tuple[int, ...]
    axes: str
    read: Callable[[], np.ndarray]
    channel_names: list[str] = field(default_factory=list)
    pixel_um: tuple[float, float] | None = None
    bits: int | None = None


@contextmanager
def open_image(source: Any) -> Iterator[ImageFile]:
    """Open a TIFF, OME-TIFF, PNG, JPEG or BMP file, or wrap an array."""
    if isinstance(source, np.ndarray):
        yield _from_array("The array", source)
        return
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"An image is a file's path or a NumPy array, not {type(source)}.")
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file '{path}'. Check the path in the cohort table.")
    try:
        if path.suffix.lower() in _PICTURES:
            yield _from_picture(path)
        else:
            with tifffile.TiffFile(path) as tiff:
                yield _from_tiff(f"'{path}'", tiff)
    except RadmilError:
        raise
    except Exception as error:  # each codec has error types of its own
        raise InputError(
            f"'{path}' cannot be read as an image ({error}). Export it again as OME-TIFF."
        ) from error


def _from_array(name: str, pixels: np.ndarray) -> ImageFile:
    if pixels.ndim == 3 and pixels.shape[2] in (3, 4):
        return ImageFile(name, pixels.shape, "YXS", lambda: pixels, list(COLOURS))
    return ImageFile(name, pixels.shape, "YX".rjust(pixels.ndim, "Q"), lambda: pixels)


def _from_picture(path: Path) -> ImageFile:
    # Pillow would cut 16-bit colour down to 8 bits.
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is damaged, or not what its suffix says")
    return _from_array(f"'{path}'", pixels[..., 2::-1] if pixels.ndim == 3 else pixels)


def _from_tiff(name: str, tiff: tifffile.TiffFile) -> ImageFile:
    series, *others = tiff.series
    page = series.keyframe
    area = page.imagelength * page.imagewidth
    # Much smaller images are thumbnails and labels.
    if any(4 * other.keyframe.imagelength * other.keyframe.imagewidth > area for other in others):
        raise InputError(
            f"{name} holds {len(tiff.series)} separate images, which may be fields or channels. "
            "Save each in a file of its own."
        )
    if series.is_multifile:
        raise InputError(
            f"{name} keeps some of its pixels in other files. Export it as one OME-TIFF."
        )
    names: list[str] = []
    bits = None
    if tiff.is_ome:
        names, pixel_um, bits = _ome_facts(tiff.ome_metadata or "")
    else:
        imagej = tiff.imagej_metadata or {}
        names = [str(label) for label in np.atleast_1d(imagej.get("Labels", []))]
        names = names[: imagej.get("channels", len(names))]
        pixel_um = _tag_pixel_size(page, str(imagej.get("unit", "")).lower())
    if series.axes.endswith("S") and "C" not in series.axes and series.shape[-1] in (3, 4):
        names = list(COLOURS)
    return ImageFile(name, series.shape, series.axes, series.asarray, names, pixel_um, bits)


def _ome_facts(xml: str) -> tuple[list[str], tuple[float, float] | None, int | None]:
    pixels = ElementTree.fromstring(xml).findall(".//{*}Pixels")[0]
    names = [channel.get("Name", "") for channel in pixels.findall("{*}Channel")]
    x, y = (
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * _MICROMETRES_IN.get(pixels.get(f"PhysicalSize{axis}Unit", "um"), 0)
        for axis in "XY"
    )
    return names, (x, y) if x > 0 and y > 0 else None, int(pixels.get("SignificantBits", 0)) or None


def _tag_pixel_size(page: Any, imagej_unit: str) -> tuple[float, float] | None:
    if "XResolution" not in page.tags or min(page.resolution) <= 0:
        return None
    unit = imagej_unit if imagej_unit in _MICROMETRES_IN else _TIFF_UNITS.get(page.resolutionunit)
    if unit is None:
        return None
    x, y = (_MICROMETRES_IN[unit] / per_unit for per_unit in page.resolution)
    return (x, y) if max(x, y) <= _COARSEST_TAG_UM else None
