"""Opening a slide with the reader that suits its format."""

import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from radmil.core.errors import InputError, needs_extra
from radmil.microscopy.slide import Slide, UnreadableRegionError, as_rgb, mpp_from_resolution

with needs_extra("slides"):
    import openslide
    import tifffile
    from PIL import Image

    from radmil.microscopy.slide_tiff import TiffSlide, is_directly_readable

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_UM_AN_INCH = 25400


def open_slide(path: str | os.PathLike[str]) -> Slide:
    """Open anything that OpenSlide reads, an OME-TIFF, or a plain TIFF, PNG or JPEG."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"The slide '{path}' is not a file. Check the path.")
    if path.suffix.lower() in (".h5", ".hdf5"):
        raise InputError(
            f"'{path}' is a feature file, not a slide. Use FeatureFiles, or hibrid(features=…)."
        )
    try:
        with path.open("rb") as file:
            is_tiff = file.read(4) in _TIFF_STARTS
        vendor = openslide.OpenSlide.detect_format(path)
        if is_tiff and vendor in (None, "aperio", "generic-tiff"):
            with ExitStack() as cleanup:
                tiff = cleanup.enter_context(tifffile.TiffFile(path))
                if is_directly_readable(tiff):
                    slide = TiffSlide(path, tiff)
                    cleanup.pop_all()
                    return slide
        return VendorSlide(path) if vendor else PictureSlide(path)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise InputError(
            f"'{path}' has too many pixels for a format that must be read whole. "
            "Save it as a tiled TIFF."
        ) from error
    except (OSError, ValueError, LookupError, openslide.OpenSlideError) as error:
        raise InputError(
            f"'{path}' cannot be opened as a slide ({error}). Copy it again if it is incomplete, "
            "or convert it to OME-TIFF."
        ) from error


class VendorSlide(Slide):
    """A scanner's own format, through OpenSlide."""

    def __init__(self, path: Path) -> None:
        self._slide = openslide.OpenSlide(path)
        facts = self._slide.properties
        x, y = (float(facts.get(f"openslide.mpp-{axis}", 0)) for axis in "xy")
        mpp = (x, y) if x > 0 and y > 0 else None
        if mpp and facts.get("openslide.vendor") == "generic-tiff":
            mpp = mpp_from_resolution((1 / x, 1 / y), 1)
        super().__init__(path, list(self._slide.level_dimensions), mpp)
        if "openslide.bounds-width" in facts:
            x, y, width, height = (
                int(facts[f"openslide.bounds-{side}"]) for side in ("x", "y", "width", "height")
            )
            self.bounds = (x, y, width, height)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        corner = (round(x * self.downsample(level)), round(y * self.downsample(level)))
        try:
            region = self._slide.read_region(corner, level, (width, height))
        except openslide.OpenSlideError as error:
            # After one failure, OpenSlide refuses every later call.
            self._slide.close()
            self._slide = openslide.OpenSlide(self.path)
            raise UnreadableRegionError(str(error)) from error
        if region.getchannel("A").getextrema()[0] == 255:
            return np.asarray(region.convert("RGB"))
        return np.ascontiguousarray(as_rgb(np.asarray(region)))

    def close(self) -> None:
        self._slide.close()


class PictureSlide(Slide):
    """A PNG, a JPEG or the like, which can only be decoded whole."""

    def __init__(self, path: Path) -> None:
        with Image.open(path) as picture:
            if picture.mode.startswith("I;16"):
                self._pixels = np.asarray(picture)[..., None]
            else:
                mode = "RGBA" if picture.has_transparency_data else "RGB"
                self._pixels = np.asarray(picture.convert(mode))
            mpp = mpp_from_resolution(picture.info.get("dpi", (0, 0)), _UM_AN_INCH)
            super().__init__(path, [picture.size], mpp)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        return np.ascontiguousarray(as_rgb(self._pixels[y : y + height, x : x + width]))
