"""Slides in TIFF files (Aperio, OME, plain), read by decoding the file's own blocks."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT

from radmil.core.errors import InputError
from radmil.microscopy.slide import (
    GLASS,
    BlockSizes,
    Slide,
    UnreadableRegionError,
    as_rgb,
    mpp_from_resolution,
)

MOST_BLOCK_PIXELS = 2**28
_MOST_KEPT_BYTES = 2**28
_JPEG_2000 = (COMPRESSION.APERIO_JP2000_RGB, COMPRESSION.JPEG2000, COMPRESSION.JPEG_2000_LOSSY)
_UM_IN = {"nm": 1e-3, "µm": 1, "μm": 1, "um": 1, "micron": 1, "\\u00B5m": 1, "mm": 1e3, "cm": 1e4}
_UM_IN_TIFF_UNIT: dict[int, float] = {
    RESUNIT.INCH: 25400,
    RESUNIT.CENTIMETER: 1e4,
    RESUNIT.MILLIMETER: 1e3,
    RESUNIT.MICROMETER: 1,
}
# Aperio's JPEG blocks hold RGB but do not say so. Adobe's marker, with transform 0, does.
_HOLDS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def is_directly_readable(file: tifffile.TiffFile) -> bool:
    """Whether blocks decode to grey or RGB as they are. Other files go to OpenSlide or Pillow."""
    page = file.pages.first
    is_jpeg = page.compression == COMPRESSION.JPEG
    colours = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB, *[PHOTOMETRIC.YCBCR] * is_jpeg)
    return (
        page.photometric in colours
        and page.bitspersample > 1
        and page.compression not in (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.OJPEG)
    )


class TiffSlide(Slide):
    def __init__(self, path: Path, file: tifffile.TiffFile) -> None:
        self._file = file
        scan = _scan_in(file, path)
        self._levels = [_Level(list(level.pages)) for level in file.series[scan].levels]
        if max(level.block_pixels for level in self._levels) > MOST_BLOCK_PIXELS:
            raise InputError(
                f"'{path}' is stored in pieces of over {MOST_BLOCK_PIXELS:,} pixels, which are too "
                "large to read. Save it as a tiled TIFF."
            )
        super().__init__(path, [level.size for level in self._levels], _mpp_of(file, scan))

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        return self._levels[level].read(x, y, width, height)

    def block_sizes(self) -> BlockSizes | None:
        base = self._levels[0]
        page = base.layout
        if not page.is_tiled or base.planes > 1:
            return None
        if page.compression not in (COMPRESSION.JPEG, *_JPEG_2000):
            return None
        stored = np.reshape(page.databytecounts, (base.rows, base.columns))
        return BlockSizes(stored, base.block_width, base.block_height)

    def close(self) -> None:
        self._file.close()


class _Level:
    """One image of the pyramid: a page, or a page for each colour."""

    def __init__(self, pages: list[Any]) -> None:
        self.pages = pages
        self.layout = page = pages[0].keyframe
        self.size = (page.imagewidth, page.imagelength)
        self.is_raw = page.is_final and not page.is_tiled
        if page.is_tiled:
            self.block_width, self.block_height = page.tilewidth, page.tilelength
        else:  # uncompressed rows can be read in strips of any height
            self.block_width = page.imagewidth
            self.block_height = 16 if self.is_raw else page.rowsperstrip
        self.block_pixels = self.block_width * self.block_height
        self.columns = -(-page.imagewidth // self.block_width)
        self.rows = -(-page.imagelength // self.block_height)
        self.planes_a_page = page.shaped[0]
        self.planes = self.planes_a_page * len(pages)
        self._kept: dict[tuple[int, int], np.ndarray] = {}
        self._jpeg_start = None
        is_rgb = page.samplesperpixel == 3 and page.planarconfig == PLANARCONFIG.CONTIG
        if page.compression == COMPRESSION.JPEG and is_rgb and page.bitspersample == 8:
            marker = _HOLDS_RGB if page.photometric == PHOTOMETRIC.RGB else b""
            self._jpeg_start = b"\xff\xd8" + marker + (page.jpegtables or b"")[2:-2]

    def read(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        box = np.empty((height, width, 3), np.uint8)
        right, bottom = x + width, y + height
        for row in range(y // self.block_height, -(-bottom // self.block_height)):
            for column in range(x // self.block_width, -(-right // self.block_width)):
                block = self._kept.pop((row, column), None)
                if block is None:
                    block = self._block(row, column)
                top, left = row * self.block_height, column * self.block_width
                y0, x0 = max(top, y), max(left, x)
                part = block[y0 - top : bottom - top, x0 - left : right - left]
                box[y0 - y : y0 - y + part.shape[0], x0 - x : x0 - x + part.shape[1]] = part
                # Boxes come in reading order, so only what juts out is needed again.
                if top + block.shape[0] > bottom or left + block.shape[1] > right:
                    self._keep((row, column), block)
        return box

    def _keep(self, place: tuple[int, int], block: np.ndarray) -> None:
        while self._kept and (len(self._kept) + 1) * self.block_pixels * 3 > _MOST_KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        self._kept[place] = block

    def _block(self, row: int, column: int) -> np.ndarray:
        height = min(self.block_height, self.size[1] - row * self.block_height)
        width = min(self.block_width, self.size[0] - column * self.block_width)
        try:
            planes = [
                self._decode(page, (plane * self.rows + row) * self.columns + column, height)
                for page in self.pages
                for plane in range(self.planes_a_page)
            ]
        except (ValueError, RuntimeError, IndexError) as error:
            raise UnreadableRegionError(str(error)) from error
        stored = [plane[:height, :width] for plane in planes if plane is not None]
        if len(stored) < len(planes):  # scanners leave out the blocks that they did not scan
            return np.full((height, width, 3), GLASS, np.uint8)
        if any(plane.shape[:2] != (height, width) for plane in stored):
            raise UnreadableRegionError("A block is smaller than the file's header says.")
        pixels = stored[0] if len(stored) == 1 else np.concatenate(stored, axis=2)
        if EXTRASAMPLE.UNSPECIFIED in self.layout.extrasamples and pixels.shape[2] != 3:
            pixels = pixels[..., :-1]
        return as_rgb(pixels, EXTRASAMPLE.ASSOCALPHA in self.layout.extrasamples)

    def _decode(self, page: Any, index: int, height: int) -> np.ndarray | None:
        file, layout = page.parent.filehandle, page.keyframe
        if self.is_raw:
            plane, row = divmod(index, self.rows)
            line = layout.shaped[3] * layout.shaped[4] * layout.dtype.itemsize
            file.seek(page.dataoffsets[0] + (plane * self.size[1] + row * self.block_height) * line)
            values = np.frombuffer(file.read(height * line), layout.dtype)
            return values.reshape(height, *layout.shaped[3:])
        if not page.databytecounts[index]:
            return None
        file.seek(page.dataoffsets[index])
        data = file.read(min(page.databytecounts[index], file.size))
        if self._jpeg_start:  # unlike tifffile's decoder, this one objects to damaged data
            return simplejpeg.decode_jpeg(self._jpeg_start + data[2:], strict=True)
        return layout.decode(data, index, jpegtables=page.jpegtables)[0][0]


def _scan_in(file: tifffile.TiffFile, path: Path) -> int:
    """Which of the file's images is the scan, as opposed to its label or overview."""
    areas = [series.keyframe.imagewidth * series.keyframe.imagelength for series in file.series]
    scan = 0 if file.is_svs else int(np.argmax(areas))
    series = file.series[scan]
    others = [
        other
        for other, area in zip(file.series, areas, strict=True)
        if other is not series
        and area > areas[scan] / 10
        and not re.search("label|macro|thumbnail|overview", other.name, re.IGNORECASE)
    ]
    if others or series.is_multifile:
        raise InputError(
            f"'{path}' holds several scans, or is spread over several files. Export each scan as "
            "one file, and list them all under the patient's ID."
        )
    extra = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if size > 1}
    extra.pop("Y", None), extra.pop("X", None)
    is_picture = extra in ({}, {"C": 3}, {"S": 2}, {"S": 3}, {"S": 4})
    if not is_picture or series.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"'{path}' holds {series.dtype} values with axes {series.axes} and shape "
            f"{series.shape}. Export one plane of it as 8- or 16-bit RGB."
        )
    return scan


def _mpp_of(file: tifffile.TiffFile, scan: int) -> tuple[float, float] | None:
    page = file.series[scan].keyframe
    if file.is_svs:
        stated = re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)
        size = float(stated[1].replace(",", ".")) if stated else 0.0
        return (size, size) if size else None
    if file.is_ome:
        images = tifffile.xml2dict(file.ome_metadata or "")["OME"]["Image"]
        pixels = (images[scan] if isinstance(images, list) else images)["Pixels"]
        x, y = (
            pixels.get(key, 0) * _UM_IN.get(pixels.get(f"{key}Unit", "µm"), 0)
            for key in ("PhysicalSizeX", "PhysicalSizeY")
        )
        if x > 0 and y > 0:
            return float(x), float(y)
    if "XResolution" not in page.tags:
        return None
    unit = _UM_IN.get((file.imagej_metadata or {}).get("unit", ""))
    return mpp_from_resolution(page.resolution, unit or _UM_IN_TIFF_UNIT.get(page.resolutionunit))
