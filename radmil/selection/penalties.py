"""The penalties that a LASSO tries."""

import numpy as np


def penalty_grid(largest: float, shape: tuple[int, ...], count: int) -> np.ndarray:
    """From the L1 penalty that zeroes all coefficients, down as far as the patients can bear."""
    rows, columns = shape
    return max(largest, 1e-12) * np.geomspace(1, 1e-3 if rows > 2 * columns else 1e-2, count)
