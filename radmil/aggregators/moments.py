"""Feature means and spreads over many bags, in one pass."""

import numpy as np

# A spread this small beside the mean is float32 rounding.
_RELATIVE_NOISE = 1e-6


class Moments:
    """Running moments, in which each bag counts alike whatever its size."""

    def __init__(self, width: int) -> None:
        self.bags = 0
        self.mean = np.zeros(width)
        self._squares = np.zeros(width)

    def add(self, instances: np.ndarray) -> None:
        values = instances.astype(float)
        mean = values.mean(axis=0)
        values -= mean
        variance, shift = np.einsum("ij,ij->j", values, values) / len(values), mean - self.mean
        self.bags += 1
        self.mean += shift / self.bags
        self._squares += variance + shift**2 * (1 - 1 / self.bags)

    @property
    def gain(self) -> np.ndarray:
        """One over each feature's standard deviation, or 0 for a constant feature."""
        spread = np.sqrt(self._squares / self.bags)
        varies = spread > np.maximum(_RELATIVE_NOISE * np.abs(self.mean), 1e-30)
        return np.divide(1, spread, out=np.zeros_like(spread), where=varies)
