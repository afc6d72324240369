"""Joining pieces into whole fibres, through crossings and over small gaps."""

from collections.abc import Iterator

import numpy as np
from numba import njit
from scipy.spatial import KDTree

from radmil.microscopy.fiber_pieces import Piece

_TRIM_AT_FORK = 4  # pixels: a centre line bends towards the fork that it meets
_HEADING_SPAN = 14
_LONGEST_LINK = 60.0  # two fibres that cross at a shallow angle run as one for this long
_LONGEST_DARK_GAP = 10
_WIDEST_TURN = 45.0  # degrees
_COST_OF_PIXEL = 0.25  # in degrees of turn
_COST_OF_DARK_PIXEL = 2.0


def join_pieces(pieces: list[Piece], scores: np.ndarray) -> list[np.ndarray]:
    """Paths of (x, y) points, made by linking the ends that best continue each other.

    Piece k has the ends 2k and 2k + 1.
    """
    if not pieces:
        return []
    trims = [_trims_of(piece) for piece in pieces]
    tips, headings = np.empty((2, 2 * len(pieces), 2))
    for k, (piece, (first, last)) in enumerate(zip(pieces, trims, strict=True)):
        core = piece.points[first : len(piece.points) - last]
        span = min(_HEADING_SPAN, len(core) - 1)
        tips[2 * k : 2 * k + 2] = core[0], core[-1]
        headings[2 * k : 2 * k + 2] = core[0] - core[span], core[-1] - core[-1 - span]
    spans = np.hypot(*headings.T)
    headings /= spans[:, None]
    pairs = KDTree(tips).query_pairs(_LONGEST_LINK, output_type="ndarray")
    partners = _match(pairs, tips, headings, spans, scores).tolist()
    paths = []
    for chain in _chains(partners):
        parts: list[np.ndarray] = []
        for end in chain:
            points = pieces[end // 2].points[:: -1 if end % 2 else 1]
            first = trims[end // 2][end % 2] if parts else 0
            last = trims[end // 2][1 - end % 2] if partners[end ^ 1] >= 0 else 0
            parts.append(points[first : len(points) - last])
        paths.append(np.concatenate(parts))
    return paths


def _trims_of(piece: Piece) -> tuple[int, int]:
    trim = min(_TRIM_AT_FORK, max(0, len(piece.points) - 6) // 3)
    return trim * piece.forks[0], trim * piece.forks[1]


def _chains(partners: list[int]) -> Iterator[list[int]]:
    """For each fibre, the ends at which it enters its pieces."""
    finished = set()
    for start, partner in enumerate(partners):
        if partner < 0 and start not in finished:
            chain = [start]
            while (following := partners[chain[-1] ^ 1]) >= 0:
                chain.append(following)
            finished.add(chain[-1] ^ 1)
            yield chain


@njit(cache=True)
def _match(
    pairs: np.ndarray, tips: np.ndarray, headings: np.ndarray, spans: np.ndarray, scores: np.ndarray
) -> np.ndarray:
    """Each end's partner or -1, taking the cheapest links first and closing no loop."""
    costs = np.empty(len(pairs))
    for k in range(len(pairs)):
        costs[k] = _link_cost(pairs[k, 0], pairs[k, 1], tips, headings, spans, scores)
    possible = np.flatnonzero(np.isfinite(costs))
    partners = np.full(len(tips), -1)
    far_end = np.arange(len(tips)) ^ 1
    for k in possible[np.argsort(costs[possible], kind="mergesort")]:
        a, b = pairs[k]
        if partners[a] < 0 and partners[b] < 0 and far_end[a] != b:
            partners[a], partners[b] = b, a
            beyond_a, beyond_b = far_end[a], far_end[b]
            far_end[beyond_a], far_end[beyond_b] = beyond_b, beyond_a
    return partners


@njit(cache=True)
def _link_cost(
    a: int, b: int, tips: np.ndarray, headings: np.ndarray, spans: np.ndarray, scores: np.ndarray
) -> float:
    ax, ay, bx, by = headings[a, 0], headings[a, 1], -headings[b, 0], -headings[b, 1]
    dx, dy = tips[b, 0] - tips[a, 0], tips[b, 1] - tips[a, 1]
    if ax * dx + ay * dy <= 0 or bx * dx + by * dy <= 0:
        return np.inf
    distance = np.hypot(dx, dy)
    # Over a short link, a pixel's rounding looks like a sharp turn, so tips are taken further back.
    cx, cy = dx + 2 * (ax + bx), dy + 2 * (ay + by)
    leaving, entering = _degrees_between(ax, ay, cx, cy), _degrees_between(bx, by, cx, cy)
    turn = leaving + entering
    if max(leaving, entering, _degrees_between(ax, ay, bx, by)) > _WIDEST_TURN:
        return np.inf
    steps, dark = int(distance) + 1, 0
    for step in range(1, steps):
        x, y = tips[a, 0] + dx * step / steps, tips[a, 1] + dy * step / steps
        dark += scores[round(y), round(x)] == 0
    # The longer the stretch with no fibre to be seen, the straighter the link must be.
    if dark > min(_LONGEST_DARK_GAP, spans[a] + spans[b]) or turn + 4 * dark > 75:
        return np.inf
    doubt = 60 / spans[a] + 60 / spans[b]  # a short piece's heading is uncertain
    return turn + doubt + _COST_OF_PIXEL * distance + _COST_OF_DARK_PIXEL * dark


@njit(cache=True)
def _degrees_between(ax: float, ay: float, bx: float, by: float) -> float:
    return np.degrees(np.arctan2(abs(ax * by - ay * bx), ax * bx + ay * by))
