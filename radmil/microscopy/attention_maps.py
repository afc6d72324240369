"""A multiphoton field, put together from its tiles and tinted by their attention."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from PIL import Image

from radmil.core.bag import Bag
from radmil.core.errors import InputError
from radmil.microscopy.tile_overlays import tint_tiles

FULL_COLOUR = 4
"""A tile with this many times an even share is fully red, and one with as many less fully blue."""

_LONGEST_PX = 512
_WHITE_PERCENTILE = 99.8
_OPACITY = 0.4


def has_places(bag: Bag) -> bool:
    """Whether the bag holds grey tiles, or their vectors, as `PairedTiles` gives them."""
    return isinstance(bag.coords, pd.DataFrame) and "modality" in bag.info


def attention_map(bag: Bag, attention: np.ndarray, field: int) -> np.ndarray:
    """uint8 RGB. The field is brightened for display; a bag of vectors gets a black ground."""
    if not has_places(bag):
        raise InputError("An attention map needs the tiles' places, which PairedTiles gives.")
    coords = pd.DataFrame(bag.coords)
    own = np.flatnonzero(coords["slide"] == field)
    if not len(own):
        raise InputError(f"The patient has no field {field}. Fields count from 0.")
    cells = np.rint(coords[["x_um", "y_um"]].to_numpy()[own] / bag.info["tile_um"]).astype(int)
    grid = cells.max(axis=0) + 1
    edge = max(1, _LONGEST_PX // int(grid.max()))
    ground = np.zeros(grid[::-1] * edge, np.float32)
    if len(bag.shape) == 3:
        for (left, top), tile in zip(cells * edge, bag.take(own), strict=True):
            picture = Image.fromarray(tile.astype(np.float32))
            small = picture.resize((edge, edge), Image.Resampling.BILINEAR)
            ground[top : top + edge, left : left + edge] = small
    white = np.percentile(ground, _WHITE_PERCENTILE) or ground.max() or 1
    grey = np.clip(ground / white * 255, 0, 255).astype(np.uint8)
    times_even = np.clip(attention[own] * len(attention), 1 / FULL_COLOUR, FULL_COLOUR)
    colours = colormaps["bwr"](0.5 + 0.5 * np.log(times_even) / np.log(FULL_COLOUR), bytes=True)
    boxes = np.hstack([cells, cells + 1]) / np.tile(grid, 2)
    return tint_tiles(grey, boxes, colours[:, :3], _OPACITY)
