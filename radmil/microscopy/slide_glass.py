"""Finding the tiles that are so plainly glass that they need not be decoded.

A low level of the pyramid is not enough to go by: shrinking and compression wipe out pale,
sparse tissue. So a tile is skipped only if its own compressed blocks are also as small as those
of glass, and only on slides where the most suspicious of those tiles prove to have no edges.
"""

from collections.abc import Callable

import numpy as np

from radmil.microscopy.slide import BlockSizes, Slide, UnreadableRegionError

_FEWEST_TILES = 64  # below this, decoding them all is as quick
_OVERVIEW_PX = 56  # the fewest pixels across a tile in the low level
_FLAT_RANGE = 12  # grey levels
_BYTES_ABOVE_GLASS = 1.05
_TISSUE_ABOVE_GLASS = 1.5
_SPOT_CHECKS = 16


def plain_glass(
    slide: Slide,
    corners: np.ndarray,
    edge_px: tuple[int, int],
    has_edges: Callable[[int, int], bool],
) -> np.ndarray:
    """For each tile's corner (x, y), whether the tile can be rejected unseen."""
    nothing = np.zeros(len(corners), bool)
    blocks = slide.block_sizes()
    level = slide.coarsest_level(min(edge_px) / _OVERVIEW_PX)
    if blocks is None or level == 0 or len(corners) < _FEWEST_TILES:
        return nothing
    places = corners.tolist()
    flat = np.array([_is_flat(slide, level, x, y, edge_px) for x, y in places])
    weight = np.array([_heaviest_block(blocks, x, y, edge_px) for x, y in places])
    scanned = flat & (weight > 0)
    if not scanned.any():
        return weight == 0
    glass_bytes = np.median(weight[scanned])
    # At a fixed compression ratio, a block's size says nothing of its content.
    if weight.max() < _TISSUE_ABOVE_GLASS * glass_bytes:
        return nothing
    skipped = flat & (weight <= _BYTES_ABOVE_GLASS * glass_bytes)
    suspects = np.flatnonzero(skipped)[np.argsort(weight[skipped], kind="stable")[-_SPOT_CHECKS:]]
    return nothing if any(has_edges(*places[suspect]) for suspect in suspects) else skipped


def _is_flat(slide: Slide, level: int, x: int, y: int, edge_px: tuple[int, int]) -> bool:
    try:
        green = slide.read(level, *slide.box_at(level, x, y, *edge_px))[..., 1].copy()
    except UnreadableRegionError:
        return False
    return green.max() - green.min() <= _FLAT_RANGE  # both stains absorb green most


def _heaviest_block(blocks: BlockSizes, x: int, y: int, edge_px: tuple[int, int]) -> int:
    rows = slice(y // blocks.height, -(-(y + edge_px[1]) // blocks.height))
    columns = slice(x // blocks.width, -(-(x + edge_px[0]) // blocks.width))
    return blocks.stored_bytes[rows, columns].max()
