"""Cubic B-spline interpolation onto an axis-aligned grid, as three matrix products.

ITK evaluates 64 coefficients for each voxel. On an aligned grid the spline is separable, and its
values agree with ITK's to rounding.
"""

import functools
import math

import numpy as np

_POLE = math.sqrt(3) - 2
_START_TERMS = 18  # ITK starts the recursion from the terms above 1e-10
_NEGLIGIBLE = 1e-18


def interpolate(voxels: np.ndarray, positions: list[np.ndarray]) -> np.ndarray:
    """The spline through a 3-D array, at the given fractional indices along each axis."""
    weights, spans = zip(*map(_axis_weights, voxels.shape, positions), strict=True)
    result = np.ascontiguousarray(voxels[spans], dtype=np.float64)
    # The axis that grows most goes last, so that the other products are small.
    for axis in sorted(range(3), key=lambda axis: len(weights[axis]) / result.shape[axis]):
        depth, height, width = result.shape
        if axis == 0:
            result = (weights[0] @ result.reshape(depth, -1)).reshape(-1, height, width)
        elif axis == 1:
            result = weights[1] @ result
        else:
            result = (result.reshape(-1, width) @ weights[2].T).reshape(depth, height, -1)
    return result


def _axis_weights(size: int, positions: np.ndarray) -> tuple[np.ndarray, slice]:
    """Each position's weights on the voxels that matter, and which voxels those are."""
    if size == 1:
        return np.ones((len(positions), 1)), slice(0, 1)
    knots = np.floor(positions).astype(int)[:, None] + np.arange(-1, 3)
    distance = np.abs(positions[:, None] - knots)
    basis = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
    period = 2 * size - 2
    mirrored = np.minimum(knots % period, -knots % period)
    weights = np.einsum("pk,pkv->pv", basis, _coefficients(size)[mirrored])
    weights[np.abs(weights) < _NEGLIGIBLE] = 0
    used = np.flatnonzero(weights.any(axis=0))
    span = slice(used[0], used[-1] + 1)
    return np.ascontiguousarray(weights[:, span]), span


@functools.lru_cache(maxsize=8)
def _coefficients(size: int) -> np.ndarray:
    """The matrix from samples to spline coefficients, with mirrored ends (Unser, 1999)."""
    rows = 6 * np.eye(size)
    steps = np.arange(size)
    if size > _START_TERMS:
        start = np.where(steps < _START_TERMS, _POLE**steps, 0)
    else:
        period = 2 * size - 2
        reflected = np.where((steps > 0) & (steps < size - 1), _POLE ** (period - steps), 0)
        start = (_POLE**steps + reflected) / (1 - _POLE**period)
    rows[0] = 6 * start
    for row in range(1, size):
        rows[row] += _POLE * rows[row - 1]
    rows[-1] = _POLE / (_POLE**2 - 1) * (_POLE * rows[-2] + rows[-1])
    for row in range(size - 2, -1, -1):
        rows[row] = _POLE * (rows[row + 1] - rows[row])
    return rows
