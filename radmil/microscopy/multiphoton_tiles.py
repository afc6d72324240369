"""Cutting multiphoton fields into tiles, and bringing those to one scale."""

from itertools import product

import numpy as np
from PIL import Image

from radmil.core.errors import InputError
from radmil.microscopy.multiphoton import SAME_PIXEL_SIZE, Field

_WHITE = 2**16 - 1


def check_aligned(tpef: Field, shg: Field) -> None:
    if tpef.pixels.shape != shg.pixels.shape or not np.allclose(
        tpef.pixel_um, shg.pixel_um, rtol=SAME_PIXEL_SIZE
    ):
        first, second = (
            f"{field.name} has {field.pixels.shape[1]} × {field.pixels.shape[0]} pixels of "
            f"{field.pixel_um[0]:g} × {field.pixel_um[1]:g} µm"
            for field in (tpef, shg)
        )
        raise InputError(
            f"TPEF and SHG differ in size: {first}, but {second}. They must show the same field, "
            "and several fields must be listed in the same order."
        )


def cut_tiles(pixels: np.ndarray, tile_px: int, out_px: int) -> tuple[np.ndarray, np.ndarray]:
    """Tiles in reading order, resized bilinearly, and their corners' (x, y) in pixels.

    Tiles at the right and bottom edges are padded with black.
    """
    corners = list(product(*(range(0, side, tile_px) for side in pixels.shape)))
    tiles = np.empty((len(corners), out_px, out_px), np.float32)
    for k, (top, left) in enumerate(corners):
        part = pixels[top : top + tile_px, left : left + tile_px]
        tile = np.zeros((tile_px, tile_px), np.float32)
        tile[: part.shape[0], : part.shape[1]] = part
        resized = Image.fromarray(tile).resize((out_px, out_px), Image.Resampling.BILINEAR)
        tiles[k] = np.asarray(resized)
    return tiles, np.array(corners)[:, ::-1]


def white_level(field: Field) -> float:
    """The top of the range that the file declares, or else of its type.

    It never follows the pixels, or a dim patient would be scaled unlike the others.
    """
    stored, brightest = field.stored, float(field.pixels.max())
    if stored.itemsize == 1:
        return 255.0
    if stored.kind == "f":
        white = 1.0
    elif field.bits and field.bits < 8 * stored.itemsize:
        white = 2.0**field.bits - 1
    else:
        white = float(min(np.iinfo(stored).max, _WHITE))
    if brightest > white:
        raise InputError(
            f"{field.name} has {stored} values up to {brightest:g}, above its presumed range of "
            f"{white:g}. Give the top of the detector's range with white=, such as white=4095."
        )
    return white


def to_sixteen_bits(tiles: np.ndarray, white: float) -> np.ndarray:
    """`white` becomes 65,535. Eight bits would leave 16 greys of 12-bit values in a 16-bit file."""
    return np.clip(np.rint(tiles * (_WHITE / white)), 0, _WHITE).astype(np.uint16)
