"""Shape features of a mask, in the order of `feature_names`."""

import functools
import itertools
import math

import numpy as np

from radmil.radiomics.diameter import diameters
from radmil.radiomics.marching_cubes import CORNERS, triangles


def shape_3d_features(mask: np.ndarray, spacing: np.ndarray) -> list[float]:
    cells, patterns = _surface_cells(mask)
    normals, volumes, owners = _triangle_measures()
    count = np.bincount(patterns, minlength=256)[owners]
    voxel = float(spacing.prod())
    area = float(count @ np.linalg.norm(normals * (voxel / spacing), axis=1)) / 2
    # A triangle's cone to the origin is its cone to its cell's corner, plus a term in the cell's
    # position; so each kind of cell needs only its count and the sum of its positions.
    positions = np.column_stack([np.bincount(patterns, along, 256) for along in cells])[owners]
    volume = float(count @ volumes + (positions * normals).sum()) * voxel / 6
    by_slice, by_column, by_row, overall = diameters(_vertices(cells, patterns), spacing)
    least, minor, major = _axis_lengths(mask, spacing)
    sphericity = (36 * math.pi * volume**2) ** (1 / 3) / area
    return [
        *(minor / major, least / major, least, major, by_column, by_row, by_slice, overall),
        *(volume, minor, sphericity, area, area / volume, np.count_nonzero(mask) * voxel),
        *(volume / math.sqrt(math.pi * area**3), sphericity**3, 1 / sphericity),
    ]


def shape_2d_features(mask: np.ndarray, spacing: np.ndarray) -> list[float]:
    """`mask` is one slice, (1, y, x). Pixels that meet at a corner get separate outlines."""
    cells, patterns = _surface_cells(mask)
    height, width = spacing[1:].tolist()
    corner = math.hypot(height, width) / 2
    perimeter = surface = 0.0
    # The cubes that have the slice as their first face are its marching squares.
    for pattern, count in enumerate(np.bincount(patterns[cells[0] == 1], minlength=16).tolist()):
        inside = [at for bit, at in enumerate(CORNERS[:4]) if pattern >> bit & 1]
        if len(inside) == 2 and inside[0][1] == inside[1][1]:
            length, share = width, 1 / 2
        elif len(inside) == 2 and inside[0][2] == inside[1][2]:
            length, share = height, 1 / 2
        else:
            cuts, share = [(0, 0), (1, 1 / 8), (2, 1 / 4), (1, 7 / 8), (0, 1)][len(inside)]
            length = cuts * corner
        perimeter, surface = perimeter + count * length, surface + count * share * height * width
    vertices = _vertices(cells, patterns)
    diameter = diameters(vertices[:, vertices[0] == 2], spacing)[0]
    _, minor, major = _axis_lengths(mask, spacing)
    sphericity = 2 * math.sqrt(math.pi * surface) / perimeter
    return [
        *(minor / major, major, diameter, surface, minor, perimeter, perimeter / surface),
        *(np.count_nonzero(mask) * height * width, sphericity, 1 / sphericity),
    ]


def _surface_cells(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cubes of 8 voxels that the surface crosses, and which corners are inside, as bits."""
    bits = np.pad(mask, 1).view(np.uint8)
    bits = bits[:, :, :-1] + bits[:, :, 1:] * np.uint8(2)
    bits = bits[:, :-1] + bits[:, 1:] * np.uint8(4)
    bits = bits[:-1] + bits[1:] * np.uint8(16)
    crossed = np.flatnonzero((bits != 0) & (bits != 255))
    return np.array(np.unravel_index(crossed, bits.shape)), bits.ravel()[crossed]


def _vertices(cells: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """The mesh's vertices in half voxels: the middles of the cut edges at each cube's corner 0."""
    return np.concatenate(
        [
            2 * cells.compress((patterns ^ patterns >> bit) & 1 > 0, axis=1)
            + np.array(CORNERS[bit])[:, None]
            for bit in (1, 2, 4)
        ],
        axis=1,
    )


@functools.cache
def _triangle_measures() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every triangle of every pattern: twice its area vector, six times its cone's volume,
    and the pattern.
    """
    owners, corners = zip(
        *((pattern, triangle) for pattern in range(256) for triangle in triangles(pattern)),
        strict=True,
    )
    a, b, c = np.array(corners).transpose(1, 0, 2)
    return np.cross(b - a, c - a), (np.cross(a, b) * c).sum(axis=1), np.array(owners)


def _axis_lengths(mask: np.ndarray, spacing: np.ndarray) -> list[float]:
    """Four standard deviations along each principal axis, shortest first."""
    covariance = np.empty((3, 3))
    for pair in itertools.combinations(range(3), 2):
        shadow = mask.sum(axis=3 - sum(pair), dtype=np.uint32).astype(float)
        shadow /= shadow.sum()
        centred = []
        for axis, profile in zip(pair, (shadow.sum(axis=1), shadow.sum(axis=0)), strict=True):
            along = np.arange(len(profile)) * spacing[axis]
            centred.append(along - profile @ along)
            covariance[axis, axis] = profile @ centred[-1] ** 2
        covariance[pair] = covariance[pair[::-1]] = centred[0] @ shadow @ centred[1]
    return (4 * np.sqrt(np.linalg.eigvalsh(covariance).clip(0))).tolist()
