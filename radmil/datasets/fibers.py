"""Synthetic fields of drawn fibres, whose true measures are known."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from radmil.core.errors import InputError


def draw_fibers(
    n_fibers: int = 30,
    size: int = 512,
    *,
    angle: float = 60,
    spread: float = 30,
    length: tuple[float, float] = (50, 180),
    width: tuple[float, float] = (3, 6),
    bend: float = 40,
    noise: float = 15,
    random_state: int | np.random.Generator | None = 0,
) -> tuple[np.ndarray, pd.DataFrame]:
    """An 8-bit synthetic field of curved fibres that cross, and a table of the truth.

    Parameters
    ----------
    n_fibers : int
    size : int
        The field's edge, in pixels. Every fibre lies wholly inside.
    angle, spread : float
        Mean and SD of the fibres' directions, in degrees anticlockwise from horizontal.
    length, width : (float, float)
        Ranges, in pixels.
    bend : float
        The most that a fibre turns along its length, in degrees.
    noise : float
        SD of the noise on the background, in grey levels; fibres are 90 to 200 levels bright.

    Returns
    -------
    image : array of shape (size, size)
    truth : DataFrame
        A row a fibre: `length` and `width` in pixels, `angle` and `straightness`.
    """
    margin = width[1] + 1
    if length[1] + 2 * margin >= size:
        raise InputError(f"Fibres of {length[1]} px do not fit in {size} px. Lower length=.")
    rng = np.random.default_rng(random_state)
    paths, rows = [], []
    for _ in range(n_fibers):
        steps = round(rng.uniform(*length))
        along = np.linspace(-0.5, 0.5, steps)
        wave = np.sin(2 * np.pi * (along * steps / 80 + rng.random()))
        turn = bend * (rng.uniform(-0.6, 0.6) * along + rng.uniform(0, 0.2) * wave)
        heading = np.radians(rng.normal(angle, spread) + turn)
        path = np.cumsum(np.c_[np.r_[0, np.cos(heading)], np.r_[0, -np.sin(heading)]], axis=0)
        path += rng.uniform(margin - path.min(axis=0), size - margin - path.max(axis=0))
        right, down = path[-1] - path[0]
        direction = np.degrees(np.arctan2(-down, right)) % 180
        paths.append(path)
        rows.append((steps, rng.uniform(*width), direction, np.hypot(right, down) / steps))
    truth = pd.DataFrame(rows, columns=["length", "width", "angle", "straightness"], dtype=float)
    image = paint_fibers(paths, truth["width"].tolist(), rng.uniform(90, 200, n_fibers), size)
    # As with photons, bright pixels are the noisier.
    image += 20 + rng.normal(size=image.shape) * noise * np.sqrt(1 + image / 100)
    return np.clip(image.round(), 0, 255).astype(np.uint8), truth


def paint_fibers(
    paths: Sequence[np.ndarray],
    widths: Sequence[float],
    levels: Sequence[float] | np.ndarray,
    size: int,
) -> np.ndarray:
    """Slightly blurred strokes along paths of (x, y) points about a pixel apart."""
    image = np.zeros((size, size))
    for path, width, level in zip(paths, widths, levels, strict=True):
        left, top = np.maximum(path.min(axis=0) - width - 1, 0).astype(int)
        right, bottom = np.minimum(path.max(axis=0) + width + 2, size).astype(int)
        pixels = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=-1)
        distance, _ = KDTree(path).query(pixels, distance_upper_bound=width + 1)
        box = image[top:bottom, left:right]
        np.maximum(box, level * np.clip(width / 2 + 0.5 - distance, 0, 1), out=box)
    return gaussian_filter(image, 0.6)
