"""The largest distances between a mesh's vertices, without comparing every pair."""

import numpy as np

from radmil.core.kernel import kernel


def diameters(vertices: np.ndarray, spacing: np.ndarray) -> list[float]:
    """The diameters in mm within planes of equal z, y and x, and overall.

    `vertices` is (3, n), in half voxels.
    """
    # A vertex with others on both sides of it, along a line, cannot end a diameter.
    outermost = np.array([_ends_of_lines(vertices, axis) for axis in range(3)])
    centre = (vertices.min(axis=1) + vertices.max(axis=1)) / 2
    lengths = []
    for axes in ([1, 2], [0, 2], [0, 1], [0, 1, 2]):
        kept = vertices.compress(outermost[axes].all(axis=0), axis=1)
        in_plane = np.isin(range(3), axes)
        points = (kept.T - centre) * (spacing * in_plane / 2)
        planes, radii = ~in_plane @ kept, np.sqrt((points**2).sum(axis=1))
        order = np.argsort(planes * (2 * radii.max() + 1) - radii)
        lengths.append(_longest_within_planes(points[order], radii[order], planes[order]))
    return lengths


def _ends_of_lines(vertices: np.ndarray, axis: int) -> np.ndarray:
    first, second = np.delete(vertices, axis, axis=0)
    lines, along = first * (second.max() + 1) + second, vertices[axis]
    lowest, highest = np.full(lines.max() + 1, along.max()), np.zeros(lines.max() + 1, along.dtype)
    np.minimum.at(lowest, lines, along)
    np.maximum.at(highest, lines, along)
    return (along == lowest[lines]) | (along == highest[lines])


@kernel
def _longest_within_planes(points: np.ndarray, radii: np.ndarray, planes: np.ndarray) -> float:
    """Each plane's points come farthest out first, and no pair is longer than its two radii."""
    longest = 0.0
    for one in range(len(points)):
        squared = longest * longest
        for other in range(one + 1, len(points)):
            if planes[other] != planes[one] or radii[one] + radii[other] < longest:
                break
            dz, dy = points[one, 0] - points[other, 0], points[one, 1] - points[other, 1]
            dx = points[one, 2] - points[other, 2]
            squared = max(squared, dz * dz + dy * dy + dx * dx)
        longest = np.sqrt(squared)
    return longest
