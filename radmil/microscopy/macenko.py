"""Stain normalisation by the method of Macenko et al. (2009).

Optical density is −ln(I / 255). A pixel's densities are a mix of two stains, whose amounts are
rescaled and then drawn with the target's stains.
"""

import numpy as np
from numba import njit

from radmil.core.errors import InputError

TARGET_STAINS = np.array([[0.505874, 0.768776, 0.391247], [0.084737, 0.837478, 0.539861]])
TARGET_CONCENTRATIONS = np.array([2.999101, 1.377770])

_DENSITY = -np.log(np.maximum(np.arange(256), 1) / 255)  # black would be infinitely dense
_STAINED_DENSITY = 0.15
_FEWEST_STAINED_PIXELS = 100
_SMALLEST_STAIN_ANGLE = 1e-3  # radians
_TRACE_CONCENTRATION = 1e-3
_MOST_EXPONENT = 200.0  # so that the product of three factors stays finite


def fit_stains(pixels: np.ndarray) -> np.ndarray:
    """The unit density vectors of haematoxylin and eosin, as (2, 3), from (…, 3) uint8 pixels."""
    pixels = pixels.reshape(-1, 3)
    darkest = np.minimum(np.minimum(pixels[:, 0], pixels[:, 1]), pixels[:, 2])
    density = _DENSITY.take(pixels.compress(_DENSITY[darkest] > _STAINED_DENSITY, axis=0))
    if len(density) >= _FEWEST_STAINED_PIXELS:
        channels = np.ascontiguousarray(density.T)
        plane = np.linalg.eigh(np.cov(channels))[1][:, 1:]
        along, across = plane.T @ channels
        # Measured from the mean direction, angles cannot wrap round, whatever the axes' signs.
        middle = np.arctan2(across.mean(), along.mean())
        angles = (np.arctan2(across, along) - middle + np.pi) % (2 * np.pi)
        ends = np.percentile(angles, (1, 99)) + middle - np.pi
        if ends[1] - ends[0] > _SMALLEST_STAIN_ANGLE:
            stains = np.column_stack([np.cos(ends), np.sin(ends)]) @ plane.T
            return stains[np.argsort(-stains[:, 0])]  # haematoxylin absorbs more red
    raise InputError("The tissue does not show two stains. Use stain=None unless it is H&E.")


def normalise_stains(tile: np.ndarray, stains: np.ndarray) -> np.ndarray:
    """An (H, W, 3) uint8 tile of a slide with these `stains`, in the target's colours."""
    pixels = np.ascontiguousarray(tile).reshape(-1, 3)
    unmix = np.linalg.pinv(stains)
    amounts = _concentrations(pixels, (unmix.T[..., None] * _DENSITY).astype(np.float32))
    strongest = np.array([_percentile_99(amount) for amount in amounts])
    scale = np.divide(
        TARGET_CONCENTRATIONS, strongest, out=np.ones(2), where=strongest > _TRACE_CONCENTRATION
    )
    # The map is linear in density, so each new colour is a product of one factor an old colour.
    exponents = ((unmix * scale) @ TARGET_STAINS).T[..., None] * -_DENSITY
    factors = np.exp(exponents.clip(-_MOST_EXPONENT, _MOST_EXPONENT))
    return _recolour(pixels, factors).reshape(tile.shape)


def _percentile_99(values: np.ndarray) -> float:
    """As np.percentile, but in place and with one partition, which NumPy vectorises."""
    rank, share = divmod(0.99 * (len(values) - 1), 1)
    values.partition(int(rank))
    low, above = values[int(rank)], values[int(rank) + 1 :]
    return low + share * (above.min() - low) if len(above) else low


@njit(cache=True, nogil=True)
def _concentrations(pixels: np.ndarray, tables: np.ndarray) -> np.ndarray:
    amounts = np.empty((2, len(pixels)), np.float32)
    for pixel in range(len(pixels)):
        red, green, blue = pixels[pixel, 0], pixels[pixel, 1], pixels[pixel, 2]
        for stain in range(2):
            amounts[stain, pixel] = (
                tables[stain, 0, red] + tables[stain, 1, green] + tables[stain, 2, blue]
            )
    return amounts


@njit(cache=True, nogil=True)
def _recolour(pixels: np.ndarray, factors: np.ndarray) -> np.ndarray:
    recoloured = np.empty_like(pixels)
    for pixel in range(len(pixels)):
        red, green, blue = pixels[pixel, 0], pixels[pixel, 1], pixels[pixel, 2]
        for colour in range(3):
            light = factors[colour, 0, red] * factors[colour, 1, green] * factors[colour, 2, blue]
            recoloured[pixel, colour] = np.int32(min(light, 1.0) * 255 + 0.5)
    return recoloured
