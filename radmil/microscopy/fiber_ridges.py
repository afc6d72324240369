"""Enhancing fibres: from a grey image to the ground that they cover and their centre lines."""

from itertools import product

import numpy as np
from skimage.morphology import skeletonize

from radmil.core.errors import needs_extra

with needs_extra("slides"):
    import cv2

BLOCK = 1024
"""Images are filtered in blocks of this edge, so that only the results grow with the area."""

SCORE_STEPS = 16
"""Scores are stored as 16-bit integers, in sixteenths."""

_MARGIN = 96  # covers the reach of every filter below
_SCALES = ((1.0, 1.0), (2.0, 0.5), (4.0, 0.2))  # σ in pixels, weight
_DIRECTIONS = 16
_SIGMA_ALONG = 3.0
_VALLEY_WEIGHT = 0.6
_NOISE_WINDOW = 129
_LOWEST_SCORE = 1.8
_SHARE_OF_NEIGHBOUR = 0.25  # less is the halo of a brighter fibre
_SHARE_OF_BRIGHTEST = 0.012  # the faintest ridge that counts: 3 levels of 255
_LARGEST_HOLE = 12


def find_ridges(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's ridge score (ridge height over local noise; 0 off fibres), and centre lines.

    Both have a blank border of one pixel, within the image's own shape.
    """
    scores = np.zeros(image.shape, np.uint16)
    lines = np.zeros(image.shape, bool)
    darkest, contrast = grey_range(image)
    faintest = _SHARE_OF_BRIGHTEST * contrast
    if faintest == 0:
        return scores, lines
    for top, left in product(*(range(0, side, BLOCK) for side in image.shape)):
        up, back = min(top, _MARGIN), min(left, _MARGIN)
        block = image[top - up : top + BLOCK + _MARGIN, left - back : left + BLOCK + _MARGIN]
        score = _score_block((block - darkest).astype(np.float32), faintest)
        inner = np.s_[up : up + BLOCK, back : back + BLOCK]
        scores[top : top + BLOCK, left : left + BLOCK] = score[inner]
        lines[top : top + BLOCK, left : left + BLOCK] = skeletonize(score > 0)[inner]
    for found in (scores, lines):
        found[[0, -1]] = found[:, [0, -1]] = 0
    return scores, lines


def grey_range(image: np.ndarray) -> tuple[float, float]:
    """The darkest level and the span above it, without the hottest pixels if there is any other."""
    stride = max(1, int(np.sqrt(image.size / 1e6)))
    darkest = float(image.min())
    bright = float(np.percentile(image[::stride, ::stride], 99.9))
    return darkest, bright - darkest or float(image.max()) - darkest


def _score_block(block: np.ndarray, faintest: float) -> np.ndarray:
    across, along = _curvatures(block)
    # A fibre hardly curves along its length, so what curves there is noise, of whatever grain.
    window = (_NOISE_WINDOW, _NOISE_WINDOW)
    noise = np.maximum(cv2.blur(along, window), faintest / _LOWEST_SCORE)
    strongest = cv2.dilate(across, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7)))
    on_fiber = (across > _LOWEST_SCORE * noise) & (across > _SHARE_OF_NEIGHBOUR * strongest)
    # A pinhole would become a loop in the centre line.
    _, holes, stats, _ = cv2.connectedComponentsWithStats(
        (~on_fiber).view(np.uint8), connectivity=4
    )
    on_fiber |= (stats[:, cv2.CC_STAT_AREA] <= _LARGEST_HOLE)[np.asarray(holes)]
    return np.clip(across / noise * SCORE_STEPS + 0.5, 1, 65535).astype(np.uint16) * on_fiber


def _curvatures(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the Hessian: how sharply brightness falls across a ridge, and its least curvature.

    Scales are summed before the eigenvalues are taken. Unlike their maximum, the sum keeps the
    valley between two close fibres.
    """
    smooth = np.zeros_like(block)
    for sigma, weight in _SCALES:
        smooth += weight * sigma**2 * cv2.GaussianBlur(block, (0, 0), sigma)
    xx, yy, xy = (
        cv2.Sobel(smooth, cv2.CV_32F, dx, dy, scale=0.25) for dx, dy in ((2, 0), (0, 2), (1, 1))
    )
    mean = (xx + yy) / 2
    radius = cv2.magnitude((xx - yy) / 2, xy)
    # Averaging along a fibre carries it past its tip, where the curvature on the spot ends it.
    across = np.minimum(_along_best_direction(xx, yy, xy), 2 * (radius - mean))
    return across, np.abs(radius - np.abs(mean))


def _along_best_direction(xx: np.ndarray, yy: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """The curvature across a direction, averaged along it, for the direction that gives most."""
    ridge, valley = np.zeros_like(xx), np.zeros_like(xx)
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        cos, sin = float(np.cos(angle)), float(np.sin(angle))
        across = 2 * sin * cos * xy - sin**2 * xx - cos**2 * yy
        across = cv2.filter2D(across, -1, _stroke(cos, sin))
        np.maximum(ridge, across, out=ridge)
        np.minimum(valley, across, out=valley)
    # Seen from the side, the valley between two fibres can pass for a ridge that joins them.
    return ridge + _VALLEY_WEIGHT * valley


def _stroke(cos: float, sin: float) -> np.ndarray:
    reach = int(2.5 * _SIGMA_ALONG)
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    along, across = (x * cos + y * sin) / _SIGMA_ALONG, (y * cos - x * sin) / 0.6
    stroke = np.exp(-(along**2 + across**2) / 2)
    return (stroke / stroke.sum()).astype(np.float32)
