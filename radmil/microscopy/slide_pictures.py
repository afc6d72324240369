"""Small pictures of a slide: which tiles were kept, and a value for each."""

import os
from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw

from radmil.microscopy.slide import GLASS, UnreadableRegionError
from radmil.microscopy.slide_formats import open_slide

_PIECE_PX = 1024
_OUTLINE_COLOUR = (0, 114, 178)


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


def outline_tiles(overview: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Outline the boxes, and fade the rest. A box is (left, top, right, bottom), from 0 to 1."""
    picture = Image.fromarray(GLASS - (GLASS - overview) // 2)
    sharp, pen = Image.fromarray(overview), ImageDraw.Draw(picture)
    for box in _in_pixels(boxes, overview):
        picture.paste(sharp.crop(box), box)
    for box in _in_pixels(boxes, overview):
        pen.rectangle(box, outline=_OUTLINE_COLOUR)
    return np.asarray(picture)


def tint_tiles(
    overview: np.ndarray, boxes: np.ndarray, colours: np.ndarray, opacity: float = 0.65
) -> np.ndarray:
    """Blend an RGB colour (0 to 255) over each box. The slide turns grey, to keep hues apart."""
    picture = np.array(Image.fromarray(overview).convert("L").convert("RGB"))
    for (left, top, right, bottom), colour in zip(
        _in_pixels(boxes, overview), colours, strict=True
    ):
        part = picture[top:bottom, left:right]
        part[:] = (1 - opacity) * part + opacity * colour
    return picture


def _in_pixels(boxes: np.ndarray, overview: np.ndarray) -> list[tuple[int, int, int, int]]:
    pixels = np.rint(boxes * np.tile(overview.shape[1::-1], 2)).astype(int)
    pixels[:, 2:] = np.maximum(pixels[:, 2:], pixels[:, :2] + 1)
    return [tuple(box) for box in pixels.tolist()]
