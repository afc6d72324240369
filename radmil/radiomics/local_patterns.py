"""Local binary pattern images, in slices and on a sphere."""

import itertools
import warnings
from collections.abc import Iterator

import numpy as np

from radmil.core.errors import InputError
from radmil.radiomics.boxes import Box
from radmil.radiomics.grid import Crop
from radmil.radiomics.settings import ImageSettings

_SAMPLES_AT_ONCE = 2**20


def lbp_2d_images(
    crop: Crop, box: Box, settings: ImageSettings
) -> Iterator[tuple[str, np.ndarray]]:
    from skimage.feature import local_binary_pattern

    axis = 0 if crop.is_2d else settings.force_2d_axis
    patterns = np.zeros(crop.voxels.shape, dtype=float if crop.is_2d else crop.voxels.dtype)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point")
        for at in range(box[axis].start, box[axis].stop):
            patterns.swapaxes(0, axis)[at] = local_binary_pattern(
                crop.voxels.swapaxes(0, axis)[at],
                settings.lbp_2d_samples,
                settings.lbp_2d_radius,
                settings.lbp_2d_method,
            )
    yield "lbp-2D", patterns[box]


def lbp_3d_images(
    crop: Crop, box: Box, wanted: np.ndarray, settings: ImageSettings
) -> Iterator[tuple[str, np.ndarray]]:
    """Spherical-harmonic energies of the pattern, and the samples' kurtosis (Banerjee, 2012)."""
    from scipy import ndimage

    if crop.is_2d:
        raise InputError("LBP3D needs a 3-D image, and this one is 2-D. Use LBP2D.")
    directions = _icosphere(settings.lbp_3d_subdivision)
    projections = _harmonic_projections(directions, settings.lbp_3d_levels)
    spline = ndimage.spline_filter(crop.voxels, output=np.float64, mode="constant")
    centres = np.argwhere(wanted) + [side.start for side in box]
    values = []
    for part in np.array_split(centres, len(centres) * len(directions) // _SAMPLES_AT_ONCE + 1):
        points = part.T[:, :, None] + (directions * settings.lbp_3d_radius).T[:, None, :]
        samples = ndimage.map_coordinates(spline, points, output=crop.voxels.dtype, prefilter=False)
        pattern = (samples >= crop.voxels[tuple(part.T)][:, None]).astype(float)
        energies = [np.sqrt(((pattern @ form) * pattern).sum(axis=1)).real for form in projections]
        # Rounding lets equal patterns tie, which percentiles depend on.
        values.append([*np.round(energies, 10), _excess_kurtosis(samples)])
    names = [*(f"m{level + 1}" for level in range(settings.lbp_3d_levels)), "k"]
    for name, voxels in zip(names, np.concatenate(values, axis=1), strict=True):
        image = np.zeros(wanted.shape)
        image[wanted] = voxels
        yield f"lbp-3D-{name}", image


def _excess_kurtosis(samples: np.ndarray) -> np.ndarray:
    """Equal samples have no kurtosis; they get -3, the value of a zero fourth moment."""
    squares = (samples - samples.mean(axis=1, keepdims=True)) ** 2
    variance = squares.mean(axis=1)
    return (squares**2).mean(axis=1) / np.where(variance > 0, variance, 1) ** 2 - 3


def _harmonic_projections(directions: np.ndarray, levels: int) -> list[np.ndarray]:
    """For each degree, the quadratic form that gives the sum of squares of a pattern's part."""
    from scipy.special import sph_harm_y

    # PyRadiomics passes the two angles in each other's place, and its values depend on that.
    azimuth, polar = np.arccos(directions[:, 2]), np.arctan2(directions[:, 1], directions[:, 0])
    forms = []
    for degree in range(levels):
        orders = np.arange(-degree, degree + 1)
        harmonics = sph_harm_y(degree, orders, np.abs(polar)[:, None], azimuth[:, None])
        part = harmonics @ harmonics.T
        forms.append(part @ part)
    return forms


def _icosphere(subdivisions: int) -> np.ndarray:
    """Unit vectors to an icosahedron's corners, with each edge halved this many times."""
    from scipy.spatial import ConvexHull

    golden = (1 + 5**0.5) / 2
    corners = [(a, b * golden, 0) for a, b in itertools.product((-1, 1), repeat=2)]
    points = np.concatenate([np.roll(corners, turn, axis=1) for turn in range(3)])
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    for _ in range(subdivisions):
        faces = np.sort(ConvexHull(points).simplices, axis=1)
        edges = np.unique(faces[:, [[0, 1], [0, 2], [1, 2]]].reshape(-1, 2), axis=0)
        middles = points[edges].mean(axis=1)
        points = np.concatenate([points, middles / np.linalg.norm(middles, axis=1, keepdims=True)])
    return points
