"""Tracing single collagen fibres in an SHG image, and measuring them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numba import njit
from scipy.ndimage import gaussian_filter1d

from radmil.core.errors import InputError
from radmil.microscopy.fiber_links import join_pieces
from radmil.microscopy.fiber_pieces import cut_pieces
from radmil.microscopy.fiber_ridges import SCORE_STEPS, find_ridges

MIN_LENGTH = 30
"""CT-FIRE's shortest fibre, in pixels."""

_PIECE_EVIDENCE = 8.0  # median ridge score × √length
_FIBER_SCORE = 3.6  # pure pixel noise hardly ever reaches this along 30 pixels
_LEAST_SYMMETRY = 0.45
_SMOOTHING = 2.0  # σ in pixels: enough to take out the pixel grid's stairs
_PROFILE_REACH = 14  # pixels to each side
_PROFILE_RUN = 8  # pixels along the fibre that are averaged into one profile


@dataclass(frozen=True)
class Fibers:
    """The fibres of one image, longest first, in pixels.

    `paths` holds each one's (x, y) points, about a pixel apart. `table` has a row for each:
    `length` along the path, `width` at half height, `angle` of the chord (0 to 180 degrees,
    anticlockwise from horizontal as displayed), `straightness` (chord over length), and the
    midpoint `x`, `y`.
    """

    paths: list[np.ndarray]
    table: pd.DataFrame


