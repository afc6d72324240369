"""A picture of traced fibres over their image."""

import colorsys
from collections.abc import Sequence

import numpy as np

from radmil.core.errors import needs_extra
from radmil.microscopy.fiber_ridges import grey_range

with needs_extra("slides"):
    import cv2

_SMALLEST_EDGE = 1024
_FRACTION_BITS = 4
_GOLDEN_TURN = 0.618  # steps round the colour wheel that never repeat a hue


def draw_overlay(image: np.ndarray, paths: Sequence[np.ndarray]) -> np.ndarray:
    """An 8-bit RGB picture with each fibre in a colour of its own. Small images are enlarged."""
    darkest, contrast = grey_range(image)
    gain = 255 / (contrast or 1)
    grey = cv2.convertScaleAbs(image, alpha=gain, beta=-gain * darkest)
    # Faint fibres must show, and bright ones must not outshine the lines.
    grey = cv2.LUT(grey, (200 * np.linspace(0, 1, 256) ** 0.6).astype(np.uint8))
    zoom = max(1, _SMALLEST_EDGE // max(image.shape))
    picture = cv2.cvtColor(cv2.resize(grey, None, fx=zoom, fy=zoom), cv2.COLOR_GRAY2RGB)
    for k, path in enumerate(paths):
        colour = [255 * part for part in colorsys.hsv_to_rgb(k * _GOLDEN_TURN % 1, 0.9, 1)]
        points = (((path + 0.5) * zoom - 0.5) * 2**_FRACTION_BITS).round().astype(np.int32)
        cv2.polylines(picture, [points], False, colour, min(zoom, 2), cv2.LINE_8, _FRACTION_BITS)
    return picture
