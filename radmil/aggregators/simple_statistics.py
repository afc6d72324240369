"""A bag's means, spreads and extremes, in one pass."""

import numpy as np

from radmil.core.kernel import exact_kernel


def simple_statistics(instances: np.ndarray) -> dict[str, np.ndarray]:
    """Each feature's `mean`, `std`, `sum`, `min` and `max`, summed in double precision."""
    values = np.ascontiguousarray(instances, "f" if np.can_cast(instances.dtype, "f") else "d")
    excess, squares, low, high = _accumulate(values)
    shift = excess / len(values)
    spread = np.sqrt(np.maximum(squares / len(values) - shift**2, 0))
    total = values[0].astype(float) * len(values) + excess
    return {"mean": values[0] + shift, "std": spread, "sum": total, "min": low, "max": high}


@exact_kernel
def _accumulate(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Sums are taken from the first row, so that a large mean does not swamp the spread."""
    first, low, high = values[0], values[0].copy(), values[0].copy()
    excess, squares = np.zeros(len(first)), np.zeros(len(first))
    for at in range(1, len(values)):
        row = values[at]
        for feature in range(len(row)):
            step = np.float64(row[feature]) - np.float64(first[feature])
            excess[feature] += step
            squares[feature] += step * step
        for feature in range(len(row)):
            low[feature] = min(low[feature], row[feature])
            high[feature] = max(high[feature], row[feature])
    return excess, squares, low, high