def trace_fibers(image: np.ndarray, min_length: float = MIN_LENGTH) -> Fibers:
    """Find the bright fibres, at least `min_length` pixels long, of a 2-D image of any scale."""
    if image.ndim != 2 or not image.size:
        raise InputError(f"Fibres are traced in one 2-D image, not in shape {image.shape}.")
    scores, lines = find_ridges(image)
    pieces = [
        piece
        for piece in cut_pieces(lines, scores)
        if _score_along(piece.points, scores) * np.sqrt(len(piece.points)) >= _PIECE_EVIDENCE
    ]
    darkest = image.min()
    candidates = [
        _smoothed(path)
        for path in join_pieces(pieces, scores)
        if _steps_of(path).sum() >= min_length
        and _score_along(path, scores) >= _FIBER_SCORE
        and _median_along(path, image) > darkest  # or it is a row of stray photons
    ]
    lengths = np.array([_steps_of(path).sum() for path in candidates])
    taken = np.zeros(image.shape, bool)
    paths, rows = [], []
    for k in np.argsort(-lengths, kind="stable"):
        path, length = candidates[k], lengths[k]
        if length < min_length:
            break
        width, symmetry = _cross_section(path, image)
        if symmetry < _LEAST_SYMMETRY or not _claim(path, taken):
            continue
        right, down = path[-1] - path[0]
        angle = np.degrees(np.arctan2(-down, right)) % 180 % 180  # -1e-20 % 180 is 180
        straightness = min(1.0, np.hypot(right, down) / length)
        paths.append(path)
        rows.append((length, width, angle, straightness, *path[len(path) // 2]))
    columns = ["length", "width", "angle", "straightness", "x", "y"]
    return Fibers(paths, pd.DataFrame(rows, columns=columns, dtype=float))


def axial_statistics(degrees: np.ndarray | pd.Series) -> tuple[float, float, float]:
    """Mean angle (0 to 180), its circular SD in degrees, and alignment (0 to 1).

    Angles repeat every 180 degrees, so they are doubled before averaging. Alignment is the length
    R of the mean vector, and the SD is √(−2 ln R) / 2. All are NaN for no angles.
    """
    if not len(degrees):
        return np.nan, np.nan, np.nan
    vector = np.exp(2j * np.radians(np.asarray(degrees))).mean()
    alignment = float(np.clip(abs(vector), np.finfo(float).eps, 1))
    sd = np.degrees(np.sqrt(2 * np.log(1 / alignment))) / 2
    return float(np.angle(vector, deg=True) / 2 % 180 % 180), float(sd), alignment


def _score_along(points: np.ndarray, scores: np.ndarray) -> float:
    return _median_along(points, scores) / SCORE_STEPS


def _median_along(points: np.ndarray, image: np.ndarray) -> float:
    return np.sort(image[points[:, 1], points[:, 0]])[len(points) // 2]


def _steps_of(path: np.ndarray) -> np.ndarray:
    return np.hypot(*(path[1:] - path[:-1]).T)


def _smoothed(path: np.ndarray) -> np.ndarray:
    along = np.concatenate([[0], np.cumsum(_steps_of(path))])
    stations = np.linspace(0, along[-1], int(along[-1]) + 2)
    even = np.stack([np.interp(stations, along, axis) for axis in path.T], axis=1)
    # An odd reflection keeps the tips where they are.
    reach = int(4 * _SMOOTHING)
    padded = np.pad(even, ((reach, reach), (0, 0)), "reflect", reflect_type="odd")
    return gaussian_filter1d(padded, _SMOOTHING, axis=0)[reach:-reach]


@njit(cache=True)
def _claim(path: np.ndarray, taken: np.ndarray) -> bool:
    """Mark the path's ground, unless longer fibres hold most of it.

    That rejects the stretch which two fibres share where they cross at a shallow angle.
    """
    shared = 0
    for x, y in path:
        shared += taken[round(y), round(x)]
    if shared > 0.7 * len(path):
        return False
    for x, y in path:
        taken[max(round(y) - 2, 0) : round(y) + 3, max(round(x) - 2, 0) : round(x) + 3] = True
    return True


@njit(cache=True)
def _cross_section(path: np.ndarray, image: np.ndarray) -> tuple[float, float]:
    """Width, and symmetry: 1 if both flanks fall alike, 0 at the mere edge of a bright area.

    The width is the median along the fibre, so crossings do not inflate it.
    """
    run = min(_PROFILE_RUN, len(path) - 1)
    widths = np.empty((len(path) - 1) // run)
    profile = np.empty(4 * _PROFILE_REACH + 1)  # half a pixel apart
    overall = np.zeros_like(profile)
    middle = len(profile) // 2
    for k in range(len(widths)):
        points = path[k * run : (k + 1) * run + 1]
        dx, dy = points[-1, 0] - points[0, 0], points[-1, 1] - points[0, 1]
        step = 0.5 / max(np.hypot(dx, dy), 1e-9)
        profile[:] = 0
        for x, y in points:
            for j in range(len(profile)):
                offset = (j - middle) * step
                profile[j] += _sample(image, x - offset * dy, y + offset * dx)
        widths[k] = _measure_profile(profile)[0]
        overall += profile
    return np.median(widths), _measure_profile(overall)[1]


@njit(cache=True)
def _measure_profile(profile: np.ndarray) -> tuple[float, float]:
    middle = len(profile) // 2
    peak = middle - 2 + np.argmax(profile[middle - 2 : middle + 3])
    top = profile[peak - 1 : peak + 2].mean()
    reach, fall = _half_height(profile[peak:], top)
    other_reach, other_fall = _half_height(profile[peak::-1], top)
    lesser, greater = min(fall, other_fall), max(fall, other_fall)
    return (reach + other_reach) / 2, lesser / greater if lesser > 0 else 0.0


@njit(cache=True)
def _half_height(flank: np.ndarray, top: float) -> tuple[float, float]:
    """The samples it takes to fall halfway from `top` to the background, and the whole fall."""
    fall = top - np.sort(flank)[len(flank) // 6]
    half = top - fall / 2
    for j in range(1, len(flank)):
        if flank[j] < half <= flank[j - 1]:
            return j - (half - flank[j]) / (flank[j - 1] - flank[j]), fall
    return 0.0, fall


@njit(cache=True)
def _sample(image: np.ndarray, x: float, y: float) -> float:
    height, width = image.shape
    x, y = min(max(x, 0.0), width - 1.001), min(max(y, 0.0), height - 1.001)
    left, top = int(x), int(y)
    right, down = x - left, y - top
    upper = (1 - right) * image[top, left] + right * image[top, left + 1]
    lower = (1 - right) * image[top + 1, left] + right * image[top + 1, left + 1]
    return (1 - down) * upper + down * lower
