"""A small picture of a whole slide."""

import os
from contextlib import suppress

import numpy as np
from PIL import Image

from radmil.microscopy.slide import GLASS, UnreadableRegionError
from radmil.microscopy.slide_formats import open_slide

_PIECE_PX = 1024


def slide_overview(path: str | os.PathLike[str], longest_px: int = 1024) -> np.ndarray:
    """The whole slide as uint8 RGB. It is read in pieces, as there may be no small level."""
    with open_slide(path) as slide:
        level = slide.coarsest_level(max(slide.levels[0]) / longest_px)
        width, height = slide.levels[level]
        scale = min(longest_px / max(width, height), 1)
        size = (max(round(width * scale), 1), max(round(height * scale), 1))
        overview = Image.new("RGB", size, (GLASS,) * 3)
        for y in range(0, height, _PIECE_PX):
            for x in range(0, width, _PIECE_PX):
                right, bottom = min(x + _PIECE_PX, width), min(y + _PIECE_PX, height)
                left, top, end_x, end_y = (round(side * scale) for side in (x, y, right, bottom))
                if end_x > left and end_y > top:
                    with suppress(UnreadableRegionError):
                        piece = Image.fromarray(slide.read(level, x, y, right - x, bottom - y))
                        small = piece.resize((end_x - left, end_y - top), Image.Resampling.BOX)
                        overview.paste(small, (left, top))
    return np.asarray(overview)
