"""Cutting a network of centre lines into pieces that neither branch nor turn a corner."""

from dataclasses import dataclass

import numpy as np
from numba import njit

_LONGEST_SPUR = 5
_SHORTEST_PIECE = 4
_TIP_SHARE = 0.6
_CORNER_ARM = 8
_CORNER_COSINE = np.cos(np.radians(75))


@dataclass(frozen=True)
class Piece:
    """`points` are (x, y) pixels in order; `forks` tells whether each end meets other lines."""

    points: np.ndarray
    forks: tuple[bool, bool]


def cut_pieces(lines: np.ndarray, scores: np.ndarray) -> list[Piece]:
    """The pieces of the centre lines, from which spurs are erased in place."""
    for piece in _branches(lines):
        if sum(piece.forks) == 1 and len(piece.points) <= _LONGEST_SPUR:
            lines[piece.points[:, 1], piece.points[:, 0]] = False
    return [
        part
        for piece in _branches(lines)
        if len(piece.points) >= _SHORTEST_PIECE
        for part in _cut_at_corners(_without_faint_tips(piece, scores))
        if len(part.points) >= _SHORTEST_PIECE
    ]


def _without_faint_tips(piece: Piece, scores: np.ndarray) -> Piece:
    """Past a fibre's tip, its centre line strays on through blur and noise."""
    along = scores[piece.points[:, 1], piece.points[:, 0]]
    clear = np.flatnonzero(along >= _TIP_SHARE * along.sum() / len(along))
    start = 0 if piece.forks[0] else clear[0]
    stop = len(along) if piece.forks[1] else clear[-1] + 1
    return Piece(piece.points[start:stop], piece.forks)


def _branches(lines: np.ndarray) -> list[Piece]:
    pixels, bounds, forks = _walk(lines.ravel(), lines.shape[1])
    points = np.stack(np.divmod(pixels, lines.shape[1])[::-1], axis=1)
    return [
        Piece(points[start:stop], (first, last))
        for (start, stop), (first, last) in zip(bounds.tolist(), forks.tolist(), strict=True)
    ]


def _cut_at_corners(piece: Piece) -> list[Piece]:
    """Two fibres that meet tip to tip leave a corner and no fork."""
    points, arm = piece.points, _CORNER_ARM
    if len(points) <= 2 * arm:
        return [piece]
    chords = points[arm:] - points[:-arm]
    chords = chords / np.hypot(*chords.T)[:, None]
    cosines = (chords[arm:] * chords[:-arm]).sum(axis=1)
    sharp = np.flatnonzero(cosines < _CORNER_COSINE)
    if not len(sharp):
        return [piece]
    corners = np.split(sharp, np.flatnonzero(np.diff(sharp) > arm) + 1)
    parts = np.split(points, [arm + run[cosines[run].argmin()] for run in corners])
    forks = [piece.forks[0], *[True] * len(corners), piece.forks[1]]
    return [Piece(part, (forks[k], forks[k + 1])) for k, part in enumerate(parts)]


@njit(cache=True)
def _neighbours(lines: np.ndarray, pixel: int, width: int, found: np.ndarray) -> int:
    """A diagonal neighbour counts only if no side neighbour leads to it, so stairs do not fork."""
    count = 0
    for step in (-width, -1, 1, width):
        if lines[pixel + step]:
            found[count] = pixel + step
            count += 1
    for down in (-width, width):
        for right in (-1, 1):
            if lines[pixel + down + right] and not (lines[pixel + down] or lines[pixel + right]):
                found[count] = pixel + down + right
                count += 1
    return count


@njit(cache=True)
def _walk(lines: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels between forks in walking order, each branch's bounds, and its forked ends."""
    on_lines: np.ndarray = np.flatnonzero(lines)
    found = np.empty(8, np.int64)
    free, fork, walked = 1, 2, 3
    state = np.zeros(len(lines), np.uint8)
    for pixel in on_lines:
        state[pixel] = fork if _neighbours(lines, pixel, width, found) > 2 else free
    pixels = np.empty(len(on_lines), np.int64)
    bounds = np.empty((len(on_lines), 2), np.int64)
    forks = np.zeros((len(on_lines), 2), np.bool_)
    n_pixels = n_branches = 0
    for ways_on in (1, 2):  # start at ends first; what is left are closed loops
        for pixel in on_lines:
            if state[pixel] != free:
                continue
            ways = met = 0
            for k in range(_neighbours(lines, pixel, width, found)):
                ways += state[found[k]] == free
                met += state[found[k]] == fork
            if ways > ways_on:
                continue
            start, first_met = n_pixels, met
            while pixel >= 0:
                state[pixel] = walked
                pixels[n_pixels] = pixel
                n_pixels += 1
                count = _neighbours(lines, pixel, width, found)
                pixel, met = -1, 0
                for k in range(count):
                    met += state[found[k]] == fork
                    if state[found[k]] == free:
                        pixel = found[k]
            bounds[n_branches] = start, n_pixels
            forks[n_branches] = first_met > 0, met > (n_pixels - start == 1)
            n_branches += 1
    return pixels[:n_pixels], bounds[:n_branches], forks[:n_branches]
