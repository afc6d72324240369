"""Small pictures with outlines drawn on them."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from radmil.core.findings import PICTURE_PX

_COLOURS = ((255, 160, 0), (0, 190, 255))


def outlined(
    pixels: np.ndarray, masks: Sequence[np.ndarray] = (), aspect: float = 1.0
) -> np.ndarray:
    """A grey or uint8 RGB image, with its first mask outlined in orange and a second in blue.

    `aspect` is a pixel's height over its width.
    """
    extent = np.array([pixels.shape[1], pixels.shape[0] * aspect])
    width, height = np.maximum(np.rint(extent * PICTURE_PX / extent.max()), 1).astype(int).tolist()
    if pixels.ndim == 2:
        finite = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0)
        low, high = np.percentile(finite, [0.5, 99.8])
        pixels = (255 * np.clip((finite - low) / ((high - low) or 1), 0, 1)).astype(np.uint8)
    resized = Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR)
    picture = np.array(resized.convert("RGB"))
    for mask, colour in zip(masks, _COLOURS, strict=False):
        small = Image.fromarray((mask > 0).astype(np.uint8))
        inside = np.asarray(small.resize((width, height), Image.Resampling.NEAREST)) > 0
        wide = np.pad(inside, 1)
        core = wide[2:, 1:-1] & wide[:-2, 1:-1] & wide[1:-1, 2:] & wide[1:-1, :-2]
        picture[inside & ~core] = colour
    return picture
