"""Cutting multiphoton fields into tiles, and bringing those to 8 bits."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from PIL import Image

from radmil.core.errors import InputError
from radmil.microscopy.multiphoton import SAME_PIXEL_SIZE, Field

_DETECTOR_BITS = (8, 12, 14, 16, 32)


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


def white_level(stored: np.dtype, bits: int | None, brightest: float) -> float:
    """The top of the detector's range. Most 16-bit files come from detectors with fewer bits."""
    if stored.itemsize == 1:
        return 255.0
    if stored.kind == "f" and brightest <= 1:
        return 1.0
    # Writers often declare the type's own depth, which says nothing of the detector.
    declared = [bits] if bits and bits < 8 * stored.itemsize else []
    tops = (2.0**depth - 1 for depth in (*declared, *_DETECTOR_BITS))
    return next((top for top in tops if top >= brightest), brightest)


def to_eight_bits(fields: Sequence[np.ndarray], whites: Sequence[float]) -> np.ndarray:
    """The tiles of several fields in one array, each field's white level becoming 255."""
    return np.concatenate(
        [
            np.clip(np.rint(tiles * (255 / white)), 0, 255).astype(np.uint8)
            for tiles, white in zip(fields, whites, strict=True)
        ]
    )
