"""Drawing on a slide's overview: which tiles were kept, and a colour for each."""

import numpy as np
from PIL import Image, ImageDraw

from radmil.microscopy.slide import GLASS

_OUTLINE_COLOUR = (0, 114, 178)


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
    overview: np.ndarray, boxes: np.ndarray, colours: np.ndarray, opacity: float = 0.5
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
