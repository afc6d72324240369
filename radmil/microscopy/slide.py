"""What every slide reader offers, whatever the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

GLASS = 255

# Image editors write 72 to 1200 dpi (353 to 21 µm/px) without knowing the specimen's scale.
_COARSEST_REAL_MPP = 10.0


class UnreadableRegionError(Exception):
    """The file is damaged in this part of the slide."""


@dataclass(frozen=True)
class BlockSizes:
    """How many compressed bytes each of level 0's stored blocks takes, by row and column."""

    stored_bytes: np.ndarray
    width: int
    height: int


class Slide:
    """An open slide.

    Attributes
    ----------
    levels : list of (width, height)
        The sizes of the pyramid's levels in pixels, largest first.
    mpp : (x, y) or None
        Level 0's pixel size in µm, if the file states it.
    bounds : (x, y, width, height)
        The scanned part of level 0.
    """

    def __init__(
        self, path: Path, levels: list[tuple[int, int]], mpp: tuple[float, float] | None
    ) -> None:
        self.path, self.levels, self.mpp = path, levels, mpp
        self.bounds = (0, 0, *levels[0])

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        """A box within the level, in that level's pixels, as (height, width, 3) uint8."""
        raise NotImplementedError

    def block_sizes(self) -> BlockSizes | None:
        """Known where level 0 is made of blocks whose size follows their detail."""
        return None

    def close(self) -> None:
        """Let go of the file."""

    def downsample(self, level: int) -> float:
        return float(np.mean(np.divide(self.levels[0], self.levels[level])))

    def coarsest_level(self, most_downsample: float) -> int:
        levels = range(len(self.levels))
        return max((n for n in levels if self.downsample(n) <= most_downsample * 1.01), default=0)

    def box_at(self, level: int, x: int, y: int, width: int, height: int) -> tuple[int, ...]:
        """A box of level 0, in the pixels of `level`."""
        shrink, (most_x, most_y) = self.downsample(level), self.levels[level]
        width = min(max(round(width / shrink), 1), most_x)
        height = min(max(round(height / shrink), 1), most_y)
        x, y = min(round(x / shrink), most_x - width), min(round(y / shrink), most_y - height)
        return x, y, width, height

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def mpp_from_resolution(
    resolution: tuple[float, float], unit_um: float | None
) -> tuple[float, float] | None:
    """The pixel size in µm from pixels per unit, unless that is a resolution for printing."""
    if not unit_um or not all(value > unit_um / _COARSEST_REAL_MPP for value in resolution):
        return None
    return unit_um / float(resolution[0]), unit_um / float(resolution[1])


def as_rgb(pixels: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """(H, W, C) grey or RGB pixels of 8 or 16 bits as uint8 RGB. What is transparent is glass."""
    if pixels.dtype.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if alpha.min() < 255:
            opacity = alpha / np.float32(255)
            covered = pixels if premultiplied else pixels * opacity
            pixels = np.minimum(covered + GLASS * (1 - opacity) + 0.5, 255).astype(np.uint8)
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)
