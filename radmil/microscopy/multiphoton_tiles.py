"""Cutting multiphoton fields into tiles, and bringing those to one scale."""

import functools
from itertools import product

import numpy as np
from scipy import sparse

from radmil.core.errors import InputError, needs_extra
from radmil.microscopy.multiphoton import SAME_PIXEL_SIZE, Field

with needs_extra("slides"):
    import cv2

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
    weights = _bilinear_weights(tile_px, out_px)
    for k, (top, left) in enumerate(corners):
        part = pixels[top : top + tile_px, left : left + tile_px]
        tile = np.zeros((tile_px, tile_px), np.float32)
        tile[: part.shape[0], : part.shape[1]] = part
        tiles[k] = cv2.transpose(weights @ cv2.transpose(weights @ tile))
    return tiles, np.array(corners)[:, ::-1]


@functools.lru_cache(maxsize=4)
def _bilinear_weights(before: int, after: int) -> sparse.csr_array:
    """Each new row's shares of the old ones: a triangle that widens to antialias, as in Pillow."""
    scale = before / after
    gaps = np.arange(before) + 0.5 - (np.arange(after)[:, None] + 0.5) * scale
    weights = np.maximum(1 - np.abs(gaps) / max(scale, 1), 0)
    return sparse.csr_array(weights / weights.sum(axis=1, keepdims=True), dtype=np.float32)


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
    scaled = tiles * (_WHITE / white)
    return np.rint(scaled, out=scaled).clip(0, _WHITE, out=scaled).astype(np.uint16)
