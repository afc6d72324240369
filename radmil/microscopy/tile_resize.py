"""Antialiased bicubic resizing of 8-bit RGB tiles; for square ones, exactly Pillow's.

Pillow filters along rows, where the taps of a colour lie three bytes apart. Here both passes
run down columns, which the processor does for many bytes at once.
"""

import functools

import cv2
import numpy as np
from numba import njit

_FRACTION_BITS = 22


def resize_tile(tile: np.ndarray, edge_px: int) -> np.ndarray:
    """An (H, W, 3) uint8 tile as (edge_px, edge_px, 3)."""
    if tile.shape[1] != edge_px:
        tile = cv2.transpose(_with_height(cv2.transpose(tile), edge_px))
    return tile if len(tile) == edge_px else _with_height(tile, edge_px)


def _with_height(image: np.ndarray, height: int) -> np.ndarray:
    rows = np.ascontiguousarray(image).reshape(len(image), -1)
    return _mix_rows(rows, *_taps(len(image), height)).reshape(height, -1, 3)


@functools.lru_cache(maxsize=16)
def _taps(before: int, after: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new row, the old rows that make it, and their fixed-point weights."""
    scale = before / after
    stretch = max(scale, 1.0)
    centres = (np.arange(after) + 0.5) * scale
    first = np.maximum((centres - 2 * stretch + 0.5).astype(int), 0)
    end = np.minimum((centres + 2 * stretch + 0.5).astype(int), before)
    count = (end - first).max()
    rows = first[:, None] + np.arange(count + count % 2)  # the kernel takes them in pairs
    x = np.abs((rows - centres[:, None] + 0.5) / stretch)
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (((x - 5) * x + 8) * x - 4) * -0.5)
    weights = np.where((x < 2) & (rows < end[:, None]), cubic, 0)
    weights = weights / weights.sum(axis=1, keepdims=True) * (1 << _FRACTION_BITS)
    return np.minimum(rows, before - 1), (weights + np.copysign(0.5, weights)).astype(np.int32)


@njit(cache=True, nogil=True)
def _mix_rows(image: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    width = image.shape[1]
    mixed = np.empty((len(rows), width), np.uint8)
    sums = np.empty(width, np.int32)
    for new in range(len(rows)):
        sums[:] = 1 << (_FRACTION_BITS - 1)
        for tap in range(0, rows.shape[1], 2):
            upper, lower = image[rows[new, tap]], image[rows[new, tap + 1]]
            one, other = weights[new, tap], weights[new, tap + 1]
            for column in range(width):
                sums[column] += upper[column] * one + lower[column] * other
        out = mixed[new]
        for column in range(width):
            level = np.int32(sums[column] >> _FRACTION_BITS)
            out[column] = min(max(level, np.int32(0)), np.int32(255))
    return mixed
